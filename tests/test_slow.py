"""Checks that take minutes: `make test-slow`."""

import json
import os

import pytest
import tiny
import torch
from formats import read

from vlnlab.bench.stores import random_tokens, random_views
from vlnlab.core.files import write_json
from vlnlab.experiment.locate import Locator
from vlnlab.settings.load import load_recipe
from vlnlab.world.atlas import Atlas

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def every_core():
    torch.set_num_threads(os.cpu_count())


def test_the_demo_learns_and_needs_both_words_and_views(cli, tmp_path):
    success = json.loads(cli("run", "demo", f"out={tmp_path}", "--json").out)["val_unseen"]["sr"]
    assert success >= 60
    root = Locator(load_recipe("demo").data).root
    where = ["--annotations", root / "R2R/R2R_val_unseen.json", "--connectivity", root / "connectivity"]
    for control in ("shuffle_text", "shuffle_views"):
        cli(
            "predict",
            tmp_path / "checkpoints/best.ckpt",
            *where,
            "--views",
            root / "stores/views",
            "--control",
            control,
            "--out",
            tmp_path / "p.json",
        )
        assert (
            json.loads(cli("score", tmp_path / "p.json", "--dataset", "r2r", *where, "--json").out)["sr"] <= success / 2
        )


@pytest.mark.parametrize(("name", "width"), [("hamt-r2r", 768), ("sig-hamt-r2r", 512)])
def test_a_papers_recipe_steps_at_full_size(cli, data, tmp_path, name, width):
    rows = read(data / "R2R/R2R_val_unseen.json")
    write_json(tmp_path / "few.json", [row for row in rows if row["scan"] == rows[0]["scan"]][:4])
    keys = Atlas.load(data / "connectivity", [rows[0]["scan"]]).keys
    stores = [
        f"data.views.path={random_views(tmp_path / 'views', keys, width).path}",
        f"data.tokens.path={random_tokens(tmp_path / 'tokens', keys).path}",
    ]
    files = [
        f"{key}={tmp_path / 'few.json'}"
        for key in ("data.files.train", "data.files.val_unseen", "data.train.augmented.file")
    ]
    tasks = load_recipe(name).pretrain.tasks
    steps = tiny.few_steps(pretrain=sum(tasks.values()))
    cli(
        "run",
        name,
        f"data.root={data}",
        *stores,
        *files,
        *steps,
        "data.evaluate=[]",
        "pretrain.validation_batches=0",
        f"out={tmp_path / 'run'}",
    )
    logged = {key for line in (tmp_path / "run/log.jsonl").read_text().splitlines() for key in json.loads(line)}
    assert {f"{task}/loss" for task in [*tasks, "imitation", "a2c"]} <= logged
