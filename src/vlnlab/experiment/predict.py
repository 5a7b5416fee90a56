"""Readies a checkpoint to predict any annotation file."""

from pathlib import Path

from vlnlab.core.devices import choose_device
from vlnlab.core.errors import InputError
from vlnlab.data.split import Split
from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.experiment.tables import Tables
from vlnlab.models.backbone import Backbone
from vlnlab.store.lmdb import Store
from vlnlab.world.simulator import Simulator


def set_up(
    checkpoint: Checkpoint,
    split: Split,
    views: Path,
    objects: Path | None = None,
    control: str = "none",
    device: str | None = None,
) -> tuple[Backbone, Simulator, Split]:
    """The checkpoint's backbone, a simulator on its stores, and the split in its tokens."""
    if (objects is None) != (checkpoint.recipe.model.object_width is None):
        remedy = (
            "reads objects: name their store with --objects"
            if objects is None
            else "reads no objects: leave --objects out"
        )
        raise InputError(f"{checkpoint.path}: this agent {remedy}.")
    view_store, object_store = Store(views, "views"), Store(objects, "objects") if objects else None
    for store in filter(None, (view_store, object_store)):
        checkpoint.check_store(store)
    where = choose_device(device)
    backbone = checkpoint.agent().backbone.to(where)
    tables = Tables.open(split.atlas, view_store, object_store, control)
    return (
        backbone,
        tables.simulator(backbone).resident(where),
        tables.ready(split, backbone.settings, checkpoint.tokenizer),
    )
