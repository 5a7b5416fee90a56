"""The contract of a pretraining task, and the walks that tasks start from."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vlnlab.core.rows import Rows, count, last
from vlnlab.data.tokenize import TextCodec
from vlnlab.models.backbone import Backbone, Readout, Want
from vlnlab.settings.recipe import Recipe
from vlnlab.store.patches import TokenTable
from vlnlab.store.table import ViewTable
from vlnlab.world.atlas import Atlas
from vlnlab.world.simulator import Simulator, row_table
from vlnlab.world.types import Episodes, Panorama, SimState, Situation


@dataclass(frozen=True)
class Materials:
    """What tasks read. It holds no weights, so loader workers can have it."""

    simulator: Simulator
    codec: TextCodec
    logits: ViewTable | None
    tokens: TokenTable | None


@dataclass(frozen=True)
class Batch(Rows):
    """The arguments of `Backbone.forward`, and what its outputs should be."""

    tokens: Tensor  # [B, L]
    pano: Panorama  # [S] every step of every walk
    current: Tensor  # [Q] rows of `pano`
    at: Situation  # [Q]
    want: Want
    labels: dict[str, Tensor]
    task: str


class Task:
    """`prepare` makes a batch without weights; `loss` reads the backbone's outputs through the task's head."""

    name: str
    needs: tuple[str, ...] = ()  # of view_classes, visual_tokens and object_width
    batch_share = 1.0

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.settings, self.model = recipe, recipe.pretrain, recipe.model

    def head(self) -> nn.Module:
        return nn.Identity()

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        raise NotImplementedError

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        """`loss`, and any other figure worth logging."""
        raise NotImplementedError

    def walk(
        self, materials: Materials, episodes: Episodes, paths: Tensor, finished: bool = False
    ) -> tuple[Batch, SimState]:
        """Replays paths [B, P]. Returns a batch that asks for nothing at their ends, and the states there."""
        simulator = materials.simulator
        states = simulator.replay(episodes, paths[:, : self.settings.max_nodes])
        rows = row_table(states, len(episodes))
        ends = states[last(rows)]
        at = simulator.situation(ends, rows, finished)
        return Batch(episodes.tokens, simulator.observe(states, True), last(rows), at, Want(), {}, self.name), ends

    def prefixes(self, episodes: Episodes, generator: torch.Generator, may_end: bool = True) -> Tensor:
        """Each reference path up to a random node; without `may_end`, one that the path goes on from."""
        nodes = count(episodes.path)
        position, choice = torch.rand(2, len(episodes), generator=generator)
        end = (position * (nodes - 1)).long()
        if may_end:
            share = 1 / nodes if self.settings.goal_share is None else self.settings.goal_share
            end = torch.where(choice < share, nodes - 1, end)
        return episodes.path.masked_fill(torch.arange(episodes.path.shape[1]) > end[:, None], -1)
