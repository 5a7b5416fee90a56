"""Stores joined to an atlas, and splits made ready for an agent. Controls are applied here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from vlnlab.core.errors import InputError
from vlnlab.data.bank import EpisodeBank, pack
from vlnlab.data.split import Split
from vlnlab.data.targets import find_targets
from vlnlab.data.tokenize import TextCodec
from vlnlab.experiment.source import Annotations
from vlnlab.models.backbone import Backbone
from vlnlab.settings.model import ModelSettings
from vlnlab.store.lmdb import Store
from vlnlab.store.table import ObjectTable, ViewTable
from vlnlab.world.atlas import Atlas
from vlnlab.world.simulator import Simulator
from vlnlab.world.types import Episodes


@dataclass(frozen=True)
class Tables:
    atlas: Atlas
    views: ViewTable
    objects: ObjectTable | None
    control: str

    @classmethod
    def open(cls, atlas: Atlas, views: Store, objects: Store | None, control: str = "none") -> "Tables":
        views.require(atlas.keys)
        keys, blank = atlas.keys, control == "zero_features"
        if control == "shuffle_views":
            keys = [keys[node] for node in _fixed_shuffle(len(keys)).tolist()]
        if objects is not None and not any(objects.holds(atlas.keys)):
            raise InputError(
                f"{objects.path}: has no viewpoint such as '{atlas.keys[0]}'. Give the store for these scans."
            )
        return cls(
            atlas,
            ViewTable(views, keys, blank=blank),
            ObjectTable(objects, atlas.keys, blank) if objects else None,
            control,
        )

    def simulator(self, backbone: Backbone) -> Simulator:
        mapped = backbone.mapped or backbone.walk_back
        return Simulator(self.atlas, self.views, self.objects, backbone.settings.navigation, mapped)

    def ready(self, split: Split, model: ModelSettings, tokenizer: str | None, training: bool = False) -> Split:
        """The split with its tokens and, for training, its target objects."""
        tokens = TextCodec(model.text, tokenizer).encode(split.records, split.file)
        for row in (tokens >= (model.text.vocabulary or 0)).any(1).nonzero()[:1, 0].tolist():
            raise InputError(
                f"{split.file}: episode '{split.records[row].id}' has token ids beyond the model's "
                f"{model.text.vocabulary} words. Use the tokenizer that the model was trained with."
            )
        episodes = split.episodes.but(
            tokens=tokens[_fixed_shuffle(len(tokens))] if self.control == "shuffle_text" else tokens
        )
        if training and self.objects is not None and split.benchmark.has_objects:
            episodes = episodes.but(targets=find_targets(split, self.objects, model.navigation.train_objects))
        return replace(split, episodes=episodes)

    def bank(self, annotations: Annotations, backbone: Backbone, tokenizer: str) -> EpisodeBank:
        """A training source's episodes, each made `ready`."""
        model, atlas = backbone.settings, self.atlas

        def episodes() -> Iterator[Episodes]:
            for split in annotations.splits(atlas):
                if not backbone.revisit:
                    _check_no_revisits(split)
                yield self.ready(split, model, tokenizer, training=True).episodes

        text = TextCodec(model.text, tokenizer).decided_by(), model.text.vocabulary, self.control == "shuffle_text"
        graphs = atlas.keys, atlas.neighbours.numpy().tobytes()
        objects = self.objects.placement() if self.objects and annotations.benchmark.has_objects else ()
        inputs = text, backbone.revisit, *graphs, *objects
        return EpisodeBank([annotations.derived("episodes", lambda: pack(episodes()), *inputs)])


def _check_no_revisits(split: Split) -> None:
    """For an agent that may not choose a node twice, and so could not follow such a teacher."""
    path = split.episodes.path
    revisits = ((path[:, :, None] == path[:, None]) & (path[:, None] >= 0)).triu(1).any(2).any(1)
    for row in (revisits & (split.episodes.reroute < 1)).nonzero()[:1, 0].tolist():
        raise InputError(
            f"{split.file}: the path of episode '{split.records[row].id}' visits a node twice, which this agent "
            "may not. Set model.navigation.revisit=true."
        )


def _fixed_shuffle(size: int) -> torch.Tensor:
    return torch.randperm(size, generator=torch.Generator().manual_seed(0))
