"""REVERIE: find a remote object (Qi et al., 2020)."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.core.files import as_id
from vlnlab.data.benchmark import Benchmark, as_number
from vlnlab.data.boxes import boxes_in, read_visibility
from vlnlab.data.records import Prediction, Record, Row, angle, episode_ids, instructions, viewpoints
from vlnlab.metrics.navigation import Scores, remote_object_scores
from vlnlab.world.atlas import Atlas
from vlnlab.world.types import Episodes

_NO_OBJECT = -1
# The files carry no version, but each release's splits have their own numbers of instructions.
_VERSIONS = {10466: "1", 1423: "1", 3521: "1", 6292: "1", 10290: "2", 1384: "2", 3433: "2", 6144: "2"}


class Reverie(Benchmark):
    name = "reverie"
    patterns = (
        "REVERIE/REVERIE_{split}.json",
        "REVERIE/annotations/REVERIE_{split}_enc.json",
        "REVERIE/annotations/REVERIE_{split}.json",
    )
    source = "`vlnlab data fetch reverie`, or https://github.com/YuankaiQi/REVERIE"
    margin = 0.0
    reroute = 1.0
    has_objects = True

    def parse(self, row: Row) -> Iterator[Record]:
        texts = instructions(row)
        for name, (text, tokens) in zip(episode_ids(row, "id", len(texts)), texts, strict=True):
            # Pretraining files name the target only inside the episode's id.
            target = row.get("objId", row.get("objid"))
            target = name.split("_")[1] if target is None and "pos_vps" in row else target
            yield Record(
                name,
                as_id(row["scan"]),
                viewpoints(row["path"]),
                angle(row["heading"]) if "heading" in row else None,
                text,
                tokens,
                goals=[as_id(goal) for goal in row.get("pos_vps", [])],
                object_id=None if target is None else as_id(target),
            )

    def label(self, records: list[Record], path: Path, boxes: Path | None) -> None:
        """The goals are all the viewpoints from which the target is visible."""
        waiting = [record for record in records if record.object_id is not None and not record.goals]
        if not waiting:
            return
        boxes = boxes or boxes_in(path.parent)
        seen_from = defaultdict(list)
        for key, objects in read_visibility(boxes).items():
            scan, _, viewpoint = key.rpartition("_")
            for object_id in objects:
                seen_from[scan, object_id].append(viewpoint)
        for record in waiting:
            record.goals = seen_from[record.scan, record.object_id or ""]
            if not record.goals:
                raise InputError(
                    f"{path}: the target of episode '{record.id}' is visible nowhere in {boxes}. "
                    "Give the boxes of the same REVERIE version."
                )

    def version(self, episodes: int) -> str | None:
        return _VERSIONS.get(episodes, "unknown")

    def score(
        self, atlas: Atlas, paths: Tensor, episodes: Episodes, records: list[Record], answers: list[Prediction]
    ) -> Scores:
        found = torch.tensor([answer.object_id == record.object_id for record, answer in zip(records, answers)])
        return remote_object_scores(atlas, paths, episodes, found)

    def submission_row(self, record: Record, answer: Prediction) -> Row:
        named = _NO_OBJECT if answer.object_id is None else as_number(answer.object_id)
        return super().submission_row(record, answer) | {"predObjId": named}

    def parse_predictions(self, row: Row, by_name: dict[str, list[Record]]) -> Iterator[Prediction]:
        [answer] = super().parse_predictions(row, by_name)
        named = row.get("predObjId", row.get("pred_objid"))  # DUET writes the second
        answer.object_id = None if named in (None, _NO_OBJECT) else as_id(named)
        yield answer

    def check_row(self, row: Row) -> None:
        super().check_row(row)
        if not isinstance(row["predObjId"], int):
            raise ValueError("predObjId must be an integer")
