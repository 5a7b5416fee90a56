"""The navigation graph (section 3.1). It grows outwards from one node, so each floor's graph is connected."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from vlnlab.autovln.floors import find_floors
from vlnlab.autovln.mesh import Mesh
from vlnlab.autovln.surface import UP, Surface
from vlnlab.core.errors import InputError
from vlnlab.houses.plan import CAMERA_HEIGHT
from vlnlab.settings.autovln import GraphSettings
from vlnlab.world.graph import Graph

_COVERED = 2.0  # metres around a node
_SIGHT_LINES = (CAMERA_HEIGHT, 1.0)  # heights at which an edge must be clear
_CENTRE = np.array([(x, y) for x in (-0.04, 0, 0.04) for y in (-0.04, 0, 0.04)])  # the depth image's middle
_FAR = 10.0


def can_see(mesh: Mesh, here: np.ndarray, there: np.ndarray, depth: float) -> np.ndarray:
    """[n]: whether the way from a place [3] to each of `there` [n, 3] is clear, and deep from both ends."""
    offset = there - here
    length = np.linalg.norm(offset, axis=1)
    clear = np.all([mesh.cast(here + height * UP, offset).distance > 1 for height in _SIGHT_LINES], 0)
    forward = offset[clear] / length[clear, None].clip(1e-6)
    right = np.cross(forward, UP)
    rays = forward[:, None] + _CENTRE @ np.stack([right, np.cross(forward, right)], 1)
    seen = [
        mesh.cast(eye + CAMERA_HEIGHT * UP, way).distance.clip(max=_FAR).reshape(-1, len(_CENTRE)).mean(1)
        for eye, way in ((here, rays), (there[clear, None], -rays))
    ]
    clear[clear] = np.minimum(*seen) > np.minimum(depth, length[clear])
    return clear


class _Growth:
    """The nodes and edges of one connected part of the surface."""

    def __init__(self, mesh: Mesh, surface: Surface, samples: np.ndarray, settings: GraphSettings) -> None:
        self.mesh, self.surface, self.settings, self.samples = mesh, surface, settings, np.sort(samples)
        self.near = KDTree(surface.points[self.samples])
        self.free = np.ones(len(samples), bool)  # far enough from every node
        self.linked = np.full(len(samples), np.inf)  # the shortest edge that each could have
        self.nodes: list[int] = []
        self.edges: list[tuple[int, int]] = []
        self.add(int(samples[0]))
        while self.free.any():
            if np.isfinite(lengths := np.where(self.free, self.linked, np.inf)).any():
                self.add(int(self.samples[lengths.argmin()]))
            else:
                self.bridge()

    @cached_property
    def links(self) -> csr_array:
        return self.surface.links()

    def visible(self, cell: int, others: np.ndarray) -> np.ndarray:
        points = self.surface.points
        return can_see(self.mesh, points[cell], points[others], self.settings.depth)

    def add(self, cell: int) -> None:
        self.free[self.near.query_ball_point(self.surface.points[cell], self.settings.spacing)] = False
        cells, distance = self.surface.around(cell, self.settings.reach)

        def in_reach(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
            rows = np.flatnonzero(cells[found] == wanted)
            rows = rows[self.visible(cell, wanted[rows])]
            return rows, distance[found[rows]]

        neighbours, _ = in_reach(np.array(self.nodes, int))
        self.edges += [(len(self.nodes), other) for other in neighbours.tolist()]
        self.nodes.append(cell)
        free = np.flatnonzero(self.free)
        rows, lengths = in_reach(self.samples[free])
        self.linked[free[rows]] = np.minimum(self.linked[free[rows]], lengths)

    def bridge(self) -> None:
        """No free place can have an edge, as behind a door or a turn of the stairs: step towards the nearest."""
        for limit in (2 * self.settings.reach, np.inf):
            distance, before, _ = dijkstra(
                self.links, indices=self.nodes, limit=limit, min_only=True, return_predecessors=True
            )
            if np.isfinite(lengths := np.where(self.free, distance[self.samples], np.inf)).any():
                break
        way = [int(self.samples[nearest := lengths.argmin() if np.isfinite(lengths).any() else self.free.argmax()])]
        while before[way[-1]] >= 0:
            way.append(int(before[way[-1]]))
        steps = np.array(way[:-1], int)
        usable = steps[(distance[steps] < self.settings.reach) & self.visible(way[-1], steps)]
        if len(usable) and distance[usable[0]] > 0.3:
            self.add(int(usable[0]))
        else:  # even a short step is blocked, so this place is given up
            self.free[self.near.query_ball_point(self.surface.points[self.samples[nearest]], 0.5)] = False


def build_graph(mesh: Mesh, up: str, settings: GraphSettings) -> tuple[Graph, dict[str, Any]]:
    """The graph, at camera height, and a report on it."""
    floors = find_floors(mesh, up, settings.samples, settings.seed)
    grown = [_Growth(mesh, floors.surface, samples, settings) for samples in floors.samples]
    grown = grown[:1] + [part for part in grown[1:] if len(part.nodes) >= settings.min_nodes]
    places = floors.surface.points[[cell for part in grown for cell in part.nodes]].astype(float)
    if len(places) < 2:
        raise InputError(f"{mesh.path}: its floor has room for only one node. Check its units and mesh.scale.")
    adjacent, first = np.zeros((len(places),) * 2, bool), 0
    for part in grown:
        here, there = np.array(part.edges, int).reshape(-1, 2).T + first
        adjacent[here, there] = adjacent[there, here] = True
        first += len(part.nodes)
    tree = KDTree(places)
    report = {
        "nodes": len(places),
        "edges": int(adjacent.sum()) // 2,
        "components": int(connected_components(adjacent)[0]),
        "close_pairs": len(tree.query_pairs(settings.spacing - 1e-4)),
        "square_metres": sum(floors.areas),
        "coverage": 100 * float((tree.query(floors.surface.points[np.hstack(floors.samples)])[0] <= _COVERED).mean()),
    }
    return Graph([f"{node:06d}" for node in range(len(places))], places + CAMERA_HEIGHT * UP, adjacent), report
