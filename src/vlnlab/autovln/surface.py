"""The walkable surface: a height field with several layers, found by casting rays, and its geodesics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from vlnlab.autovln.mesh import Mesh
from vlnlab.core.errors import InputError
from vlnlab.houses.plan import CAMERA_HEIGHT

CELL = 0.05  # metres
UP = np.array([0, 0, 1], np.float32)
_HEADROOM = CAMERA_HEIGHT + 0.05
_CLIMB = 0.25
_LEVEL = np.cos(np.radians(45))
_BODY = (_CLIMB + 0.05, 0.9, CAMERA_HEIGHT)  # heights at which a wall blocks a move
_RADIUS = 2  # cells kept clear of any edge
_MOST_COLUMNS = 30_000_000  # 75,000 square metres
_OFF_CENTRE = 0.4871  # keeps rays out of seams at round coordinates
# Moves as sequences of steps east, north, west and south: 4 straight, 4 diagonal and 8 knight's.
_MOVES: list[tuple[int, ...]] = [(a,) for a in range(4)] + [(a, (a + 1) % 4) for a in range(4)]
_MOVES += [(a, (a + turn) % 4, a) for a in range(4) for turn in (1, 3)]


@dataclass(frozen=True)
class Surface:
    points: np.ndarray  # [N, 3] the cells' centres
    steps: np.ndarray  # [N, 4] the cell to the east, north, west and south, or -1

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    def parts(self) -> np.ndarray:
        """[N]: the connected part of each cell."""
        here, way = np.nonzero(self.steps[:, :2] >= 0)
        links = csr_array((np.ones(len(here), bool), (here, self.steps[here, way])), (len(self.points),) * 2)
        return connected_components(links, directed=False)[1]

    def only(self, cells: np.ndarray) -> "Surface":
        """`cells` are ascending."""
        steps = self.steps[cells]
        found = np.searchsorted(cells, steps).astype(np.int32)
        return Surface(self.points[cells], np.where(np.append(cells, -2)[found] == steps, found, -1))

    def around(self, cell: int, limit: float) -> tuple[np.ndarray, np.ndarray]:
        """The cells within `limit` metres' walk, ascending, and their geodesic distances."""
        cells = np.array(self._tree.query_ball_point(self.points[cell], limit, return_sorted=True))
        distance = dijkstra(self.only(cells).links(), indices=np.searchsorted(cells, cell), limit=limit)
        return cells[distance < limit], distance[distance < limit]

    def links(self) -> csr_array:
        """The length of every move."""
        steps, ends = np.pad(self.steps, ((0, 1), (0, 0)), constant_values=-1), []
        for first, *others in _MOVES:
            ends.append(self.steps[:, first])
            for way in others:
                ends[-1] = steps[ends[-1], way]
        there = np.stack(ends, 1)
        flat = np.array([1.0] * 4 + [2.0] * 4 + [5.0] * 8, np.float32) * CELL**2
        lengths = np.sqrt(flat + (self.points[there, 2] - self.points[:, 2:]) ** 2)
        starts = np.concatenate([[0], (there >= 0).sum(1).cumsum()]).astype(np.int32)
        return csr_array((lengths[there >= 0], there[there >= 0], starts), (len(there),) * 2)


def find_surface(mesh: Mesh) -> Surface:
    """Every level place with headroom, roofs and table tops included."""
    shape = (np.ceil((mesh.high - mesh.low)[:2] / CELL).astype(int) + 1).tolist()
    if shape[0] * shape[1] > _MOST_COLUMNS:
        raise InputError(f"{mesh.path}: covers more than {_MOST_COLUMNS * CELL**2:,.0f} square metres. Split it.")
    columns, points = _layers(mesh, shape)
    steps = np.full((len(points), 4), -1, np.int32)
    # One number orders cells by column and then by height, so a neighbour is found by bisection.
    span = float(mesh.high[2] - mesh.low[2]) + 1
    order = columns * span + (points[:, 2].astype(float) - mesh.low[2])
    for way, stride in enumerate((shape[1], 1)):
        found = np.searchsorted(order, order + stride * span - _CLIMB).clip(max=len(order) - 1)
        here = np.flatnonzero(abs(order[found] - order - stride * span) <= _CLIMB)
        for height in _BODY:
            start = points[here]
            start[:, 2] = np.maximum(start[:, 2], points[found[here], 2]) + height
            here = here[mesh.cast(start, np.eye(3)[way]).distance > CELL]
        steps[here, way], steps[found[here], way + 2] = found[here], here
    clear = np.ones(len(points), bool)
    for _ in range(_RADIUS):
        clear &= np.append(clear, False)[steps].all(1)
    return Surface(points, steps).only(np.flatnonzero(clear))


def _layers(mesh: Mesh, shape: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Peels each column from the top. Returns the column [N] and the place [N, 3] of each floor, in order."""
    column = np.arange(shape[0] * shape[1])
    ground = mesh.low[:2] + (np.stack(np.divmod(column, shape[1]), 1) + _OFF_CENTRE) * CELL
    start = np.column_stack([ground, np.full(len(column), mesh.high[2] + 2 * _HEADROOM)]).astype(np.float32)
    columns, points = [], []
    while len(column):
        hits = mesh.cast(start, -UP)
        start[:, 2] -= hits.distance
        floor = (hits.distance > _HEADROOM) & (abs(mesh.normals[hits.face, 2]) > _LEVEL)
        columns.append(column[floor])
        points.append(start[floor])
        column, start = column[hits.face >= 0], start[hits.face >= 0] - 0.005 * UP
    every, places = np.concatenate(columns), np.concatenate(points)
    order = np.lexsort((places[:, 2], every))
    return every[order], places[order]
