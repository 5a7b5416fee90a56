"""A house as boxes: a grid of rooms joined by doorways, with furniture in the corners."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from vlnlab.world.graph import Graph

FURNITURE = {
    "kitchen": ("fridge", "oven", "sink", "table"),
    "bedroom": ("bed", "wardrobe", "lamp", "dresser"),
    "bathroom": ("bathtub", "sink", "toilet", "cabinet"),
    "lounge": ("sofa", "armchair", "lamp", "television"),
    "office": ("desk", "bookcase", "chair", "cabinet"),
    "library": ("bookcase", "armchair", "desk", "plant"),
    "gym": ("treadmill", "bench", "bicycle", "television"),
    "laundry": ("washer", "basket", "sink", "cabinet"),
    "nursery": ("crib", "dresser", "chair", "basket"),
    "garage": ("bicycle", "bench", "cabinet", "fridge"),
    "studio": ("piano", "chair", "lamp", "plant"),
    "hall": ("plant", "bench", "table", "wardrobe"),
}
ROOMS = tuple(FURNITURE)
CLASSES = tuple(sorted({name for names in FURNITURE.values() for name in names}))
COLOURS = ("red", "green", "blue", "yellow", "white", "black")

GRID = 3
CEILING, CAMERA_HEIGHT = 2.7, 1.5
_DOOR_WIDTH, _DOOR_HEIGHT, _WALL = 1.4, 2.2, 0.05
_EXTRA_DOORS = 0.35
_PIECES = 3


@dataclass(frozen=True)
class Piece:
    name: str
    colour: str
    box: np.ndarray  # [2, 3] lowest and highest corner
    node: int  # the viewpoint beside it


@dataclass(frozen=True)
class House:
    lines: np.ndarray  # [2, GRID + 1] the x and the y of the walls
    rooms: list[str]  # by cell, x-major; cell i's centre is node i
    walls: np.ndarray  # [n, 2, 3] boxes
    pieces: list[Piece]
    graph: Graph

    def cell_at(self, points: np.ndarray) -> np.ndarray:
        x, y = (np.searchsorted(self.lines[axis, 1:-1], points[..., axis]) for axis in range(2))
        return x * GRID + y


def draw_house(random: np.random.Generator, lines: np.ndarray | None = None, stairs: bool = False) -> House:
    """`lines` are those of the floor below. `stairs` opens a door in the middle of the western wall."""
    if lines is None:
        lines = np.pad(random.uniform(5.0, 6.5, (2, GRID)).cumsum(1), ((0, 0), (1, 0)))
    rooms = [str(name) for name in random.choice(ROOMS, GRID * GRID, replace=False)]
    cells = [
        np.array([lines[[0, 1], [x, y]], lines[[0, 1], [x + 1, y + 1]]]) for x, y in product(range(GRID), repeat=2)
    ]
    points = [cell.mean(0) + random.uniform(-0.3, 0.3, 2) for cell in cells]
    edges: list[tuple[int, int]] = []

    def add_node(point: np.ndarray, *linked: int) -> int:
        edges.extend((len(points), other) for other in linked)
        points.append(point)
        return len(points) - 1

    doors, walls = _draw_doors(random), []
    for axis, line, along in product(range(2), range(GRID + 1), range(GRID)):
        stride = GRID if axis == 0 else 1
        beyond = line * stride + along * (GRID // stride)
        low, high = lines[1 - axis, along : along + 2]
        spans = [(low, high, 0.0)]
        inner = 0 < line < GRID and doors[beyond - stride, beyond]
        if inner or (stairs and (axis, line, along) == (0, 0, 1)):
            middle = (low + high) / 2 + (random.uniform(-0.6, 0.6) if inner else 0)
            left, right = middle - _DOOR_WIDTH / 2, middle + _DOOR_WIDTH / 2
            spans = [(low, left, 0.0), (right, high, 0.0), (left, right, _DOOR_HEIGHT)]
        if inner:
            add_node(np.roll([lines[axis, line], middle], axis), beyond - stride, beyond)
        for start, end, bottom in spans:
            flat = np.roll([[lines[axis, line] - _WALL, start], [lines[axis, line] + _WALL, end]], axis, 1)
            walls.append(np.column_stack([flat, [bottom, CEILING]]))

    pieces = []
    for centre, (cell, room) in enumerate(zip(cells, rooms)):
        for corner, name in zip(random.permutation(4), random.choice(FURNITURE[room], _PIECES, replace=False)):
            sides = np.array([corner // 2, corner % 2])
            near = cell[sides, [0, 1]] + 0.1 * (1 - 2 * sides)
            far = near + random.uniform(0.8, 1.1, 2) * (1 - 2 * sides)
            box = np.column_stack([np.sort([near, far], axis=0), [0, random.uniform(0.9, 1.8)]])
            node = add_node(far + 0.6 * (1 - 2 * sides), centre)
            pieces.append(Piece(str(name), str(random.choice(COLOURS)), box, node))

    adjacent = np.zeros((len(points), len(points)), bool)
    adjacent[tuple(np.array(edges).T)] = True
    positions = np.column_stack([points, np.full(len(points), CAMERA_HEIGHT)])
    graph = Graph([f"v{index:03d}" for index in range(len(points))], positions, adjacent | adjacent.T)
    return House(lines, rooms, np.array(walls), pieces, graph)


def _draw_doors(random: np.random.Generator) -> np.ndarray:
    """[cells, cells] bool, lower cell first: a spanning tree, so that all rooms connect, and a few loops."""
    x, y = np.divmod(np.arange(GRID * GRID), GRID)
    touching = np.triu(abs(x - x[:, None]) + abs(y - y[:, None]) == 1)
    tree = minimum_spanning_tree(touching * random.uniform(1, 2, touching.shape)).toarray() > 0
    return touching & (tree | tree.T | (random.random(touching.shape) < _EXTRA_DOORS))
