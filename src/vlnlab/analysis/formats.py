"""A report as Markdown, LaTeX, CSV or JSON. Labels stay text in each."""

import csv
import json
import math
import re
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from io import StringIO
from typing import Any

from vlnlab.analysis.report import Line, Report

_NAMES = {"ndtw": "nDTW", "sdtw": "sDTW", "spl_path": "SPL (path)"}
_COMPARED = ("sr", "spl", "gp", "rgs")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"}
_LATEX |= {"Δ": r"$\Delta$", "†": r"\dag{}"} | {sign: "\\" + sign for sign in "&%$#_{}"}


def _score(name: str, line: Line) -> str:
    if (cell := line.cells.get(name)) is None:
        return ""
    places = 2 if name in ("ne", "gp") else 1
    spread = "" if cell.spread is None else f" ± {cell.spread:.{places}f}"
    return f"{cell.mean:.{places}f}{spread}" + ("" if cell.published is None else f" ({cell.published})")


def _gap(name: str, line: Line) -> str:
    if (cell := line.cells.get(name)) is None or (gap := cell.difference) is None:
        return ""
    return f"{gap.mean:+.1f} [{gap.low:+.1f}, {gap.high:+.1f}]{'†' * (not gap.covers_seeds)}{' noise' * gap.is_noise}"


def _grid(report: Report) -> tuple[list[list[str]], str]:
    """The header and the rows as text, and the note that explains them."""
    cells = [cell for line in report.lines for cell in line.cells.values()]
    gaps = [cell.difference for cell in cells if cell.difference]
    baselines = {line.against for line in report.lines} - {None}
    columns: dict[str, Callable[[Line], Any]] = {"Row": lambda line: line.label}
    if report.by != "none":
        columns |= {report.by.capitalize(): lambda line: line.group, "Episodes": lambda line: line.episodes}
    columns["Seeds"] = lambda line: line.seeds or "unfinished"
    for name in report.scores:
        columns[_NAMES.get(name, name.upper())] = partial(_score, name)
    for name in ([name for name in report.scores if name in _COMPARED] or report.scores) * bool(gaps):
        columns[f"Δ {_NAMES.get(name, name.upper())}"] = partial(_gap, name)
    if len(baselines) > 1:
        columns["Against"] = lambda line: line.against or ""
    baseline = f"'{next(iter(baselines))}'" if len(baselines) == 1 else "the row named"
    notes = {
        "± is the standard deviation over seeds.": any(cell.spread is not None for cell in cells),
        "Published figures are in parentheses.": any(cell.published is not None for cell in cells),
        f"Δ is the difference from {baseline}, with its 95% interval; one that covers 0 is marked as noise.": gaps,
        "† One seed: the interval leaves out the spread between reruns, so it is too narrow to compare methods.": any(
            not gap.covers_seeds for gap in gaps
        ),
    }
    rows = [list(columns), *([str(column(line)) for column in columns.values()] for line in report.lines)]
    return rows, " ".join(note for note, applies in notes.items() if applies)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def markdown(report: Report) -> str:
    def escape(text: str) -> str:
        # An interval's brackets make no link, nor does an underscore within a word make emphasis.
        return re.sub(r"[\\`*|<>&~$]|\](?=[(\[])|(?<!\w)_|_(?!\w)|(?<=_)_|_(?=_)", r"\\\g<0>", _one_line(text))

    rows, note = _grid(report)
    rows = [[escape(text) for text in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    table = "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
    return "\n\n".join(filter(None, [report.title and f"**{escape(report.title)}**", table, escape(note)])) + "\n"


def latex(report: Report) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in _one_line(text))

    rows, note = _grid(report)
    head, *body = (" & ".join(map(escape, row)) + r" \\" for row in rows)
    start = [r"\begin{table*}", r"\centering", rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\hline"]
    end = [r"\hline", r"\end{tabular}", rf"\caption{{{escape(f'{report.title}. {note}')}}}", r"\end{table*}", ""]
    return "\n".join([*start, head, r"\hline", *body, *end])


def records(report: Report) -> list[dict[str, Any]]:
    """One for each score of each line, unrounded."""
    found = []
    for line in report.lines:
        for name, cell in line.cells.items():
            gap = cell.difference
            numbers = (gap.mean, gap.low, gap.high, gap.is_noise, gap.covers_seeds) if gap else (math.nan,) * 5
            compared = [value if math.isfinite(value) else None for value in numbers]
            found.append(
                {key: value for key, value in asdict(line).items() if key != "cells"}
                | {"score": name, "mean": cell.mean, "spread": cell.spread, "published": cell.published}
                | dict(zip(("difference", "low", "high", "noise", "covers_seeds"), compared))
            )
    return found


def as_csv(report: Report) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet would run a cell that begins with one of these."""
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value

    rows, text = records(report), StringIO()
    csv.writer(text).writerows([rows[0], *(map(inert, row.values()) for row in rows)])
    return text.getvalue()


FORMATS: dict[str, Callable[[Report], str]] = {
    "md": markdown,
    "tex": latex,
    "csv": as_csv,
    "json": lambda report: json.dumps(records(report)) + "\n",
}
