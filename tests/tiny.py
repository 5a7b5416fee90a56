"""Tiny agents on the generated houses."""

import numpy as np

from vlnlab.experiment.inputs import open_inputs
from vlnlab.settings.load import load_recipe
from vlnlab.store.lmdb import Description, write_store
from vlnlab.store.table import object_arrays
from vlnlab.training.run import build_stage

BACKBONES = ("hamt", "duet")
SIZES = [
    *("model.width=16", "model.heads=2", "model.feedforward=24", "model.fusion_layers=2", "model.panorama_layers=1"),
    *("model.text.layers=1", "model.text.tokenizer=words", "model.text.init=null", "lxmert=null", "semantics.size=16"),
]
WITH_TRUE_LABELS = ["labels.model=truth", "features.encoder=houses", "render.side=48"]
NO_DROPOUT = [
    "model.dropout=0",
    "model.attention_dropout=0",
    "model.feature_dropout=0",
    "model.hamt.adapter_dropout=[0,0]",
]


def on_houses(root):
    stores = [f"data.{kind}.path=stores/{kind}" for kind in ("views", "tokens", "objects")]
    return [f"data.root={root}", *stores, "data.objects.width=null"]


def few_steps(pretrain=2, finetune=2):
    return [
        *(f"pretrain.steps={pretrain}", "pretrain.batch_size=4", "pretrain.validation_batches=1", "pretrain.warmup=0"),
        *(f"finetune.steps={finetune}", "finetune.batch_size=4"),
    ]


def recipe(root, name, *overrides):
    return load_recipe(name, [*on_houses(root), *SIZES, *few_steps(), *overrides])


def stage(root, name, which, *overrides):
    """A stage's module, ready to be called without a trainer."""
    module = build_stage(open_inputs(recipe(root, name, *overrides)), which)
    module.simulator = module.data.simulator
    for codebook in module.agent.codebooks().values():
        codebook.start(module.data.inputs.token_frequencies())
    return module


def figures(module, batch):
    """What a training step computes, summed over its parts, without the backward pass."""
    parts = [part() for part in module.parts(batch)]
    return {name: sum(part.get(name, 0) for part in parts) for some in parts for name in some}


def store_objects(path, ids):
    """A store of alike objects, with these ids at each viewpoint."""

    def arrays(n, names):
        made = object_arrays(names, np.ones((n, 8), np.float32), np.zeros((n, 2)), np.ones((n, 4)), np.zeros(n))
        return made | {"logits": made["features"]}

    entries = ((key, arrays(len(names), names)) for key, names in ids.items() if names)
    return write_store(path, Description("objects"), entries)
