"""One self-contained HTML page to browse an agent's episodes."""

import json
from importlib.resources import files
from typing import Any

import numpy as np

from vlnlab.analysis.figures import floors_of
from vlnlab.analysis.runs import Outcome
from vlnlab.core.files import reading


def page(outcome: Outcome) -> str:
    split, scans, episodes = outcome.split, {}, []
    scores = {name: values.round(2).tolist() for name, values in outcome.scores.items()} if split.labelled else {}
    for index, (row, answer) in enumerate(outcome.answers.items()):
        record = split.records[row]
        if record.scan not in scans:
            graph = split.atlas.graph(record.scan)
            scans[record.scan] = {
                "names": graph.viewpoints,
                "places": graph.positions[:, :2].round(2).tolist(),
                "floors": floors_of(graph.positions)[0].tolist(),
                "edges": np.argwhere(np.triu(graph.adjacent)).tolist(),
            }
        nodes = split.atlas.nodes[record.scan]
        first = next(iter(nodes.values()))
        with reading(outcome.file, f"episode '{record.id}'"):
            routes = {"reference": record.path, "goals": record.goals, "path": answer.path}
            entry: dict[str, Any] = {key: [nodes[name] - first for name in names] for key, names in routes.items()}
            entry["decisions"] = [
                [nodes[here] - first, [[nodes[name] - first, share] for name, share in options.items()]]
                for here, options in answer.decisions
            ]
        own = {name: values[index] for name, values in scores.items()}
        episodes.append({"id": record.id, "scan": record.scan, "text": "\n".join(record.text), "scores": own} | entry)
    contents = {"title": f"{outcome.name} on {split.file.name}", "scans": scans, "episodes": episodes}
    # With no `<`, nothing in the data can end its script element.
    embedded = json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c")
    return files("vlnlab.analysis").joinpath("page.html").read_text("utf-8").replace("CONTENTS", embedded)
