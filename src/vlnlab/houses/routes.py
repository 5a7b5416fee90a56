"""Routes through a house and their template instructions.

No instruction says left or right, so following one takes both the words and the views.
"""

from typing import Any

import numpy as np
import torch

from vlnlab.houses.plan import GRID, House
from vlnlab.world.atlas import Atlas

_MOST_DOORS = 3
_ENTER = ("walk into the {}", "go to the {}", "enter the {}", "head for the {}", "go through the door to the {}")
_JOIN = (", then ", " and ", ". Next, ", ". After that, ")
_STOP = ("Stop by the {}.", "Wait next to the {}.", "Stand beside the {}.", "Finish at the {}.")
_ERRAND = ("Clean the {}.", "Check on the {}.", "Find the {}.", "Dust the {}.")
_INSTRUCTIONS = 3


def draw_routes(
    scan: str, house: House, total: int, first_id: int, random: np.random.Generator
) -> list[dict[str, Any]]:
    """Up to `total` distinct rows, each with R2R's fields and REVERIE's; `errands` are the latter's text."""
    atlas, centres = Atlas({scan: house.graph}), GRID * GRID
    starts = torch.tensor([*range(centres), *(piece.node for piece in house.pieces)])
    pairs = torch.cartesian_prod(starts, torch.arange(len(house.pieces)))
    pairs = pairs[random.permutation(len(pairs))]
    goals = torch.tensor([piece.node for piece in house.pieces])[pairs[:, 1]]
    paths, lengths = (atlas.shortest_paths(pairs[:, 0], goals).tolist(), atlas.distance(pairs[:, 0], goals).tolist())

    def say(options: tuple[str, ...], thing: str = "") -> str:
        return options[random.integers(len(options))].format(thing)

    def describe(rooms: list[str], ending: tuple[str, ...], thing: str) -> str:
        way = "".join((say(_JOIN) if index else "") + say(_ENTER, room) for index, room in enumerate(rooms))
        return f"{way[0].upper()}{way[1:]}. {say(ending, thing)}"

    rows: list[dict[str, Any]] = []
    for target, path, length in zip(pairs[:, 1].tolist(), paths, lengths):
        rooms = [house.rooms[node] for node in path if 0 <= node < centres][1:]
        if 1 <= len(rooms) <= _MOST_DOORS and len(rows) < total:
            thing = f"{house.pieces[target].colour} {house.pieces[target].name}"
            rows.append(
                {
                    "scan": scan,
                    "path_id": first_id + len(rows),
                    "path": [atlas.viewpoints[node] for node in path if node >= 0],
                    "heading": round(random.uniform(0, 2 * np.pi), 3),
                    "distance": round(length, 2),
                    "instructions": [describe(rooms, _STOP, thing) for _ in range(_INSTRUCTIONS)],
                    "errands": [describe(rooms, _ERRAND, thing) for _ in range(_INSTRUCTIONS)],
                    "objId": target,
                }
            )
    return rows
