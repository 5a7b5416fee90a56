"""The contract of a benchmark. The defaults are R2R's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import Tensor

from vlnlab.core.files import as_id, each_record, reading
from vlnlab.core.geometry import COLUMNS, VIEW_STEP
from vlnlab.data.records import Prediction, Record, Row, angle, episode_ids, instructions, viewpoints
from vlnlab.metrics.navigation import Scores, route_scores
from vlnlab.world.atlas import Atlas
from vlnlab.world.dtw import SUCCESS_METRES
from vlnlab.world.types import Episodes


class Benchmark:
    name = "r2r"
    # Where a split may lie under a data root. The first that exists is read.
    patterns: tuple[str, ...] = (
        "R2R/R2R_{split}.json",
        "R2R/annotations/R2R_{split}_enc.json",
        "R2R/annotations/R2R_{split}.json",
        "R2R/enc/R2R_{split}_enc.json",
    )
    source = "https://github.com/peteanderson80/Matterport3DSimulator, tasks/R2R/data/download.sh"
    margin = SUCCESS_METRES
    reroute = 0.0
    default_heading = 0.0
    has_objects = False
    json_lines = False  # of submissions
    id_field = "instr_id"

    def read(self, path: Path) -> Iterator[Record]:
        for number, row in enumerate(each_record(path), 1):
            with reading(path, f"record {number}"):
                yield from self.parse(row)

    def parse(self, row: Row) -> Iterator[Record]:
        """The episodes of one row of an annotation file."""
        texts = instructions(row)
        # HAMT's pretraining files give the view faced in place of a heading.
        heading = row["path_viewindex"][0] % COLUMNS * VIEW_STEP if "path_viewindex" in row else row["heading"]
        for name, (text, tokens) in zip(episode_ids(row, "path_id", len(texts)), texts, strict=True):
            yield Record(name, as_id(row["scan"]), viewpoints(row["path"]), angle(heading), text, tokens)

    def label(self, records: list[Record], path: Path, boxes: Path | None) -> None:
        """Fills in the goals. A test split is one whose paths are all a start alone."""
        if any(len(record.path) > 1 for record in records):
            for record in records:
                record.goals = record.path[-1:]

    def version(self, episodes: int) -> str | None:
        """Which release of the benchmark has a split of this size, where it has several."""
        return None

    def score(
        self, atlas: Atlas, paths: Tensor, episodes: Episodes, records: list[Record], answers: list[Prediction]
    ) -> Scores:
        return route_scores(atlas, paths, episodes)

    def submission(self, records: list[Record], answers: list[Prediction]) -> list[Row]:
        return [self.submission_row(record, answer) for record, answer in zip(records, answers, strict=True)]

    def submission_row(self, record: Record, answer: Prediction) -> Row:
        return {"instr_id": record.id, "trajectory": answer.steps()}

    def parse_predictions(self, row: Row, by_name: dict[str, list[Record]]) -> Iterator[Prediction]:
        """The predictions in one row, of our files or another agent's. `by_name` has both kinds of id."""
        name = as_id(row[self.id_field if self.id_field in row else "instr_id"])
        steps = row["path"] if "path" in row and "trajectory" not in row else row["trajectory"]
        yield Prediction(by_name[name][0].id if name in by_name else name, walked(steps))

    def check_row(self, row: Row) -> None:
        """Raises ValueError or KeyError if the leaderboard would reject this row's form."""
        if not isinstance(row["instr_id"], str):
            raise ValueError("instr_id must be a string")
        check_steps(row["trajectory"])


def _is_pose(step: Any) -> bool:
    return isinstance(step, list) and len(step) == 3 and all(isinstance(x, int | float) for x in step[1:])


def walked(steps: list[Any]) -> list[str]:
    """Each step is [viewpoint, heading, elevation], a list of viewpoints, or a viewpoint."""
    if not isinstance(steps, list):
        raise ValueError("the trajectory must be a list")
    groups = (step[:1] if _is_pose(step) else step if isinstance(step, list) else [step] for step in steps)
    return viewpoints(name for group in groups for name in group)


def check_steps(steps: list[Any]) -> None:
    if not all(_is_pose(step) and isinstance(step[0], str) for step in steps):
        raise ValueError("every step must be [viewpoint, heading, elevation]")


def as_number(name: str) -> int | str:
    """Leaderboards want numeric ids as numbers."""
    return int(name) if name.isdecimal() else name
