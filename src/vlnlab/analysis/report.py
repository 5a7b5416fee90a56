"""Scores by row: their mean and spread over seeds, and their difference from a baseline."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from vlnlab.analysis.runs import Outcome, Run
from vlnlab.analysis.statistics import Difference, difference
from vlnlab.core.errors import InputError, look_up
from vlnlab.core.files import digest
from vlnlab.data.records import Record
from vlnlab.data.split import Split
from vlnlab.experiment.folder import RunFolder, decisive
from vlnlab.experiment.jobs import staged_job
from vlnlab.settings.load import flatten
from vlnlab.settings.table import Arm, Table

PAPER_SCALE = "paper"
_USUAL = ("ne", "gp", "sr", "spl", "ndtw", "rgs", "rgspl")
_GROUP_OF: dict[str, Callable[[Record], Any]] = {
    "none": lambda record: "",
    "length": lambda record: len(record.path) - 1,
    "scan": lambda record: record.scan,
    "language": lambda record: record.language or "unstated",
}


@dataclass(frozen=True)
class Entry:
    """A row's runs, one for each seed."""

    label: str
    outcomes: list[Outcome]
    against: str | None = None  # default: the first entry
    published: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Cell:
    mean: float
    spread: float | None  # the standard deviation over seeds
    difference: Difference | None
    published: float | None


@dataclass(frozen=True)
class Line:
    label: str
    group: str
    against: str | None
    seeds: int
    episodes: int
    cells: dict[str, Cell]  # by score; none if no run has finished


@dataclass(frozen=True)
class Report:
    title: str
    by: str
    scores: list[str]
    lines: list[Line]


def report(entries: Sequence[Entry], title: str = "", scores: Sequence[str] = (), by: str = "none") -> Report:
    known = {name: None for entry in entries for outcome in entry.outcomes for name in outcome.scores}
    if not known:
        raise InputError(f"{title}: no run has finished. `vlnlab ablate` carries them out.")
    chosen, named = [name for name in scores or _USUAL if name in known], {entry.label: entry for entry in entries}
    if not chosen:
        look_up(known, scores[0], "score")
    lines = [line for e in entries for line in _lines(e, named.get(e.against or entries[0].label), chosen, by)]
    return Report(title, by, chosen, lines)


def _lines(entry: Entry, baseline: Entry | None, scores: list[str], by: str) -> list[Line]:
    if not entry.outcomes:
        return [Line(entry.label, "", None, 0, 0, {})]
    baseline = baseline if baseline is not entry and baseline and baseline.outcomes else None
    first = entry.outcomes[0]
    for other in entry.outcomes + (baseline.outcomes if baseline else []):
        if other.split is not first.split and _episodes(other) != _episodes(first):
            raise InputError(f"{first.file} and {other.file} are of different episodes, and cannot be compared.")
    records = [first.split.records[row] for row in first.answers]
    paths = np.unique([f"{record.scan} {record.path}" for record in records], return_inverse=True)[1]
    groups, lines = np.array([_GROUP_OF[by](record) for record in records]), []
    for group in np.unique(groups):
        rows, cells = groups == group, {}
        published = {str(k): v for k, v in entry.published.items()}.get(
            str(group), {} if by != "none" else entry.published
        )
        for name in (name for name in scores if name in first.scores):
            own, *theirs = (np.stack([o.scores[name][rows] for o in e.outcomes]) for e in (entry, baseline) if e)
            spread = float(own.mean(1).std(ddof=1)) if len(own) > 1 else None
            gap = difference(own, theirs[0], paths[rows]) if theirs else None
            cells[name] = Cell(float(own.mean()), spread, gap, published.get(name))
        against = baseline.label if baseline else None
        lines.append(Line(entry.label, str(group), against, len(entry.outcomes), int(rows.sum()), cells))
    return lines


def _episodes(outcome: Outcome) -> list[tuple[str, str, list[str]]]:
    return [(record.id, record.scan, record.path) for record in map(outcome.split.records.__getitem__, outcome.answers)]


class Reader:
    """Reads many runs, and the annotations that they share once."""

    def __init__(self) -> None:
        self._splits: dict[str, Split] = {}

    def __call__(self, run: Run, name: str | None) -> Outcome:
        data = asdict(run.recipe.data) | {"train": None, "views": None, "tokens": None, "objects": None}
        outcome = run.outcome(name, self._splits.get(key := digest(data, name)))
        self._splits[key] = outcome.split
        return outcome


def report_table(table: Table, arms: Sequence[Arm], out: Path, scale: str, by: str | None = None) -> Report:
    """Of the runs that have finished. At paper scale it has the published figures."""
    read, entries = Reader(), []
    for arm in arms:
        folders = [
            job.folder for job in (staged_job(recipe, out) for recipe in arm.recipes) if job.status == "finished"
        ]
        outcomes = [read(Run(folder.path), arm.row.split or table.split) for folder in folders]
        published = arm.row.published if scale == PAPER_SCALE and by in (None, table.by) else {}
        first = next(row for row in table.rows if scale in (row.scales or table.scales))
        against = arm.row.against or first.label
        entries.append(Entry(arm.row.label, outcomes, against, published))
    return report(entries, f"{table.title} ({scale} scale, {table.split})", table.scores, by or table.by)


def _method(run: Run) -> str:
    """A fingerprint of all but the seed. A run that it starts from counts by its method too."""
    own = {key: value for key, value in flatten(asdict(run.recipe)).items() if decisive(key) and key != "seed"}
    if own["init"] and (earlier := RunFolder(Path(own["init"]).parent.parent)).record.exists():
        own["init"] = _method(Run(earlier.path)), Path(own["init"]).name
    return digest(own)


def report_runs(runs: Sequence[Run], split: str | None = None, scores: Sequence[str] = (), by: str = "none") -> Report:
    """Runs that differ in their seed alone share a row. The first row is the baseline."""
    read, alike = Reader(), defaultdict(list)
    for run in {run.path.resolve(): run for run in runs}.values():
        alike[_method(run)].append(run)
    entries = [Entry(str(same[0].path), [read(run, split) for run in same]) for same in alike.values()]
    return report(entries, entries[0].outcomes[0].split.file.name, scores, by)
