"""Every recipe, and each backbone on each benchmark, through the command line."""

import json
import shutil

import pytest
import tiny
from formats import read

from vlnlab.core.files import write_json
from vlnlab.data.registry import BENCHMARKS
from vlnlab.experiment.locate import Locator
from vlnlab.settings.load import load_recipe, recipe_names
from vlnlab.settings.recipe import Source

CELLS = [f"{backbone}-{dataset}" for backbone in tiny.BACKBONES for dataset in BENCHMARKS]


def train(cli, root, out, name, *overrides):
    steps = tiny.few_steps(pretrain=sum(load_recipe(name).pretrain.tasks.values()))
    return cli(
        "run", name, *tiny.on_houses(root), *tiny.SIZES, *steps, "model.text.cached=false", f"out={out}", *overrides
    )


@pytest.mark.parametrize("name", CELLS)
def test_each_backbone_trains_predicts_and_submits(cli, houses, tmp_path, name):
    train(cli, houses, tmp_path, name)
    data = tiny.recipe(houses, name).data
    objects = ["--objects", houses / "stores/objects"] if BENCHMARKS[data.dataset].has_objects else []
    for split in (data.select, "test")[: 1 if data.dataset == "r4r" else 2]:  # R4R has no test split
        where = [
            "--annotations",
            Locator(data).annotations(Source(split=split))[1],
            "--connectivity",
            houses / "connectivity",
        ]
        pred, best = tmp_path / f"{split}.json", tmp_path / "checkpoints/best.ckpt"
        cli("predict", best, *where, "--views", houses / "stores/views", *objects, "--out", pred)
        assert "a valid" in cli("submission", "check", pred, "--dataset", data.dataset, *where).out
        if split == "test":
            assert "has no goal" in cli.fails("score", pred, "--dataset", data.dataset, *where)
        else:
            scores = json.loads(cli("score", pred, "--dataset", data.dataset, *where, "--json").out)
            assert scores == pytest.approx(read(tmp_path / "metrics.json")[split])
            assert ("rgs" in scores) == bool(objects)


@pytest.mark.parametrize("name", sorted(set(recipe_names()) - {*CELLS, "demo", "smoke"}))
def test_every_other_recipe_steps(cli, houses, tmp_path, name):
    train(cli, houses, tmp_path, name)
    logged = {key for line in (tmp_path / "log.jsonl").read_text().splitlines() for key in json.loads(line)}
    assert {f"{task}/loss" for task, share in load_recipe(name).pretrain.tasks.items() if share} <= logged
    assert all(0 <= scores["sr"] <= 100 for scores in read(tmp_path / "metrics.json").values())


@pytest.mark.parametrize("backbone", tiny.BACKBONES)
def test_awkward_object_episodes_train_and_are_counted(cli, own_houses, tmp_path, backbone):
    """One path ends out of sight, one starts at its goal, one target is in no store, and one is past the limit."""
    rows, boxes = (read(own_houses / "REVERIE/REVERIE_train.json")[:4], read(own_houses / "REVERIE/BBoxes.json"))
    rows[0]["path"], rows[1]["path"] = rows[0]["path"][:2], rows[1]["path"][-1:]
    rows[2]["objId"] = 999
    boxes[f"{rows[2]['scan']}_{rows[2]['path'][-1]}"]["999"] = {
        "name": "ghost",
        "visible_pos": [1],
        "bbox2d": [[0, 0, 9, 9]],
    }
    crowded = next(key for key, seen in boxes.items() if key.startswith(rows[3]["scan"]) and len(seen) > 1)
    rows[3]["objId"] = 998
    boxes[crowded]["998"] = boxes[f"{rows[2]['scan']}_{rows[2]['path'][-1]}"]["999"]
    write_json(own_houses / "REVERIE/REVERIE_train.json", rows)
    write_json(own_houses / "REVERIE/BBoxes.json", boxes)
    shutil.rmtree(own_houses / "stores/objects")
    tiny.store_objects(
        own_houses / "stores/objects", {key: [name for name in seen if name != "999"] for key, seen in boxes.items()}
    )

    own = ["data.train.main.pretrain=true", "data.files.val_unseen=REVERIE/REVERIE_train.json", "pretrain.tasks.og=1"]
    limit = ["model.navigation.train_objects=2", "finetune.batch_size=12", "pretrain.batch_size=12"]
    done = train(cli, own_houses, tmp_path / "run", f"{backbone}-reverie", *own, *limit)
    assert "of 12 episodes, 3 have no target" in done.err and "3 have it only beyond the object limit" in done.err
    assert "6 annotated paths end out of sight" in done.err
    assert read(tmp_path / "run/metrics.json")["val_unseen"]["episodes"] == 12


def test_the_language_filter_and_the_step_limit_count_what_they_cut(cli, houses, tmp_path):
    done = train(
        cli, houses, tmp_path, "hamt-rxr", "data.languages=[en]", "pretrain.steps=0", "model.navigation.max_steps=2"
    )
    assert "kept 7 of 10 instructions" in done.err and "18 annotated paths are taught only up to" in done.err
    assert read(tmp_path / "metrics.json")["val_unseen"]["episodes"] == 7
