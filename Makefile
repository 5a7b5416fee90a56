# Every target sets up its own environment in .venv, with the versions of constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

DATA ?= data
SIZE ?= paper
WORKLOADS ?= startup eval-hamt eval-duet finetune-hamt finetune-sig finetune-duet pretrain-sig pretrain-duet

.PHONY: install demo test test-slow lint check-wheel bench

install: $(READY)

$(READY): setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/vlnlab run demo

test: $(READY)
	$(BIN)/pytest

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
	for workload in $(WORKLOADS); do $(BIN)/vlnlab bench $$workload --data "$(DATA)" --size $(SIZE) --json || exit 1; done
