"""All the data of a run, opened and checked before its first step."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.data.registry import benchmark
from vlnlab.data.split import Split
from vlnlab.data.tokenize import OWN_WORDS, TextCodec
from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.experiment.locate import Locator
from vlnlab.experiment.source import Annotations
from vlnlab.experiment.splits import read_splits, training_sources
from vlnlab.experiment.stores import open_store
from vlnlab.experiment.tables import Tables
from vlnlab.models.pretrained import adopt_sizes
from vlnlab.settings.recipe import Recipe
from vlnlab.store.lmdb import Store
from vlnlab.store.patches import TokenTable, read_frequencies
from vlnlab.store.table import ViewTable
from vlnlab.tasks.registry import pretraining_tasks


@dataclass(frozen=True)
class Inputs:
    recipe: Recipe  # with the sizes that the data decides filled in
    where: Locator
    stores: dict[str, Store]
    tables: Tables
    training: dict[str, Annotations]  # by source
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
        if self.recipe.data.frequencies is not None:
            return read_frequencies(self.where.under_root(self.recipe.data.frequencies), tokens.vocabulary)
        if imported := tokens.store.description.preprocessing.get("frequencies"):
            return torch.tensor(imported)
        scans = sorted({scan for annotations in self.training.values() for scan in annotations.scans})
        return tokens.frequencies(torch.tensor([n for scan in scans for n in self.tables.atlas.nodes[scan].values()]))


def needed_stores(recipe: Recipe) -> list[str]:
    needs = {need for task in pretraining_tasks(recipe).values() for need in task.needs}
    tokens = "visual_tokens" in needs or recipe.finetune.apig_weight > 0
    objects = recipe.data.objects.path is not None and (
        benchmark(recipe.data.dataset).has_objects or "object_width" in needs
    )
    return ["views"] + ["tokens"] * tokens + ["objects"] * objects


def open_inputs(recipe: Recipe) -> Inputs:
    recipe, where = deepcopy(recipe), Locator(recipe.data)
    where.prepare()
    init = Checkpoint.load(Path(recipe.init).expanduser()) if recipe.init else None
    training, evaluation = read_splits(recipe, where)

    stores = {kind: open_store(where, kind, training_sources(recipe).values()) for kind in needed_stores(recipe)}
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
        codec = TextCodec.of_words(text, (word for annotations in training.values() for word in annotations.words()))
    if text.init:
        adopt_sizes(text)
    text.vocabulary = text.vocabulary or codec.tokenizer.get_vocab_size()
    tables = Tables.open(atlas, stores["views"], stores.get("objects"), recipe.data.control)
    return Inputs(recipe, where, stores, tables, training, evaluation, codec.tokenizer.to_str(), init)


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
