"""MatterSim's geometry and the evaluators' scores."""

import gzip
import json

import pytest
import torch

from vlnlab.core.geometry import start_view, view_angles, wrap
from vlnlab.data.records import Prediction, viewpoints
from vlnlab.data.registry import benchmark
from vlnlab.data.split import load_split
from vlnlab.data.submission import episode_scores
from vlnlab.world.atlas import Atlas


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def test_candidates(golden, data):
    scans = read(golden / "candidates.json.gz")["scans"]
    atlas = Atlas.load(data / "connectivity", scans)
    rows = [
        (atlas.nodes[scan][here], atlas.nodes[scan][candidate[0]], *candidate[1:6])
        for scan, places in scans.items()
        for here, candidates in places.items()
        for candidate in candidates
    ]
    expected = torch.tensor(rows, dtype=torch.float64)
    here, there, view = expected[:, :3].long().unbind(1)
    linked, column = atlas.edge(here, there)
    assert len(atlas.keys) == 10567
    assert linked.all() and len(rows) == (atlas.neighbours >= 0).sum() == 42936
    assert torch.equal(atlas.neighbour_views[here, column], view)
    angles = atlas.neighbour_angles[here, column].double()
    assert wrap(angles - expected[:, 5:7]).abs().max() < 1e-6
    assert wrap(angles - view_angles(view.double()) - expected[:, 3:5]).abs().max() < 1e-6


def test_start_views(golden):
    expected = read(golden / "start_views.json.gz")
    cases = expected["cases"] + expected["boundary_cases"]
    assert len(cases) == 2219
    assert start_view(torch.tensor([case[2] for case in cases], dtype=torch.float64)).tolist() == [
        case[3] for case in cases
    ]


@pytest.mark.parametrize(
    ("dataset", "annotations", "total", "names"),
    [
        ("r2r", "R2R/R2R_val_unseen.json", 7830, {"NE": "ne", "nDTW": "ndtw", "sDTW": "sdtw", "CLS": "cls"}),
        ("reverie", "REVERIE/REVERIE_val_unseen.json", 13280, {"RGS": "rgs", "RGSPL_official": "rgspl"}),
    ],
)
def test_scores_of_every_case(golden, data, dataset, annotations, total, names):
    names |= {"TL": "tl", "SR": "sr", "OSR": "osr", "SPL": "spl_path", "SPL_official": "spl"}
    expected = read(golden / f"metrics_{dataset}.json.gz")
    split = load_split(benchmark(dataset), data / annotations, data / "connectivity")
    row_of = {record.id: row for row, record in enumerate(split.records)}
    checked = 0
    for index in range(max(len(episode["cases"]) for episode in expected["episodes"])):
        cases = {
            e["instr_id"]: dict(zip(expected["fields"], e["cases"][index]))
            for e in expected["episodes"]
            if index < len(e["cases"])
        }
        answers = {
            row_of[name]: Prediction(name, viewpoints(c["trajectory"]), object_id=c.get("pred_obj_id"))
            for name, c in cases.items()
        }
        scores = episode_scores(split, answers)
        for theirs, ours in names.items():
            assert scores[ours].tolist() == pytest.approx([case[theirs] for case in cases.values()], abs=1e-6), theirs
        checked += len(cases)
    assert checked == total


@pytest.mark.parametrize(
    ("file", "dataset", "annotations", "logged", "tolerance"),
    [
        (
            "r2r_val_unseen_100_nested.json",
            "r2r",
            "R2R/R2R_val_unseen.json",
            {
                "episodes": 100,
                "tl": 18.35,
                "ne": 7.46,
                "sr": 21,
                "osr": 46,
                "spl": 13.78,
                "ndtw": 32.82,
                "sdtw": 14.81,
                "cls": 32.82,
            },
            0.005,
        ),
        (
            "r2r_val_unseen_shortest.json",
            "r2r",
            "R2R/enc/R2R_val_unseen_enc.json",
            {"sr": 100, "tl": 9.48, "ndtw": 99.86},
            0.005,
        ),
        ("cvdn_val_unseen.json", "cvdn", "CVDN/val_unseen.json", {"gp": 0.39648, "tl": 8.93063}, 1e-5),
        ("cvdn_val_unseen.json", "cvdn", "CVDN/enc/val_unseen_enc.json", {"gp": 0.39648, "tl": 8.93063}, 1e-5),
    ],
)
def test_other_agents_logged_scores(data, cli, file, dataset, annotations, logged, tolerance):
    where = ["--dataset", dataset, "--annotations", data / annotations, "--connectivity", data / "connectivity"]
    scores = json.loads(cli("score", data / "predictions" / file, *where, "--partial", "--json").out)
    assert {name: scores[name] for name in logged} == pytest.approx(logged, abs=tolerance)
