"""Prediction files as other agents and other editors write them."""

import gzip
import json

import pytest
from formats import read

from vlnlab.core.files import write_json


class Scorer:
    def __init__(self, cli, houses, folder, dataset="r2r", annotations="R2R/R2R_val_unseen.json"):
        self.cli, self.file, self.annotations = cli, folder / "pred.json", houses / annotations
        self.where = [
            "--dataset",
            dataset,
            "--annotations",
            self.annotations,
            "--connectivity",
            houses / "connectivity",
        ]
        cli("baseline", "expert", *self.where, "--out", self.file)
        self.rows = read(self.file)

    def __call__(self, rows, *options):
        write_json(self.file, rows)
        return json.loads(self.cli("score", self.file, *self.where, "--json", *options).out)

    def refusal(self, rows, *verb):
        write_json(self.file, rows)
        message = self.cli.fails(*(verb or ["score"]), self.file, *self.where)
        assert str(self.file) in message
        return message


@pytest.fixture
def score(cli, houses, tmp_path):
    return Scorer(cli, houses, tmp_path)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda steps: [step[0] for step in steps],
        lambda steps: [[steps[0][0]], [step[0] for step in steps[1:4]], *([step[0]] for step in steps[4:])],
        lambda steps: [[name, turn, 0] for name, _, _ in steps for turn in (0, 0.5)],
    ],
)
def test_every_form_of_step(score, rewrite):
    clean = score(score.rows)
    assert (clean["sr"], clean["ndtw"], clean["episodes"]) == (100, 100, 30)
    assert score([row | {"trajectory": rewrite(row["trajectory"])} for row in score.rows]) == clean


@pytest.mark.parametrize(("encoding", "suffix"), [("utf-8-sig", "jsonl"), ("utf-16", "json"), ("utf-8", "jsonl.gz")])
def test_every_way_of_saving(score, cli, tmp_path, encoding, suffix):
    raw = "\r\n\r\n".join(json.dumps(row | {"note": "é"}, ensure_ascii=False) for row in score.rows).encode(encoding)
    (tmp_path / f"saved.{suffix}").write_bytes(gzip.compress(raw) if suffix.endswith("gz") else raw)
    assert json.loads(cli("score", tmp_path / f"saved.{suffix}", *score.where, "--json").out) == score(score.rows)


def test_the_last_of_a_repeated_id_counts_once(score, cli):
    stayed = score.rows[0] | {"trajectory": score.rows[0]["trajectory"][:1]}
    scores = score([*score.rows, stayed, score.rows[1]])
    assert (scores["episodes"], scores["sr"]) == (30, pytest.approx(100 * 29 / 30))
    assert "2 ids were repeated, and 1 of those disagreed" in cli("score", score.file, *score.where).err


def test_missing_episodes_need_partial(score):
    assert f"'{score.rows[0]['instr_id']}'" in score.refusal(score.rows[1:])
    assert score(score.rows[1:], "--partial")["episodes"] == 29


@pytest.mark.parametrize("verb", [["score"], ["submission", "check"]])
def test_bad_trajectories(score, verb):
    def with_steps(steps):
        return [score.rows[0] | {"trajectory": steps}, *score.rows[1:]]

    steps = score.rows[0]["trajectory"]
    assert "no edge between them" in score.refusal(with_steps(steps[:1] + steps[2:]), *verb)
    assert "must include the start" in score.refusal(with_steps(steps[1:]), *verb)
    assert "viewpoint 'nowhere'" in score.refusal(with_steps([*steps, ["nowhere", 0, 0]]), *verb)
    assert "record 1 is malformed" in score.refusal(with_steps([]), *verb)


def test_a_submission_is_held_to_the_leaderboards_form(cli, houses, tmp_path):
    score = Scorer(cli, houses, tmp_path, "reverie", "REVERIE/REVERIE_val_unseen.json")
    as_duet_writes = [
        {
            "instr_id": row["instr_id"],
            "trajectory": [step[:1] for step in row["trajectory"]],
            "pred_objid": row["instr_id"].split("_")[1],
        }
        for row in score.rows
    ]
    assert (score(score.rows)["rgs"], score(as_duet_writes)["rgs"]) == (0, 100)
    assert "[viewpoint, heading, elevation]" in score.refusal(as_duet_writes, "submission", "check")
    assert "must be an integer" in score.refusal(
        [row | {"predObjId": "3"} for row in score.rows], "submission", "check"
    )


def test_soon_directions_are_fractions_of_a_turn(cli, houses, tmp_path):
    score = Scorer(cli, houses, tmp_path, "soon", "SOON/val_unseen_house.json")
    assert score(score.rows)["rgs"] == 0
    for row, annotated in zip(score.rows, read(score.annotations), strict=True):
        centre = annotated["bboxes"][0]["target"]["center"]
        for part in row["trajectory"]:
            part.update(obj_heading=centre["heading"] / 6.2832, obj_elevation=centre["elevation"] / 6.2832 + 0.5)
    assert score(score.rows)["rgs"] == 100
    parts = [part for row in score.rows for part in row["trajectory"]]
    as_duet_writes = [
        {"instr_id": f"3-{i}_0", "trajectory": p | {"obj_heading": [p["obj_heading"]]}} for i, p in enumerate(parts)
    ]
    assert score(as_duet_writes) == score(score.rows)
