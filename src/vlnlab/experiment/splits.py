"""A recipe's annotation files, read and joined to their graphs."""

import logging
import random
from pathlib import Path

import numpy as np

from vlnlab.core.errors import InputError
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.records import Record
from vlnlab.data.split import Split, make_split
from vlnlab.experiment.locate import HOLDOUT, Locator
from vlnlab.settings.recipe import Recipe, Source
from vlnlab.world.atlas import Atlas
from vlnlab.world.graph import read_graph

log = logging.getLogger(__name__)

Read = tuple[Benchmark, Path, list[Record]]


def training_sources(recipe: Recipe) -> dict[str, Source]:
    """Those that some stage draws from."""
    return {
        name: source
        for name, source in recipe.data.train.items()
        if (source.pretrain and recipe.pretrain.steps) or (source.weight and recipe.finetune.steps)
    }


def read_splits(recipe: Recipe, where: Locator) -> tuple[dict[str, Split], dict[str, Split]]:
    """The training sources and the evaluation splits, on one atlas."""
    data, sources = recipe.data, training_sources(recipe)
    training = {name: read_source(where, source) for name, source in sources.items()}
    evaluation = {name: read_source(where, source) for name, source in where.evaluated().items()}
    if data.holdout_scans or HOLDOUT in (data.select, *data.evaluate):
        evaluation[HOLDOUT] = _holdout(where)
        held = {record.scan for record in evaluation[HOLDOUT][2]}
        training = {name: (k, f, [r for r in rs if r.scan not in held]) for name, (k, f, rs) in training.items()}

    reads = [(sources[name], read) for name, read in training.items()] + [(Source(), r) for r in evaluation.values()]
    atlas = _atlas(where, reads)
    trained, evaluated = (
        {name: make_split(*read, atlas) for name, read in group.items()} for group in (training, evaluation)
    )
    for split in trained.values():
        split.require_labels("training")
    evaluated[data.select].require_labels("picking checkpoints")
    return trained, evaluated


def evaluation_split(where: Locator, name: str) -> Split:
    read = _holdout(where) if name == HOLDOUT else read_source(where, Source(split=name))
    return make_split(*read, _atlas(where, [(Source(), read)]))


def _atlas(where: Locator, reads: list[tuple[Source, Read]]) -> Atlas:
    files: dict[str, Path] = {}
    for source, (*_, records) in reads:
        for scan in {record.scan for record in records}:
            file = where.graph(source, scan)
            if (other := files.setdefault(scan, file)) != file and other.read_bytes() != file.read_bytes():
                raise InputError(f"{file} and {other} are different buildings of one name. Rename one of them.")
    return Atlas({scan: read_graph(files[scan]) for scan in sorted(files)})


def _holdout(where: Locator) -> Read:
    kind, file, records = read_source(where, Source())
    scans = sorted({record.scan for record in records})
    if not 0 < where.data.holdout_scans < len(scans):
        raise InputError(f"{file}: has {len(scans)} scans, so data.holdout_scans must be from 1 to {len(scans) - 1}.")
    held = set(random.Random(0).sample(scans, where.data.holdout_scans))
    return kind, file, [record for record in records if record.scan in held]


def read_source(where: Locator, source: Source) -> Read:
    kind, file = where.annotations(source)
    if not file.is_file():
        raise InputError(f"{file}: no such file. `vlnlab data check` lists what a recipe needs and where to get it.")
    records = kind.read(file)
    kind.label(records, file, where.boxes)
    if languages := tuple(where.data.languages):
        kept = [record for record in records if record.language is None or record.language.startswith(languages)]
        if not kept:
            raise InputError(f"{file}: has no instruction in {', '.join(languages)}. Change data.languages.")
        log.info("%s: kept %d of %d instructions, in %s", file, len(kept), len(records), ", ".join(languages))
        records = kept
    return kind, file, _subset(records, source, file)


def _subset(records: list[Record], source: Source, file: Path) -> list[Record]:
    """The same choice for every seed, so that seeds differ in training alone."""

    def choose(total: int, wanted: int, what: str) -> list[int]:
        if wanted > total:
            raise InputError(f"{file}: has {total} {what} to choose from, not {wanted}. Lower this source's `{what}`.")
        log.info("%s: kept %d of %d %s", file, wanted, total, what)
        return sorted(np.random.RandomState(0).permutation(total)[:wanted].tolist())

    if source.scans:
        scans = sorted({record.scan for record in records})
        kept = {scans[index] for index in choose(len(scans), source.scans, "scans")}
        records = [record for record in records if record.scan in kept]
    return [records[row] for row in choose(len(records), source.episodes, "episodes")] if source.episodes else records
