"""Intervals and tables."""

import csv
import json

import numpy as np
import pytest
from scipy.special import expit

from vlnlab.analysis.formats import as_csv, latex, markdown
from vlnlab.analysis.report import Entry, report
from vlnlab.analysis.runs import Run
from vlnlab.analysis.statistics import difference
from vlnlab.core.files import read_records, write_json


def simulated(random, seeds, rerun_spread, gain=0.0, paths=150):
    """Successes [2, seeds, 3 * paths]. Paths differ, each agent has its own good ones, and so has each seed."""
    skill = random.normal(0, 1.5, paths) + random.normal(0, 0.7, (2, 1, paths)) + random.normal(0, 1, (2, seeds, paths))
    skill += random.normal(0, rerun_spread, (2, seeds, 1)) + np.array([gain, 0])[:, None, None]
    return 100.0 * (random.random((2, seeds, 3 * paths)) < expit(skill.repeat(3, 2))), np.arange(paths).repeat(3)


@pytest.mark.parametrize(("seeds", "rerun_spread"), [(1, 0), (3, 0), (3, 0.3), (5, 0.15)])
def test_the_interval_of_equal_agents_covers_zero_19_times_in_20(seeds, rerun_spread):
    random = np.random.default_rng(0)
    trials = (simulated(random, seeds, rerun_spread) for _ in range(400))
    assert 0.92 <= np.mean([difference(*scores, paths).is_noise for scores, paths in trials]) <= 0.99


def test_a_real_gain_is_found_and_copies_of_an_instruction_add_no_evidence():
    scores, paths = simulated(np.random.default_rng(0), 3, 0.05, gain=1.0)
    once = difference(*scores, paths)
    assert 0 < once.low < once.mean < once.high
    assert difference(*scores.repeat(4, 2), paths.repeat(4)).low == pytest.approx(once.low)


def test_labels_stay_text(smoke_run):
    outcome = Run(smoke_run).outcome()
    labels = ["=HYPERLINK(1),\n2", r"50% a_b & \input{x} $ #", "a | <b> *c* [d](e)"]
    table = report([Entry(label, [outcome]) for label in labels], "t")
    assert [row[0] for row in csv.reader(as_csv(table).splitlines(True))][1] == "'=HYPERLINK(1),\n2"
    assert r"50\% a\_b \& \textbackslash{}input\{x\} \$ \# & 1 &" in latex(table)
    assert r"| a \| \<b\> \*c\* [d\](e) " in markdown(table) and "noise" in markdown(table)


@pytest.fixture
def agents(cli, houses, tmp_path):
    """Predictions of an agent that never moves and of the expert, and the options that name their split."""

    def make(dataset, file):
        where = ["--dataset", dataset, "--annotations", houses / file, "--connectivity", houses / "connectivity"]
        for kind in ("stop", "expert"):
            cli("baseline", kind, *where, "--out", tmp_path / f"{kind}.json")
        return [tmp_path / "stop.json", tmp_path / "expert.json", *where]

    return make


@pytest.mark.parametrize(("by", "groups"), [("scan", 3), ("language", 3), ("length", None)])
def test_compare_breaks_down_what_score_sums(cli, agents, by, groups):
    stop, expert, *where = agents("rxr", "RxR/rxr_train_guide.jsonl.gz")
    rows = json.loads(cli("compare", stop, expert, *where, "--by", by, "--json").out)
    errors = [row for row in rows if (row["label"], row["score"]) == ("stop", "ne")]
    overall = np.average([row["mean"] for row in errors], weights=[row["episodes"] for row in errors])
    assert overall == pytest.approx(json.loads(cli("score", stop, *where, "--json").out)["ne"])
    assert len(errors) == (groups or len({len(row["path"]) for row in read_records(where[3])}))
    assert {row["difference"] for row in rows if (row["label"], row["score"]) == ("expert", "sr")} == {100}


def test_compare_pairs_by_id_and_needs_every_episode(cli, agents):
    _, expert, *where = agents("r2r", "R2R/R2R_val_unseen.json")
    write_json(other := expert.with_name("reversed.json"), read_records(expert)[::-1])
    rows = json.loads(cli("compare", expert, other, *where, "--json").out)
    assert {(row["low"], row["high"]) for row in rows if row["against"]} == {(0, 0)}
    write_json(other, read_records(expert)[1:])
    assert "reversed.json: 1 of the 30 episodes" in cli.fails("compare", expert, other, *where)
