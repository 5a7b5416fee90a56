"""Each fault stops a command before its first step, and the message names the file and the record."""

import shutil

import numpy as np
import pytest
import tiny
import torch
from formats import read

from vlnlab.core.files import write_json
from vlnlab.store.lmdb import Description, Store, write_store
from vlnlab.world.atlas import Atlas


@pytest.fixture
def refusal(cli, own_houses, tmp_path):
    def run(*overrides, name="sig-hamt-r2r"):
        message = cli.fails(
            "run",
            name,
            *tiny.on_houses(own_houses),
            *tiny.SIZES,
            *tiny.few_steps(),
            f"out={tmp_path / 'run'}",
            *overrides,
        )
        assert not (tmp_path / "run/checkpoints").exists()
        return message.splitlines()[-1]

    return run


def restore(root, kind, change, encoder="generated houses"):
    """Rewrites a store through `change(key, arrays)`, which returns None to leave a key out."""
    path = root / "stores" / kind
    store, scans = Store(path), [file.name.split("_")[0] for file in (root / "connectivity").iterdir()]
    keys = Atlas.load(root / "connectivity", scans).keys
    entries = [
        (key, change(key, {name: store.read(name, [key])[0] for name in store.description.fields})) for key in keys
    ]
    shutil.rmtree(path)
    write_store(path, Description(kind, encoder), (entry for entry in entries if entry[1]))


@pytest.mark.parametrize(
    ("file", "remedy"),
    [
        ("R2R/R2R_train.json", "data check"),
        ("connectivity/unseen0000_connectivity.json", "data fetch"),
        ("stores/tokens", "data.tokens.path"),
    ],
)
def test_a_missing_file(own_houses, refusal, file, remedy):
    (own_houses / file).rename(own_houses / "gone")
    message = refusal()
    assert str(own_houses / file) in message and remedy in message


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (
            lambda row: row["path"].insert(1, "nowhere"),
            ["episode '{id}_0'", "viewpoint 'nowhere'", "Repair the record"],
        ),
        (lambda row: row["path"].pop(1), ["episode '{id}_0'", "no edge", "List every viewpoint"]),
        (lambda row: row.pop("heading"), ["record 3", "no field 'heading'"]),
        (lambda row: row.update(heading="north"), ["record 3", "malformed"]),
        (lambda row: row.update(path=[]), ["record 3", "path is empty"]),
        (lambda row: row.update(path_id=row["path_id"] - 1), ["occurs 2 times"]),
        (lambda row: row.update(instructions=[None]), ["episode '{id}_0'", "no text"]),
    ],
)
def test_a_bad_record(own_houses, refusal, damage, expected):
    file = own_houses / "R2R/R2R_val_unseen.json"
    rows = read(file)
    damage(rows[2])
    write_json(file, rows)
    message = refusal()
    assert str(file) in message and all(part.format(id=rows[2]["path_id"]) in message for part in expected)


@pytest.mark.parametrize("kind", ["views", "tokens"])
def test_a_missing_store_key(own_houses, refusal, kind):
    restore(own_houses, kind, lambda key, arrays: None if key == "train0001_v007" else arrays)
    message = refusal()
    assert f"stores/{kind}" in message and "'train0001_v007'" in message and "Build the store" in message


def test_a_wrong_feature_width(refusal):
    message = refusal("data.views.width=512")
    assert "stores/views" in message and "64 wide" in message and "expects 512" in message


def test_a_task_without_its_data(own_houses, refusal):
    restore(own_houses, "tokens", lambda key, arrays: {name: arrays[name] for name in ("mean", "frequency")})
    assert "semantics.mode=mean" in refusal()
    restore(own_houses, "views", lambda key, arrays: {"features": arrays["features"]})
    assert "pretrain.tasks.mrm=0" in refusal()


def test_settings_that_cannot_work(refusal):
    assert "Did you mean 'mlm'" in refusal("pretrain.tasks.mlmm=1")
    assert "Did you mean 'duet'" in refusal("backbone=duett")
    assert "has no score 'rgs'" in refusal("data.monitor=[rgs]")
    assert "multiple of model.heads" in refusal("model.heads=3")
    assert "has no goal" in refusal("data.select=test")
    assert "visits a node twice" in refusal("model.navigation.revisit=false", name="duet-r4r")


@pytest.fixture
def predict(cli, smoke_run, own_houses, tmp_path):
    def run(checkpoint=smoke_run / "checkpoints/best.ckpt", runner=cli.fails, out=tmp_path / "pred.json"):
        where = ["--annotations", own_houses / "R2R/R2R_test.json", "--connectivity", own_houses / "connectivity"]
        return runner("predict", checkpoint, *where, "--views", own_houses / "stores/views", "--out", out)

    return run


def test_a_checkpoint_refuses_another_encoders_store(own_houses, predict, cli):
    restore(own_houses, "views", lambda key, arrays: arrays, encoder="clip")
    assert "come from 'clip'" in predict()
    restore(own_houses, "views", lambda key, arrays: arrays, encoder="unknown")
    assert "wrote 30 predictions" in predict(runner=cli).err
    restore(own_houses, "views", lambda key, arrays: {"features": np.zeros((36, 5), np.float16)}, encoder="unknown")
    assert "5 wide" in predict()


def test_predictions_do_not_replace_the_annotations(own_houses, predict):
    assert "one of this command's inputs" in predict(out=own_houses / "R2R/R2R_test.json")


def test_a_damaged_checkpoint(smoke_run, predict, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes((smoke_run / "checkpoints/best.ckpt").read_bytes()[:5000])
    assert "cut.ckpt: not readable" in predict(tmp_path / "cut.ckpt")
    torch.save({"weights": tmp_path}, tmp_path / "objects.ckpt")
    assert "objects.ckpt: not readable" in predict(tmp_path / "objects.ckpt")
    torch.save({"weights": torch.zeros(1)}, tmp_path / "foreign.ckpt")
    assert "checkpoint import" in predict(tmp_path / "foreign.ckpt")
