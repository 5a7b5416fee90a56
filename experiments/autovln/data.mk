# The data of HM3D-AutoVLN's tables, at each scale. Every command skips what is done and resumes what is not.
WORK := $(abspath $(RUNS)/autovln-$(SCALE))
GENERATED := $(WORK)/generated
HERE := experiments/autovln

ifeq ($(SCALE),paper)
MESHES ?= $(DATA)/hm3d
SPOKEN_FROM := autovln-reverie $(ROOT)
PERCEPTION := --up z
else ifeq ($(SCALE),lite)
SPOKEN_FROM := reverie-lite $(ROOT)
SPEAKER := --settings $(HERE)/speaker-lite.yaml
else
MESHES := $(WORK)/meshes
HOUSES := $(if $(filter smoke,$(SCALE)),3,76)
SPOKEN_FROM := experiments/scales/autovln-$(SCALE).yaml
SPEAKER := --settings $(HERE)/speaker-demo.yaml $(if $(filter smoke,$(SCALE)),steps=40 max_tokens=16)
PERCEPTION := labels.model=truth features.encoder=houses render.side=48 triplets.unseen=$(if $(filter smoke,$(SCALE)),1,12)
FIGURE_ROOT := data.root="$(GENERATED)"
endif

GENERATE = $(VLNLAB) autovln generate "$(MESHES)" --out "$(GENERATED)" $(PERCEPTION)

.PHONY: autovln-data
autovln-data: $(READY)
	$(VLNLAB) speaker train $(SPOKEN_FROM) $(SPEAKER) --out "$(WORK)/gpt2"
	$(VLNLAB) autovln augment $(SPOKEN_FROM) speaker="$(WORK)/gpt2" --out "$(GENERATED)/annotations/own.jsonl"
ifdef HOUSES
	$(VLNLAB) autovln houses --out "$(MESHES)" --count $(HOUSES)
	$(GENERATE) triplets.name=figure4 triplets.reach=3 triplets.starts=5
endif
ifneq ($(SCALE),lite)
	$(VLNLAB) speaker train $(SPOKEN_FROM) $(SPEAKER) decoder=lstm --out "$(WORK)/lstm"
	$(GENERATE) triplets.speaker="$(WORK)/gpt2"
	$(GENERATE) triplets.speaker="$(WORK)/gpt2" triplets.name=3m triplets.reach=3
	$(GENERATE) triplets.speaker="$(WORK)/gpt2" triplets.name=unlimited triplets.reach=null
	$(GENERATE) triplets.speaker="$(WORK)/lstm" triplets.name=lstm
	$(GENERATE) triplets.name=template
endif
