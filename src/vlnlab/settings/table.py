"""An ablation table: recipes by scale, and rows that change them. experiments/README.md describes the file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vlnlab.core.errors import InputError, look_up
from vlnlab.core.files import read_yaml
from vlnlab.settings.load import build, load_recipe
from vlnlab.settings.model import one_of
from vlnlab.settings.recipe import Recipe

GROUPINGS = ("length", "scan", "language")


@dataclass
class Row:
    label: str = ""
    set: dict[str, Any] = field(default_factory=dict)  # by dotted key
    at: dict[str, Any] = field(default_factory=dict)  # by scale: more settings
    scales: dict[str, str] = field(default_factory=dict)  # in place of the table's; at any other it is left out
    against: str | None = None  # its baseline's label; default: the first row's. A baseline names itself
    split: str | None = None  # default: the table's
    published: dict[str, Any] = field(default_factory=dict)  # by score; with `by`, by group and then score


@dataclass
class Table:
    title: str = ""
    scales: dict[str, str] = field(default_factory=dict)  # a recipe's name, or a path relative to this file
    split: str = "val_unseen"
    scores: list[str] = field(default_factory=lambda: ["sr", "spl"])
    by: str = one_of("none", *GROUPINGS)
    rows: list[Row] = field(default_factory=list)

    def offered_scales(self) -> dict[str, None]:
        return {name: None for row in self.rows for name in row.scales or self.scales}


@dataclass(frozen=True)
class Arm:
    """A row at one scale, with a recipe for each seed."""

    number: int
    row: Row
    recipes: list[Recipe]


def load_table(path: Path) -> Table:
    table = build(Table, [(str(path), read_yaml(path))])
    labels = [row.label for row in table.rows]
    if not labels or "" in labels or len(set(labels)) < len(labels):
        raise InputError(f"{path}: a table needs `rows`, each with a label of its own.")
    for row in table.rows:
        if row.against not in (None, *labels):
            raise InputError(f"{path}: row '{row.label}' is set against '{row.against}', which is no row's label.")
    return table


def arms_of(
    path: Path, scale: str, seeds: Sequence[int], rows: Sequence[int] = (), overrides: Sequence[str] = ()
) -> list[Arm]:
    """The rows that exist at a scale. `rows` picks some, counting from 1. A row's settings beat `overrides`."""
    table, arms = load_table(path), []
    look_up(table.offered_scales(), scale, f"scale of {path},")
    for number in set(rows) - set(range(1, len(table.rows) + 1)):
        raise InputError(f"{path}: has rows 1 to {len(table.rows)}, not {number}.")
    for number, row in enumerate(table.rows, 1):
        if (name := (row.scales or table.scales).get(scale)) and (number in rows or not rows):
            origin, changes = f"{path}, row '{row.label}'", row.set | row.at.get(scale, {})
            recipes = [
                load_recipe(name, overrides, path.parent, (origin, changes | {"seed": seed}))
                for seed in dict.fromkeys(seeds)
            ]
            arms.append(Arm(number, row, recipes))
    if not arms:
        raise InputError(f"{path}: none of the chosen rows exists at scale '{scale}'.")
    return arms
