"""A recipe's annotation files, joined to their graphs."""

import random
from pathlib import Path

from vlnlab.core.errors import InputError
from vlnlab.data.split import Split, make_split
from vlnlab.experiment.locate import HOLDOUT, Locator
from vlnlab.experiment.source import Annotations
from vlnlab.settings.recipe import Recipe, Source
from vlnlab.world.atlas import Atlas
from vlnlab.world.graph import read_graph


def training_sources(recipe: Recipe) -> dict[str, Source]:
    """Those that some stage draws from."""
    return {
        name: source
        for name, source in recipe.data.train.items()
        if (source.pretrain and recipe.pretrain.steps) or (source.weight and recipe.finetune.steps)
    }


def read_splits(recipe: Recipe, where: Locator) -> tuple[dict[str, Annotations], dict[str, Split]]:
    """The training sources, and the evaluation splits on an atlas of the scans of both."""
    data, sources = recipe.data, training_sources(recipe)
    training = {name: Annotations(where, source) for name, source in sources.items()}
    evaluation = {name: Annotations(where, source) for name, source in where.evaluated().items()}
    if data.holdout_scans or HOLDOUT in (data.select, *data.evaluate):
        evaluation[HOLDOUT] = _holdout(where)
        for annotations in training.values():
            annotations.keep_scans(set(annotations.scans) - set(evaluation[HOLDOUT].scans))

    reads = [(sources[name], read) for name, read in training.items()] + [(Source(), r) for r in evaluation.values()]
    atlas = _atlas(where, reads)
    for annotations in training.values():
        if not annotations.large:  # a fault should not wait for the stores to be built
            list(annotations.splits(atlas))
    evaluated = {name: _whole(annotations, atlas) for name, annotations in evaluation.items()}
    evaluated[data.select].require_labels("picking checkpoints")
    return training, evaluated


def evaluation_split(where: Locator, name: str) -> Split:
    annotations = _holdout(where) if name == HOLDOUT else Annotations(where, Source(split=name))
    return _whole(annotations, _atlas(where, [(Source(), annotations)]))


def _whole(annotations: Annotations, atlas: Atlas) -> Split:
    return make_split(annotations.benchmark, annotations.file, annotations.records(), atlas)


def _atlas(where: Locator, reads: list[tuple[Source, Annotations]]) -> Atlas:
    files: dict[str, Path] = {}
    for source, annotations in reads:
        for scan in annotations.scans:
            file = where.graph(source, scan)
            if (other := files.setdefault(scan, file)) != file and other.read_bytes() != file.read_bytes():
                raise InputError(f"{file} and {other} are different buildings of one name. Rename one of them.")
    return Atlas({scan: read_graph(files[scan]) for scan in sorted(files)})


def _holdout(where: Locator) -> Annotations:
    annotations = Annotations(where, Source())
    file, scans = annotations.file, annotations.scans
    if not 0 < where.data.holdout_scans < len(scans):
        raise InputError(f"{file}: has {len(scans)} scans, so data.holdout_scans must be from 1 to {len(scans) - 1}.")
    annotations.keep_scans(random.Random(0).sample(scans, where.data.holdout_scans))
    return annotations
