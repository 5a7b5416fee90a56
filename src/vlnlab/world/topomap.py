"""The part of a building that an agent has discovered."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vlnlab.core.rows import Rows, count, first_true, grow, pick
from vlnlab.world.atlas import Atlas


@dataclass(frozen=True)
class TopoMap(Rows):
    """Slots hold nodes in order of first sight. A route may end at an unvisited node but never crosses one."""

    nodes: Tensor  # [B, M]
    distance: Tensor  # [B, M, M] route length in metres
    hops: Tensor  # [B, M, M] edges of that route
    toward: Tensor  # [B, M, M] its second slot

    @classmethod
    def start(cls, atlas: Atlas, node: Tensor) -> "TopoMap":
        zero = torch.zeros_like(node)[:, None, None]
        alone = cls(node[:, None], zero.double(), zero, zero)
        return alone.visit(atlas, node, int(alone.slots_after(atlas, node).max()))

    def slot(self, node: Tensor) -> Tensor:
        return first_true(self.nodes == node[:, None])

    def slots_after(self, atlas: Atlas, node: Tensor) -> Tensor:
        """[B]: how many nodes are known once `node` has been visited."""
        neighbours = atlas.neighbours[node]
        return count(self.nodes) + count(
            neighbours.masked_fill((neighbours[:, :, None] == self.nodes[:, None]).any(2), -1)
        )

    def hops_between(self, start: Tensor, end: Tensor) -> Tensor:
        return pick(pick(self.hops, self.slot(start)), self.slot(end))

    def visit(self, atlas: Atlas, node: Tensor, size: int) -> "TopoMap":
        """Adds the node's edges, then lets every route pass through it. `size` is the most `slots_after`."""
        here, neighbours = self.slot(node), atlas.neighbours[node]
        real = neighbours >= 0
        # Padding stands for the node itself, so that its writes change nothing.
        neighbours = torch.where(real, neighbours, node[:, None])
        known, slots = (neighbours[:, :, None] == self.nodes[:, None]).max(-1)
        slots = torch.where(known, slots, count(self.nodes)[:, None] + (~known).cumsum(1) - 1)
        size = max(self.nodes.shape[1], size)

        nodes = grow(self.nodes, size).scatter(1, slots, neighbours)
        distance = grow(self.distance, size, size, fill=torch.inf).clone()
        hops = grow(self.hops, size, size, fill=0).clone()
        toward = grow(self.toward, size, size, fill=0).clone()
        row, hub = torch.arange(len(node), device=node.device)[:, None], here[:, None]
        distance.diagonal(dim1=1, dim2=2).zero_()
        distance[row, hub, slots] = distance[row, slots, hub] = atlas.edge_lengths[node] * real
        hops[row, hub, slots] = hops[row, slots, hub] = real.long()
        toward[row, hub, slots], toward[row, slots, hub] = slots, hub

        def through_hub(table: Tensor) -> Tensor:
            from_hub = pick(table, here)
            return from_hub[:, :, None] + from_hub[:, None]

        via = through_hub(distance)
        shorter = via < distance - 1e-9  # rounding must not bend a straight edge
        return TopoMap(
            nodes,
            torch.where(shorter, via, distance),
            torch.where(shorter, through_hub(hops), hops),
            torch.where(shorter, pick(toward.mT, here)[:, :, None], toward),
        )

    def route(self, start: Tensor, end: Tensor, longest: int) -> Tensor:
        """The nodes after `start`, up to `end` [B, longest]."""
        here, route = self.slot(start), []
        toward = pick(self.toward.mT, goal := self.slot(end))
        for _ in range(max(1, longest)):
            arrived = here == goal
            here = torch.where(arrived, goal, pick(toward, here))
            route.append(pick(self.nodes, here).masked_fill(arrived, -1))
        return torch.stack(route, 1)
