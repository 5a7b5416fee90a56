"""An episode from above, floor by floor, from the graph alone."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from vlnlab.analysis.figures import draw_graph, floor_panels, floors_of
from vlnlab.analysis.runs import Outcome
from vlnlab.core.errors import InputError, look_up

_COLOURS = ("#0072b2", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_REFERENCE = "#a9dcc0"
_MARKS: dict[str, dict[str, Any]] = {
    "start": {"marker": "o", "ms": 10, "mew": 2, "mfc": "white", "color": "0.1", "ls": ""},
    "goal": {"marker": "*", "ms": 18, "mfc": "gold", "color": "0.2", "ls": ""},
}
_CONTEXT = 4.0  # metres of the graph shown around the paths


def draw_episode(outcomes: Sequence[Outcome], episode: str | None = None, whole: bool = False) -> Figure:
    """Each agent's path against the reference. By default the first episode, and only the floors that it enters."""
    split = outcomes[0].split
    rows = {record.id: row for row, record in enumerate(split.records)}
    row = look_up(rows, episode, "episode") if episode else next(iter(outcomes[0].answers))
    record, graph = split.records[row], split.atlas.graph(split.records[row].scan)
    for outcome in (outcome for outcome in outcomes if row not in outcome.answers):
        raise InputError(f"{outcome.file}: has no prediction for episode '{record.id}'. Choose another.")
    labels = [_label(outcome, row) for outcome in outcomes]  # scoring checks the paths
    node = {name: index for index, name in enumerate(graph.viewpoints)}
    reference, goals = ([node[name] for name in names] for names in (record.path, record.goals))
    walks = [[look_up(node, name, "viewpoint") for name in outcome.answers[row].path] for outcome in outcomes]

    floor, places = floors_of(graph.positions)[0], graph.positions[:, :2]
    used = np.arange(len(places)) if whole else np.concatenate([reference, goals, *walks]).astype(int)
    extent = np.array([places[used].min(0) - _CONTEXT, places[used].max(0) + _CONTEXT])
    figure, panels = floor_panels(extent.clip(places.min(0), places.max(0)), np.unique(floor[used]))
    for number, axes in panels.items():
        here = floor == number
        draw_graph(axes, graph.positions, graph.adjacent, here, "0.78")
        for move in map(list, zip(reference, reference[1:])):
            if here[move].any():
                axes.plot(*places[move].T, color=_REFERENCE, lw=9, solid_capstyle="round", zorder=0)
        for index, walk in enumerate(walks):
            _draw_walk(axes, places, here, walk, index)
        for name, nodes in (("goal", goals), ("start", reference[:1])):
            axes.plot(*places[[node for node in nodes if here[node]]].T, **_MARKS[name])

    handles = [Line2D([], [], **mark) for mark in _MARKS.values()] + [Line2D([], [], color=_REFERENCE, lw=7)]
    handles += [Line2D([], [], color=_COLOURS[index % len(_COLOURS)], marker="X") for index in range(len(walks))]
    legend = figure.legend(handles, [*_MARKS, "reference", *labels], loc="outside lower center", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, size=9)
    words = textwrap.fill(f"{record.id}: {' '.join(record.text)}", int(figure.get_figwidth() * 13), max_lines=7)
    figure.suptitle(words, size=9, parse_math=False)
    return figure


def _label(outcome: Outcome, row: int) -> str:
    if not outcome.split.labelled:
        return outcome.name
    scores = Outcome(outcome.name, outcome.split, {row: outcome.answers[row]}, outcome.file).scores
    return f"{outcome.name}: {'success' if scores['sr'][0] else 'failure'}, {scores['tl'][0]:.1f} m"


def _draw_walk(axes: Axes, places: np.ndarray, here: np.ndarray, walk: list[int], index: int) -> None:
    """Arrows bend, each agent's by its own amount, so that returns and shared moves stay apart. Stairs are dashed."""
    colour = _COLOURS[index % len(_COLOURS)]
    for move in map(list, zip(walk, walk[1:])):
        if here[move].any():
            style: dict[str, Any] = {
                "color": colour,
                "lw": 1.6,
                "ls": "-" if here[move].all() else "--",
                "mutation_scale": 11,
            }
            bend = f"arc3,rad={0.1 + 0.15 * index}"
            axes.add_artist(FancyArrowPatch(*places[move], arrowstyle="-|>", connectionstyle=bend, zorder=3, **style))
    if here[walk[-1]]:
        axes.plot(*places[walk[-1]], "X", ms=9, color=colour, mec="white", mew=0.6, zorder=4)
