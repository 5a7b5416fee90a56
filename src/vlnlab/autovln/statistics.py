"""A dataset's figures, as in the paper's table 1."""

import re
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from vlnlab.autovln.layout import Building
from vlnlab.core.files import read_mapping, read_records

_RARE = 5  # the paper's vocabulary counts words that occur more often


def describe_buildings(buildings: list[Building]) -> dict[str, Any]:
    graphs, fused = ([read_mapping(b.result(stage)) for b in buildings] for stage in ("graph", "objects"))
    described: dict[str, Any] = {
        "buildings": len(buildings),
        "nodes": sum(graph["nodes"] for graph in graphs),
        "coverage": fmean(graph["coverage"] for graph in graphs),
        "objects": sum(len(report["objects"]) for report in fused),
    }
    if judged := [report["against_truth"] for report in fused if "against_truth" in report]:
        described["against_truth"] = {name: fmean(report[name] for report in judged) for name in judged[0]}
    return described


def describe_instructions(file: Path) -> dict[str, Any]:
    rows = read_records(file)
    words = Counter(word for row in rows for word in re.findall(r"\w+", row["instruction"].lower()))
    return {
        "training_buildings": len({row["scan"] for row in rows}),
        "targets": len({(row["scan"], row["objid"]) for row in rows}),
        "instructions": len(rows),
        "written_by": rows[0]["written_by"],
        "vocabulary": sum(times > _RARE for times in words.values()),
        "words_per_instruction": words.total() / len(rows),
        "steps_per_path": fmean(len(row["path"]) - 1 for row in rows),
    }
