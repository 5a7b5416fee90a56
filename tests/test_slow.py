"""Checks that take minutes: `make test-slow`."""

import json
import os

import pytest
import tiny
import torch
from formats import read

from vlnlab.bench.stores import random_tokens, random_views
from vlnlab.core.files import read_records, write_json
from vlnlab.data.boxes import read_visibility
from vlnlab.experiment.locate import Locator
from vlnlab.settings.load import load_recipe
from vlnlab.world.atlas import Atlas

pytestmark = pytest.mark.slow


@pytest.fixture
def every_core():
    torch.set_num_threads(os.cpu_count())
    yield
    torch.set_num_threads(1)


def test_the_demo_learns_and_needs_both_words_and_views(cli, tmp_path, every_core):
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


# A labelled file to train on, and a file to submit.
REAL_FILES = {
    "r2r": ("R2R/enc/R2R_val_unseen_enc.json", "R2R/R2R_test.json"),
    "r4r": ("R4R/R4R_val_seen.json", "R4R/R4R_val_seen.json"),
    "rxr": ("RxR/rxr_sample_guide.jsonl", "RxR/rxr_sample_guide.jsonl"),
    "cvdn": ("CVDN/enc/val_train_seen_enc.json", "CVDN/test_cleaned.json"),
    "reverie": ("REVERIE/v2/REVERIE_val_unseen.json", "REVERIE/REVERIE_test.json"),
    "soon": ("SOON/duet/val_train_enc_pseudo_obj_label.jsonl", "SOON/test_v2.json"),
}


@pytest.fixture(scope="module")
def real_stores(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    keys = Atlas.load(data / "connectivity", (data / "connectivity/scans.txt").read_text().split()).keys
    random_views(folder / "views", keys, width=8, classes=4)
    tiny.store_objects(folder / "objects", read_visibility(data / "REVERIE/BBoxes.json"))
    return [f"data.{kind}.path={folder / kind}" for kind in ("views", "objects")] + ["data.objects.width=null"]


@pytest.mark.parametrize("backbone", tiny.BACKBONES)
@pytest.mark.parametrize("dataset", REAL_FILES)
def test_each_backbone_on_real_records_with_the_real_tokenizer(cli, data, real_stores, tmp_path, backbone, dataset):
    name, (labelled, test) = f"{backbone}-{dataset}", (tmp_path / "labelled.json", tmp_path / "test.json")
    for file, source in zip((labelled, test), REAL_FILES[dataset]):
        write_json(file, read_records(data / source)[:12])
    recipe = load_recipe(name)
    others = [f"data.train.{source}={{weight: 0, pretrain: false}}" for source in recipe.data.train if source != "main"]
    files = [
        f"data.files={{train: {labelled}, few: {labelled}, test: {test}}}",
        "data.select=few",
        "data.evaluate=[test]",
    ]
    sizes = [size for size in tiny.SIZES if "tokenizer" not in size] + tiny.few_steps(
        sum(recipe.pretrain.tasks.values())
    )
    cli(
        "run",
        name,
        f"data.root={data}",
        "data.boxes=REVERIE/BBoxes.json",
        "data.train.main.pretrain=true",
        *real_stores,
        *others,
        *files,
        *sizes,
        f"out={tmp_path}",
    )
    where = ["--dataset", dataset, "--annotations", test, "--connectivity", data / "connectivity"]
    assert "a valid" in cli("submission", "check", tmp_path / "predictions/test.json", *where).out
