"""A building from above, floor by floor, with its graph and its objects."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from vlnlab.analysis.figures import draw_graph, floor_panels, floors_of
from vlnlab.autovln.mesh import Mesh
from vlnlab.houses.plan import CAMERA_HEIGHT
from vlnlab.world.graph import Graph

_MOST_NAMED = 150  # objects on a floor; more names would hide the plan


def section(mesh: Mesh, height: float) -> np.ndarray:
    """The lines [n, 2, 2] in which a level plane cuts the mesh."""
    below = mesh.triangles[..., 2] < height
    cut = below.any(1) & ~below.all(1)
    crosses = below[cut] != np.roll(below[cut], -1, 1)
    start, end = mesh.triangles[cut][crosses], np.roll(mesh.triangles[cut], -1, 1)[crosses]
    return (start + (end - start) * (height - start[:, 2:]) / (end - start)[:, 2:])[:, :2].reshape(-1, 2, 2)


def draw_building(name: str, mesh: Mesh, graph: Graph, objects: list[dict[str, Any]]) -> Figure:
    floor, levels = floors_of(graph.positions)
    figure, panels = floor_panels(np.stack([mesh.low, mesh.high]), range(len(levels)), inches=9)
    grounds = levels - CAMERA_HEIGHT
    for number, axes in panels.items():
        for height, colour in ((0.4, "0.8"), (CAMERA_HEIGHT + 0.4, "0.2")):
            axes.add_collection(LineCollection(list(section(mesh, grounds[number] + height)), colors=colour, lw=0.8))
        draw_graph(axes, graph.positions, graph.adjacent, floor == number, "tab:blue")
        here = [thing for thing in objects if max(0, np.searchsorted(grounds - 0.1, thing["centre"][2]) - 1) == number]
        for thing in here:
            (x, y, _), (width, depth, _) = thing["centre"], thing["size"]
            axes.add_artist(Rectangle((x - width / 2, y - depth / 2), width, depth, fc="#ff7f0e22", ec="tab:orange"))
            if len(here) <= _MOST_NAMED:
                axes.text(x, y, thing["name"], size=6, ha="center", va="center", parse_math=False)
    figure.suptitle(f"{name}: {len(graph.viewpoints)} nodes, {len(objects)} objects", parse_math=False)
    return figure
