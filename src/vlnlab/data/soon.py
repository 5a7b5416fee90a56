"""SOON: find an object from a description of it and its surroundings (Zhu et al., 2021)."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vlnlab.core.files import as_id, each_record, reading
from vlnlab.data.benchmark import Benchmark, as_number, check_steps, walked
from vlnlab.data.records import Outline, Prediction, Record, Row, angle, episode_ids, instructions, viewpoints
from vlnlab.metrics.grounding import points_inside
from vlnlab.metrics.navigation import Scores, scenario_scores
from vlnlab.world.atlas import Atlas
from vlnlab.world.types import Episodes

_FULL_TEXT = 4
_CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")
# The official loader numbers paths `{position in this list}-{running index}`.
_SPLITS = ("train", "val_seen_instrs", "val_unseen_instrs", "val_unseen_house", "test")
_NOWHERE = Outline((math.nan, math.nan), [(math.nan, math.nan)] * 4)


class Soon(Benchmark):
    name = "soon"
    patterns = (
        "SOON/annotations/bert_enc/{split}_enc_pseudo_obj_label.jsonl",
        "SOON/annotations/bert_enc/{split}_enc_pseudo_obj_ade30k_label.jsonl",
        "SOON/{split}.json",
        "SOON/{split}_v2.json",
        "SOON/annotations/iccv21_new_released/{split}.json",
        "SOON/annotations/iccv21_new_released/{split}_v2.json",
        "SOON/annotations/bert_enc/{split}_enc.jsonl",
    )
    source = "https://github.com/ZhuFengdaaa/SOON"
    reroute = 1.0
    default_heading = 1.52
    has_objects = True

    def read(self, path: Path) -> Iterator[Record]:
        split = next((number for number, name in enumerate(_SPLITS) if name in path.name), 0)
        paths = 0
        for number, row in enumerate(each_record(path)):
            with reading(path, f"record {number + 1}"):
                if not isinstance(row["path"][0], list):
                    yield from self.parse(row)
                    continue
                for flat in _one_row_a_path(row):  # the raw flavour
                    for record in self.parse(flat | {"path_id": f"{split}-{paths}"}):
                        record.submit_as = as_id(row.get("instr_id", number))
                        yield record
                    paths += 1

    def parse(self, row: Row) -> Iterator[Record]:
        boxes = {as_id(box["image_id"]): box for box in row.get("bboxes") or []}
        goals = [as_id(goal) for goal in row.get("pos_vps", boxes)]
        detections = {goal: _detection(box["pseudo_label"]) for goal, box in boxes.items() if box.get("pseudo_label")}
        if row.get("obj_pseudo_label"):  # the pretraining flavour labels the path's end
            goals = [as_id(row["path"][-1])]
            detections = {goals[0]: _detection(row["obj_pseudo_label"])}
        texts = instructions(row)
        for name, (text, tokens) in zip(episode_ids(row, "path_id", len(texts)), texts, strict=True):
            yield Record(
                name,
                as_id(row["scan"]),
                viewpoints(row["path"]),
                None,
                [_full(part) for part in text],
                _full(tokens),
                goals=goals,
                outlines={goal: _outline(box["target"]) for goal, box in boxes.items()},
                detections=detections,
            )

    def label(self, records: list[Record], path: Path, boxes: Path | None) -> None:
        """Each row names its own goals."""

    def score(
        self, atlas: Atlas, paths: Tensor, episodes: Episodes, records: list[Record], answers: list[Prediction]
    ) -> Scores:
        outlines = [record.outlines.get(answer.path[-1], _NOWHERE) for record, answer in zip(records, answers)]
        found = points_inside(
            torch.tensor([answer.direction or _NOWHERE.centre for answer in answers], dtype=torch.float64),
            torch.tensor([outline.centre for outline in outlines], dtype=torch.float64),
            torch.tensor([outline.corners for outline in outlines], dtype=torch.float64),
        )
        return scenario_scores(atlas, paths, episodes, found)

    def submission(self, records: list[Record], answers: list[Prediction]) -> list[Row]:
        """One row for each row of the raw file, with a trajectory for each of its starts."""
        grouped = defaultdict(list)
        for record, answer in zip(records, answers, strict=True):
            # With no object to point at, point straight down past every outline.
            heading, elevation = answer.direction or (0.0, -math.pi)
            grouped[record.submit_as or record.id].append(
                {
                    "path": answer.steps(),
                    "obj_heading": heading % math.tau / math.tau,
                    "obj_elevation": (elevation + math.pi) / math.tau,
                }
            )
        return [{"instr_id": as_number(name), "trajectory": parts} for name, parts in grouped.items()]

    def parse_predictions(self, row: Row, by_name: dict[str, list[Record]]) -> Iterator[Prediction]:
        name, parts = as_id(row["instr_id"]), row["trajectory"]
        used: Counter[str] = Counter()
        for part in [parts] if isinstance(parts, dict) else parts:
            path = walked(part["path"])
            # A row's trajectories are told apart by their start, and then by their order.
            options = [record.id for record in by_name.get(name, []) if record.path[0] == path[0]]
            options = options or [record.id for record in by_name.get(name, [])] or [name]
            heading, elevation = (angle(_scalar(part[key])) * math.tau for key in ("obj_heading", "obj_elevation"))
            yield Prediction(options[used[path[0]] % len(options)], path, direction=(heading, elevation - math.pi))
            used[path[0]] += 1

    def check_row(self, row: Row) -> None:
        if not isinstance(row["trajectory"], list):
            raise ValueError("trajectory must be a list with one entry for each start")
        for part in row["trajectory"]:
            check_steps(part["path"])
            if not all(0 <= _scalar(part[key]) <= 1 for key in ("obj_heading", "obj_elevation")):
                raise ValueError("obj_heading and obj_elevation must be fractions of a turn, from 0 to 1")


def _one_row_a_path(row: Row) -> Iterator[Row]:
    described = row["instructions"]
    texts = [parts[_FULL_TEXT] for parts in ([described] if isinstance(described[0], str) else described)]
    scan = row["scan"] if "scan" in row else row["bboxes"][0]["scan"]
    for path in row["path"]:
        yield {"scan": scan, "path": path, "bboxes": row.get("bboxes"), "instructions": texts}


def _full(value: Any) -> Any:
    return value["full"] if isinstance(value, dict) else value


def _scalar(value: Any) -> Any:
    """DUET wraps each angle in a list."""
    return value[0] if isinstance(value, list) else value


def _detection(label: Row) -> int | str:
    return int(label["idx"]) if "idx" in label else as_id(label["obj_id"])


def _outline(target: Row) -> Outline:
    centre, *corners = ((angle(target[k]["heading"]), angle(target[k]["elevation"])) for k in ("center", *_CORNERS))
    return Outline(centre, corners)


def outline_row(outline: Outline) -> Row:
    points = zip(("center", *_CORNERS), (outline.centre, *outline.corners))
    return {name: {"heading": heading, "elevation": elevation} for name, (heading, elevation) in points}
