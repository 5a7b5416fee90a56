"""What the simulator is given, what it keeps, and what it shows a backbone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vlnlab.core.geometry import VIEWS, angle_code, view_angles
from vlnlab.core.rows import Rows, count
from vlnlab.store.table import Objects
from vlnlab.world.topomap import TopoMap


@dataclass(frozen=True)
class Episodes(Rows):
    """Every benchmark in one form. Without labels, `path` is the start alone and `goals` is padding."""

    index: Tensor  # [B] row in the split
    tokens: Tensor  # [B, L]
    facing: Tensor  # [B] the view faced at the start
    any_facing: Tensor  # [B] bool: training draws the start heading
    path: Tensor  # [B, P] the reference path
    goals: Tensor  # [B, G] nodes at which to stop
    targets: Tensor  # [B, G] which of each goal's objects is the target
    margin: Tensor  # [B] metres from a goal that still count; 0 means on it
    reroute: Tensor  # [B] how often training replaces `path` by the shortest one to a random goal

    @property
    def start(self) -> Tensor:
        return self.path[:, 0]

    def trimmed(self) -> "Episodes":
        """Without the columns of `tokens` that only hold padding."""
        return self.but(tokens=self.tokens[:, : int(count(self.tokens).max())])


@dataclass(frozen=True)
class SimState(Rows):
    episode: Tensor  # [B] row in the batch of episodes
    step: Tensor  # [B] decisions made so far
    node: Tensor  # [B]
    facing: Tensor  # [B] view index
    trail: Tensor  # [B, T] the node of each decision, the coming one included
    turns: Tensor  # [B, T, 4] angle code of the move made from each; zeros if none yet
    walked: Tensor  # [B, P] every node crossed, with -1 between moves of unequal length
    map: TopoMap | None


@dataclass(frozen=True)
class Panorama(Rows):
    node: Tensor  # [S]
    facing: Tensor  # [S]
    views: Tensor  # [S, 36, F]
    context: Tensor  # [S, 36] bool: views that get a token of their own, as no neighbour stands for them
    neighbours: Tensor  # [S, K]
    neighbour_views: Tensor  # [S, K]
    neighbour_angles: Tensor  # [S, K, 2] absolute
    has_angles: Tensor  # [S] bool: pretraining blanks some panoramas' angles
    objects: Objects | None

    def sights(self) -> tuple[Tensor, Tensor, Tensor]:
        """Neighbours, then the 36 views, as [S, K + 36] tables: is it a token, its view, its angles."""
        grid = torch.arange(VIEWS, device=self.node.device).expand(len(self), -1)
        return (
            torch.cat([self.neighbours >= 0, self.context], 1),
            torch.cat([self.neighbour_views, grid], 1),
            torch.cat([self.neighbour_angles, view_angles(grid)], 1),
        )

    def view_columns(self) -> Tensor:
        """[S, 36]: the first column of `sights` that shows each view, or -1."""
        present, views, _ = self.sights()
        grid = torch.arange(VIEWS, device=views.device)
        shown, column = ((views[:, None] == grid[:, None]) & present[:, None]).max(-1)
        return column.masked_fill(~shown, -1)

    def relative_code(self, angles: Tensor, tilt: bool = False) -> Tensor:
        """Codes [S, n, 4] of angles [S, n, 2] from the agent's heading and, with `tilt`, its elevation."""
        return egocentric_code(angles, self.facing, tilt) * self.has_angles[:, None, None]


def egocentric_code(angles: Tensor, facing: Tensor, tilt: bool) -> Tensor:
    own = view_angles(facing)
    if not tilt:
        own[:, 1] = 0
    return angle_code(angles - own[:, None])


@dataclass(frozen=True)
class MapView(Rows):
    """The map as seen from the current node."""

    nodes: Tensor  # [Q, M]
    angles: Tensor  # [Q, M, 2] absolute bearing
    ranges: Tensor  # [Q, M, 3] straight-line metres, route metres, route hops
    distances: Tensor  # [Q, M, M] route metres
    sighted: Tensor  # [Q, T, K] the neighbours of each node of the trail


@dataclass(frozen=True)
class Situation(Rows):
    """All that a backbone may know of a walk. It holds no goal, so none can leak."""

    text_row: Tensor  # [Q] row of the text code
    step: Tensor  # [Q]
    trail: Tensor  # [Q, T] nodes, the current one last
    memory_rows: Tensor  # [Q, T] row of the memory for each past step; for the last too if finished
    turns: Tensor  # [Q, T, 4]
    step_numbers: Tensor  # [Q, T] 0, 1, ... unless a task shuffles them
    map: MapView | None
    finished: bool = False
