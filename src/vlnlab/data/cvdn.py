"""CVDN's task of navigating from a dialogue's history (Thomason et al., 2019)."""

from collections.abc import Iterator
from pathlib import Path

from torch import Tensor

from vlnlab.core.files import as_id
from vlnlab.data.benchmark import Benchmark, as_number, check_steps
from vlnlab.data.records import Prediction, Record, Row, angle, viewpoints
from vlnlab.metrics.navigation import Scores, dialog_scores
from vlnlab.world.atlas import Atlas
from vlnlab.world.types import Episodes


class CVDN(Benchmark):
    name = "cvdn"
    patterns = (
        "CVDN/{split}.json",
        "CVDN/{split}_cleaned.json",
        "CVDN/annotations/{split}_enc.json",
        "CVDN/annotations/ndh/{split}_enc.json",
        "CVDN/enc/{split}_enc.json",
    )
    source = "https://github.com/mmurray/cvdn, tasks/NDH/data/download.sh"
    margin = 0.0
    reroute = 0.5
    id_field = "inst_idx"

    def parse(self, row: Row) -> Iterator[Record]:
        if "inst_idx" in row:
            name, start, heading = row["inst_idx"], row["start_pano"]["pano"], row["start_pano"]["heading"]
            onward = row.get("player_path", [])
        else:  # HAMT's flavour
            name, start, heading = row["instr_id"], row["start_pano"], row["start_heading"]
            onward = row.get("nav_steps", [])[row.get("nav_idx", 0) :]
        # The turns and then the target, each ending in a separator, is what HAMT's token ids spell.
        turns = [turn["message"] for turn in row.get("dialog_history", [])]
        yield Record(
            as_id(name),
            as_id(row["scan"]),
            viewpoints([start, *onward]),
            angle(heading),
            [*turns, row["target"]] if "target" in row else [],
            row.get("instr_encoding"),
            goals=[as_id(goal) for goal in row.get("end_panos", [])],
        )

    def label(self, records: list[Record], path: Path, boxes: Path | None) -> None:
        """Each row names its own goals."""

    def score(
        self, atlas: Atlas, paths: Tensor, episodes: Episodes, records: list[Record], answers: list[Prediction]
    ) -> Scores:
        return dialog_scores(atlas, paths, episodes)

    def submission_row(self, record: Record, answer: Prediction) -> Row:
        # The official evaluator reads the first key; HAMT's tools read the second.
        number = as_number(record.id)
        return {"inst_idx": number, "instr_id": number, "trajectory": answer.steps()}

    def check_row(self, row: Row) -> None:
        if not isinstance(row["inst_idx"], int):
            raise ValueError("inst_idx must be an integer")
        check_steps(row["trajectory"])
