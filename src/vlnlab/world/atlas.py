"""Many buildings' graphs packed into tensors. A node is an index into all of them."""

from collections.abc import Iterable
from copy import copy
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from vlnlab.core.geometry import bearing, nearest_view
from vlnlab.core.rows import first_true, pick
from vlnlab.world.graph import Graph, graph_file, read_graph

# Between coinciding viewpoints, a step of no cost would let a shortest path go back and forth for ever.
_SHORTEST_EDGE = 1e-8


class Atlas:
    def __init__(self, graphs: dict[str, Graph]) -> None:
        self.viewpoints = [name for graph in graphs.values() for name in graph.viewpoints]
        self.keys = [f"{scan}_{name}" for scan, graph in graphs.items() for name in graph.viewpoints]
        self.nodes: dict[str, dict[str, int]] = {}  # scan -> viewpoint -> node
        edges, distances, first = [], [], 0
        for scan, graph in graphs.items():
            self.nodes[scan] = {name: first + i for i, name in enumerate(graph.viewpoints)}
            here, there = graph.adjacent.nonzero()
            lengths = np.linalg.norm(graph.positions[there] - graph.positions[here], axis=1).clip(_SHORTEST_EDGE)
            distances.append(dijkstra(csr_array((lengths, (here, there)), graph.adjacent.shape)).ravel())
            edges.append(np.stack([here, there]) + first)
            first += len(graph.viewpoints)

        sizes = torch.tensor([len(graph.viewpoints) for graph in graphs.values()])
        self.positions = torch.from_numpy(np.concatenate([graph.positions for graph in graphs.values()]))
        self.scan_size = sizes.repeat_interleave(sizes)  # [N]
        self.scan_start = (sizes.cumsum(0) - sizes).repeat_interleave(sizes)  # [N] the scan's first node
        # Each scan's square table lies end to end, so d(a, b) = _distances[_row[a] + b].
        self._distances = torch.from_numpy(np.concatenate(distances))
        self._row = self.scan_size.cumsum(0) - self.scan_size - self.scan_start
        self.neighbours = _neighbour_table(torch.from_numpy(np.concatenate(edges, 1)), first)  # [N, K]

        offsets = self.positions[self.neighbours] - self.positions[:, None]
        self.edge_lengths = offsets.norm(dim=-1).clamp(min=_SHORTEST_EDGE)  # [N, K]
        # MatterSim subtracts in single precision, which decides the view of a borderline neighbour.
        single = self.positions.float()
        angles = bearing((single[self.neighbours] - single[:, None]).double())
        self.neighbour_angles = angles.float()  # [N, K, 2] absolute
        self.neighbour_views = nearest_view(angles).masked_fill(self.neighbours < 0, -1)  # [N, K]

    @classmethod
    def load(cls, folder: Path, scans: Iterable[str]) -> "Atlas":
        return cls({scan: read_graph(graph_file(folder, scan)) for scan in sorted(set(scans))})

    def graph(self, scan: str) -> Graph:
        """One scan, numbered from 0."""
        nodes = torch.tensor(list(self.nodes[scan].values()))
        adjacent = (self.neighbours[nodes][:, :, None] == nodes).any(1)
        return Graph(list(self.nodes[scan]), self.positions[nodes].numpy(), adjacent.numpy())

    def to(self, device: torch.device | str) -> "Atlas":
        moved = copy(self)
        vars(moved).update({name: v.to(device) for name, v in vars(self).items() if isinstance(v, Tensor)})
        return moved

    def distance(self, start: Tensor, end: Tensor) -> Tensor:
        """Geodesic metres between nodes of one scan, broadcast. Infinite where either is padding."""
        real = (start >= 0) & (end >= 0)
        return self._distances[(self._row[start] + end) * real].masked_fill_(~real, torch.inf)

    def distance_to_nearest(self, nodes: Tensor, goals: Tensor) -> Tensor:
        """From nodes [B, n] to the nearest of goals [B, G]: [B, n]."""
        return self.distance(nodes[:, :, None], goals[:, None]).amin(-1)

    def edge(self, start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        """Whether `end` neighbours `start`, and in which of the K columns."""
        match = (self.neighbours[start] == end[..., None]) & (end[..., None] >= 0)
        return match.any(-1), first_true(match)

    def shortest_paths(self, start: Tensor, end: Tensor) -> Tensor:
        """[B, P], both ends included. A path to an unreachable end is its start alone."""
        path, here = [start], start
        moving = (here != end) & self.distance(start, end).isfinite()
        while moving.any():
            options = self.neighbours[here]
            total = self.edge_lengths[here] + self.distance(options, end[:, None])
            here = torch.where(moving, pick(options, total.argmin(1)), here)
            path.append(here.masked_fill(~moving, -1))
            moving = moving & (here != end)
        return torch.stack(path, 1)

    def facings(self, paths: Tensor, start_facing: Tensor) -> Tensor:
        """The view faced on arriving at each node of paths [B, P]."""
        _, column = self.edge(paths[:, :-1], paths[:, 1:])
        return torch.cat([start_facing[:, None], self.neighbour_views[paths[:, :-1], column]], 1)


def _neighbour_table(edges: Tensor, nodes: int) -> Tensor:
    here, there = edges
    degree = torch.bincount(here, minlength=nodes)
    real = torch.arange(max(1, int(degree.max()))) < degree[:, None]
    return torch.full(real.shape, -1).masked_scatter_(real, there)
