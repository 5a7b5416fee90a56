# Every target sets up its own environment in .venv, with the versions of constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

DATA ?= data
SIZE ?= paper
WORKLOADS ?= startup eval-hamt eval-duet finetune-hamt finetune-sig finetune-duet pretrain-sig pretrain-duet

SCALE ?= demo
SEEDS ?= 0,1,2
RUNS ?= runs
SWEEP ?= semantics
RUN ?= $(RUNS)/demo

VLNLAB := $(BIN)/vlnlab
ROOT := $(if $(filter lite paper,$(SCALE)),data.root="$(DATA)")
ABLATE = $(VLNLAB) ablate --scale $(SCALE) --seeds "$(SEEDS)" --runs "$(RUNS)/ablations" $(ROOT) \
	$(if $(ROWS),--rows "$(ROWS)") $(if $(SHARD),--shard $(SHARD)) $(if $(DRY),--dry-run) $(ARGS)

.PHONY: install demo test test-slow lint check-wheel check-gpu bench notebooks sweep
.PHONY: ablate-tasks ablate-codebook ablate-semantics ablate-aux ablate-autovln

install: $(READY)

$(READY): setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(VLNLAB) run demo out="$(RUNS)/demo"

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: $(READY)
	$(BIN)/pytest -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src

# The built package, not the checkout, must find every recipe and train from an empty folder.
check-wheel: $(READY)
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch" "$(CURDIR)/build"' EXIT; \
	$(BIN)/python -m pip install --quiet --no-deps --target "$$scratch/site" .; \
	cd "$$scratch"; export PYTHONPATH="$$scratch/site" VLNLAB_CACHE=cache; \
	for recipe in $(basename $(notdir $(wildcard src/vlnlab/recipes/*.yaml))); do site/bin/vlnlab recipes $$recipe > /dev/null; done; \
	site/bin/vlnlab run smoke

bench: $(READY)
	for workload in $(WORKLOADS); do $(BIN)/vlnlab bench $$workload $(if $(DATA),--data "$(DATA)") --size $(SIZE) --json || exit 1; done

# Needs no download: the workloads run in generated houses, unless DATA is given.
check-gpu: DATA =
check-gpu: $(READY)
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'There is no GPU.'"
	$(BIN)/pytest tests/test_accelerator.py
	$(MAKE) bench DATA="$(DATA)"

ablate-tasks: TABLE = table2
ablate-codebook: TABLE = table3
ablate-semantics: TABLE = table4
ablate-aux: TABLE = table5
ablate-tasks ablate-codebook ablate-semantics ablate-aux: $(READY)
	$(ABLATE) experiments/vln-sig/$(TABLE).yaml

include experiments/autovln/data.mk

ablate-autovln: $(if $(DRY),$(READY),autovln-data)
	$(ABLATE) data.train.generated.root="$(GENERATED)" experiments/autovln/table?.yaml
ifneq ($(SCALE),lite)
	$(ABLATE) $(or $(FIGURE_ROOT),data.train.generated.root="$(GENERATED)") experiments/autovln/figure4.yaml
endif

# wandb's agent finds the vlnlab command on the PATH.
sweep: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" vlnlab sweep experiments/sweeps/$(SWEEP).yaml out="$(RUNS)/sweeps" $(if $(WANDB),--wandb) $(ARGS)

# Executes the notebooks on RUN, and leaves copies with their outputs in runs/notebooks.
notebooks: $(READY) $(if $(wildcard $(RUN)/metrics.json),,demo)
	mkdir -p "$(RUNS)/notebooks" && cp notebooks/*.ipynb "$(RUNS)/notebooks"
	PATH="$(abspath $(BIN)):$$PATH" VLNLAB_RUN="$(abspath $(RUN))" jupyter execute --inplace "$(RUNS)"/notebooks/*.ipynb
