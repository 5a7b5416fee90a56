"""What all figures share: floors, a graph from above, and saving. They are drawn without pyplot, so with no screen."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from vlnlab.core.errors import InputError
from vlnlab.core.files import replacing

FORMATS = ("png", "svg", "pdf")
_STOREY = 2.0  # metres between floors, at least
_LEVEL = 0.3  # nodes this close in height stand on one level
_FEWEST = 3  # nodes of a floor; fewer are stairs


def floors_of(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The floor of each node [N], from 0 upwards, and each floor's height. Stairs go to the nearest."""
    heights = positions[:, 2]
    levels: list[float] = []
    alike = abs(heights[:, None] - heights) < _LEVEL
    for node in np.argsort(-alike.sum(1), kind="stable"):
        level = float(np.median(heights[alike[node]]))
        if not levels or (alike[node].sum() >= _FEWEST and all(abs(level - other) > _STOREY for other in levels)):
            levels.append(level)
    return abs(heights[:, None] - np.sort(levels)).argmin(1), np.sort(levels)


def floor_panels(extent: np.ndarray, floors: Iterable[int], inches: float = 6) -> tuple[Figure, dict[int, Axes]]:
    """One panel for each floor, all showing the places [n, 3] of `extent` at one scale."""
    low, high, shown = extent[:, :2].min(0) - 0.7, extent[:, :2].max(0) + 0.7, list(floors)
    width, height = ((high - low) / (high - low).max()).clip(0.45) * inches
    figure = Figure((width * len(shown), height + 1), layout="constrained")
    panels = dict(zip(shown, figure.subplots(1, len(shown), squeeze=False)[0]))
    for floor, axes in panels.items():
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal", xlabel=f"floor {floor + 1}, metres")
        axes.tick_params(labelsize=7, colors="0.4")
        axes.spines[:].set_color("0.85")
    return figure, panels


def draw_graph(axes: Axes, positions: np.ndarray, adjacent: np.ndarray, shown: np.ndarray, colour: str) -> None:
    """The nodes of `shown` [N] and their edges, those to other floors included."""
    ends = np.argwhere(np.triu(adjacent & (shown | shown[:, None])))
    axes.add_collection(LineCollection(list(positions[ends, :2]), colors=colour, lw=0.7, zorder=1))
    axes.plot(*positions[shown, :2].T, "o", ms=3, color=colour, zorder=1)


def save_figure(figure: Figure, path: Path) -> None:
    if (form := path.suffix[1:].lower()) not in FORMATS:
        raise InputError(f"{path}: a figure is saved as {', '.join(FORMATS)}. Give its name one of these endings.")
    with replacing(path, durable=False) as scratch:
        figure.savefig(scratch, format=form, dpi=130)
