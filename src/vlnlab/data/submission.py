"""Writing, reading, checking and scoring prediction files."""

import logging
from collections import defaultdict
from pathlib import Path

from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.core.files import json_values, read_records, reading, write_json, write_records
from vlnlab.data.records import Prediction
from vlnlab.data.split import Split, node_paths
from vlnlab.metrics.navigation import Scores, summarise

log = logging.getLogger(__name__)

# Predictions by the row of their episode in the split.
Answers = dict[int, Prediction]


def write_predictions(path: Path, split: Split, answers: Answers) -> None:
    rows = sorted(answers)
    written = split.benchmark.submission([split.records[row] for row in rows], [answers[row] for row in rows])
    if split.benchmark.json_lines:
        write_records(path, written)
    else:
        write_json(path, written)


def read_predictions(path: Path, split: Split, partial: bool = False) -> Answers:
    by_name = defaultdict(list)
    for record in split.records:
        for name in {record.id, record.submit_as or record.id}:
            by_name[name].append(record)
    row_of = {record.id: row for row, record in enumerate(split.records)}

    answers: Answers = {}
    repeated, disagreeing, unknown = set(), set(), []
    for number, row in enumerate(read_records(path), 1):
        with reading(path, f"record {number}"):
            for answer in split.benchmark.parse_predictions(row, by_name):
                if answer.id not in row_of:
                    unknown.append(answer.id)
                    continue
                if earlier := answers.get(row_of[answer.id]):
                    repeated.add(answer.id)
                    disagreeing |= {answer.id} if earlier != answer else set()
                answers[row_of[answer.id]] = answer

    if not answers:
        raise InputError(
            f"{path}: none of its ids, such as '{unknown[0] if unknown else ''}', is in {split.file}. "
            "Give the annotations of the split that was predicted."
        )
    if unknown:
        log.warning("%s: ignored %d ids that are not in %s, such as '%s'", path, len(unknown), split.file, unknown[0])
    if repeated:
        log.warning(
            "%s: %d ids were repeated, and %d of those disagreed; the last row of each counts",
            *(path, len(repeated), len(disagreeing)),
        )
    missing = [record.id for row, record in enumerate(split.records) if row not in answers]
    if missing and not partial:
        raise InputError(
            f"{path}: {len(missing)} of the {len(split.records)} episodes of {split.file} are missing, such as "
            f"'{missing[0]}'. Predict them all, or give --partial to use those present."
        )
    return answers


def _walked_nodes(split: Split, answers: Answers, source: Path) -> Tensor:
    for row, answer in answers.items():
        if answer.path[0] != (start := split.records[row].path[0]):
            raise InputError(
                f"{source}: episode '{answer.id}' begins at '{answer.path[0]}', not at its start '{start}'. "
                "A trajectory must include the start."
            )
    records = [split.records[row] for row in answers]
    return node_paths(split.atlas, source, records, [answer.path for answer in answers.values()])


def episode_scores(split: Split, answers: Answers, source: Path | None = None) -> Scores:
    """One value for each answer, in their order. `source` is the file that an error should name."""
    split.require_labels("scoring")
    paths = _walked_nodes(split, answers, source or split.file)
    episodes = split.episodes[paths.new_tensor(list(answers))]
    records = [split.records[row] for row in answers]
    return split.benchmark.score(split.atlas, paths, episodes, records, list(answers.values()))


def mean_scores(split: Split, answers: Answers, source: Path | None = None) -> dict[str, float]:
    scores = episode_scores(split, answers, source)
    return summarise({name: values.sum() for name, values in scores.items()}, len(answers))


def score_file(path: Path, split: Split, partial: bool = False) -> dict[str, float]:
    split.require_labels("scoring")
    return mean_scores(split, read_predictions(path, split, partial), path)


def check_submission(path: Path, split: Split) -> int:
    """Raises at the first thing a leaderboard would reject. Returns the number of episodes."""
    values = list(json_values(path))
    if split.benchmark.json_lines == (len(values) == 1 and isinstance(values[0], list)):
        form = "JSON Lines, one object a line" if split.benchmark.json_lines else "one JSON list"
        raise InputError(f"{path}: the {split.benchmark.name} leaderboard reads {form}. Save it in that form.")
    for number, row in enumerate(read_records(path), 1):
        with reading(path, f"record {number}"):
            split.benchmark.check_row(row)
    answers = read_predictions(path, split)
    _walked_nodes(split, answers, path)
    return len(answers)
