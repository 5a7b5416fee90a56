"""Episodes and predictions by name, as files hold them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from vlnlab.core.files import as_id

Row = dict[str, Any]


@dataclass(frozen=True)
class Outline:
    """Where a target is seen from one viewpoint, in (heading, elevation) radians."""

    centre: tuple[float, float]
    corners: list[tuple[float, float]]


@dataclass
class Record:
    """One instruction. Without labels, `path` is the start alone and `goals` is empty."""

    id: str
    scan: str
    path: list[str]
    heading: float | None  # None: random in training, and the benchmark's own in evaluation
    text: list[str]  # the instruction, or the turns of a dialogue; empty if the file has only token ids
    tokens: list[int] | None = None
    goals: list[str] = field(default_factory=list)
    language: str | None = None
    object_id: str | None = None
    outlines: dict[str, Outline] = field(default_factory=dict)  # by goal
    detections: dict[str, int | str] = field(default_factory=dict)  # by goal: the target's row, or its id
    submit_as: str | None = None  # the leaderboard's id, where it differs


@dataclass
class Prediction:
    id: str
    path: list[str]
    angles: list[tuple[float, float]] = field(default_factory=list)  # (heading, elevation) at each node
    object_id: str | None = None
    direction: tuple[float, float] | None = None  # of the object, in radians
    # Each decision's viewpoint, and the probabilities of its likeliest options. The viewpoint itself is the stop.
    decisions: list[tuple[str, dict[str, float]]] = field(default_factory=list)

    def steps(self) -> list[list[Any]]:
        return [[viewpoint, *angles] for viewpoint, angles in zip(self.path, self.angles, strict=True)]


def viewpoints(names: Iterable[object]) -> list[str]:
    """A path without its turns on the spot."""
    if isinstance(names, str):
        raise ValueError("a path must be a list of viewpoints")
    path = [name for name, _ in groupby(map(as_id, names))]
    if not path:
        raise ValueError("the path is empty")
    return path


def angle(value: Any) -> float:
    if not math.isfinite(float(value)):
        raise ValueError(f"{value} is not an angle")
    return float(value)


def instructions(row: Row) -> list[tuple[list[str], list[int] | None]]:
    """The (text, token ids) of each instruction of a row that holds one or several."""
    if "instr_encoding" in row or "instruction" in row:
        return [([row["instruction"]] if "instruction" in row else [], row.get("instr_encoding"))]
    if "instructions" not in row and "instr_encodings" in row:
        return [([], tokens) for tokens in row["instr_encodings"]]
    texts = row["instructions"]
    if not isinstance(texts, list):
        raise ValueError("'instructions' must be a list")
    encodings = row.get("instr_encodings") or [None] * len(texts)
    return [([text], tokens) for text, tokens in zip(texts, encodings, strict=True)]


def episode_ids(row: Row, stem: str, total: int) -> list[str]:
    """Pretraining files name their episodes; the others number them after the row's `stem` field."""
    if "instr_ids" in row:
        return [as_id(name) for name in row["instr_ids"]]
    if "instr_id" in row and total == 1:
        return [as_id(row["instr_id"])]
    return [f"{as_id(row[stem])}_{index}" for index in range(total)]
