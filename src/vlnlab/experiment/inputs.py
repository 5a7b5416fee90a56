"""All the data of a run, opened and checked before its first step."""

import logging
import random
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.records import Record
from vlnlab.data.registry import benchmark
from vlnlab.data.split import Split, make_split
from vlnlab.data.tokenize import OWN_WORDS, TextCodec
from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.experiment.locate import HOLDOUT, Locator
from vlnlab.experiment.stores import open_store
from vlnlab.experiment.tables import Tables
from vlnlab.models.pretrained import adopt_sizes
from vlnlab.settings.recipe import Recipe, Source
from vlnlab.store.lmdb import Store
from vlnlab.store.patches import TokenTable
from vlnlab.store.table import ViewTable
from vlnlab.tasks.registry import pretraining_tasks
from vlnlab.world.atlas import Atlas

log = logging.getLogger(__name__)

_Read = tuple[Benchmark, Path, list[Record]]


@dataclass(frozen=True)
class Inputs:
    recipe: Recipe  # with the sizes that the data decides filled in
    where: Locator
    stores: dict[str, Store]
    tables: Tables
    training: dict[str, Split]  # by source
    evaluation: dict[str, Split]  # by split
    tokenizer: str
    init: Checkpoint | None

    def class_logits(self) -> ViewTable | None:
        views = self.stores["views"]
        return ViewTable(views, self.tables.atlas.keys, "logits") if views.has("logits") else None

    def visual_tokens(self) -> TokenTable | None:
        return TokenTable(self.stores["tokens"], self.tables.atlas.keys) if "tokens" in self.stores else None

    def token_frequencies(self) -> Tensor:
        """[V], from the training scans alone unless a file gives them."""
        tokens = self.visual_tokens()
        assert tokens is not None
        if self.recipe.data.frequencies is None:
            scans = sorted({record.scan for split in self.training.values() for record in split.records})
            return tokens.frequencies(
                torch.tensor([n for scan in scans for n in self.tables.atlas.nodes[scan].values()])
            )
        file = self.where.under_root(self.recipe.data.frequencies)
        try:
            counts = torch.from_numpy(np.load(file).reshape(tokens.vocabulary)).float()
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{file}: not {tokens.vocabulary} token frequencies ({error}). Unset data.frequencies."
            ) from None
        return counts / counts.sum()


def training_sources(recipe: Recipe) -> dict[str, Source]:
    """Those that some stage draws from."""
    return {
        name: source
        for name, source in recipe.data.train.items()
        if (source.pretrain and recipe.pretrain.steps) or (source.weight and recipe.finetune.steps)
    }


def needed_stores(recipe: Recipe) -> list[str]:
    needs = {need for task in pretraining_tasks(recipe).values() for need in task.needs}
    tokens = "visual_tokens" in needs or recipe.finetune.apig_weight > 0
    objects = recipe.data.objects.path is not None and (
        benchmark(recipe.data.dataset).has_objects or "object_width" in needs
    )
    return ["views"] + ["tokens"] * tokens + ["objects"] * objects


def open_inputs(recipe: Recipe) -> Inputs:
    recipe, where = deepcopy(recipe), Locator(recipe.data)
    if not where.root.is_dir() and not recipe.data.houses.train:
        raise InputError(f"{where.root}: no such folder. Set data.root to the folder that holds your data.")
    where.generate_houses()
    init = Checkpoint.load(Path(recipe.init).expanduser()) if recipe.init else None
    training, evaluation = _read_splits(recipe, where)

    stores = {kind: open_store(where, kind) for kind in needed_stores(recipe)}
    atlas = evaluation[recipe.data.select].atlas
    if "tokens" in stores:
        stores["tokens"].require(atlas.keys)
    for store in stores.values() if init else ():
        assert init is not None
        init.check_store(store)
    _adopt_store_sizes(recipe, stores)

    text = recipe.model.text
    codec = TextCodec(text, init.tokenizer if init and init.recipe.model.text.tokenizer == text.tokenizer else None)
    if text.tokenizer == OWN_WORDS and codec.saved is None:
        codec = TextCodec.of_words(text, [record for split in training.values() for record in split.records])
    if text.init:
        adopt_sizes(text)
    text.vocabulary = text.vocabulary or codec.tokenizer.get_vocab_size()
    tables = Tables.open(atlas, stores["views"], stores.get("objects"), recipe.data.control)
    return Inputs(recipe, where, stores, tables, training, evaluation, codec.tokenizer.to_str(), init)


def _read_splits(recipe: Recipe, where: Locator) -> tuple[dict[str, Split], dict[str, Split]]:
    data = recipe.data
    training = {name: _read(where, source) for name, source in training_sources(recipe).items()}
    evaluation = {name: _read(where, source) for name, source in where.evaluated().items()}
    if data.holdout_scans or HOLDOUT in (data.select, *data.evaluate):
        kind, file, records = _read(where, Source())
        scans = sorted({record.scan for record in records})
        if not 0 < data.holdout_scans < len(scans):
            raise InputError(
                f"{file}: has {len(scans)} scans, so data.holdout_scans must be from 1 to {len(scans) - 1}."
            )
        held = set(random.Random(0).sample(scans, data.holdout_scans))
        evaluation[HOLDOUT] = (kind, file, [record for record in records if record.scan in held])
        training = {name: (k, f, [r for r in rs if r.scan not in held]) for name, (k, f, rs) in training.items()}

    everything = [*training.values(), *evaluation.values()]
    atlas = Atlas.load(where.connectivity, (record.scan for *_, records in everything for record in records))
    trained, evaluated = (
        {name: make_split(*read, atlas) for name, read in group.items()} for group in (training, evaluation)
    )
    for split in trained.values():
        split.require_labels("training")
    evaluated[data.select].require_labels("picking checkpoints")
    return trained, evaluated


def _read(where: Locator, source: Source) -> _Read:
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


def _adopt_store_sizes(recipe: Recipe, stores: dict[str, Store]) -> None:
    for name, kind, field, axis in (
        ("view_width", "views", "features", -1),
        ("view_classes", "views", "logits", -1),
        ("object_width", "objects", "features", -1),
        ("object_classes", "objects", "logits", -1),
        ("visual_tokens", "tokens", "mean", -1),
        ("patches", "tokens", "codes", 1),
    ):
        store, asked = stores.get(kind), getattr(recipe.model, name)
        found = store.shape(field)[axis] if store and store.has(field) else None
        if store and field == "features":
            asked = asked or getattr(recipe.data, kind).width
        if store and found and asked not in (None, found):
            raise InputError(
                f"{store.path}: its '{field}' are {found} wide, but the recipe expects {asked}. Give the "
                f"matching store, or change {f'data.{kind}.width' if field == 'features' else f'model.{name}'}."
            )
        setattr(recipe.model, name, found or (asked if name == "patches" else None))
