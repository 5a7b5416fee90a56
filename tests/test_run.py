"""Run folders, resuming and logging."""

import json
import subprocess
import sys

import pytest
import torch
from filelock import FileLock
from formats import read

from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.settings.load import load_recipe
from vlnlab.training.data import FinetuneData
from vlnlab.training.finetune import FinetuneModule
from vlnlab.training.stage import StageModule


def weights(run, name="last"):
    return Checkpoint.load(run / "checkpoints" / f"{name}.ckpt").state_dict


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


def log_of(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def test_the_run_folder(smoke_run):
    files = {str(path.relative_to(smoke_run)) for path in smoke_run.rglob("[!.]*.*")}
    assert files == {
        *("config.yaml", "metrics.json", "run.json", "log.jsonl"),
        *(f"checkpoints/{name}.ckpt" for name in ("best", "last", "pretrained")),
        *(
            f"{kind}/{split}.json"
            for kind in ("predictions", "decisions")
            for split in ("val_seen", "val_unseen", "test")
        ),
    }
    assert list(read(smoke_run / "metrics.json")) == ["val_seen", "val_unseen"]
    assert load_recipe(str(smoke_run / "config.yaml")) == Checkpoint.load(smoke_run / "checkpoints/best.ckpt").recipe


@pytest.mark.parametrize(("stage", "name"), [("pretrain", "pretrained"), ("finetune", "best")])
def test_navigation_picks_the_checkpoint(smoke_run, stage, name):
    validations = [row for row in log_of(smoke_run) if row["stage"] == stage and row["split"] == "val_seen"]
    assert len(validations) == 2
    best = max(validations, key=lambda row: (row["sr"], row["step"]))
    assert Checkpoint.load(smoke_run / f"checkpoints/{name}.ckpt").step == best["step"]


def test_the_callback_moves_only_dynamic_codebooks(smoke_run):
    state = weights(smoke_run, "pretrained")
    # Frequencies sum to 1; the difficulty term can only add to that.
    assert state["heads.mtm.codebook.scores"].sum() > 1.2 and state["heads.mpm.codebook.scores"].sum() <= 1.001
    logged = {key for row in log_of(smoke_run) for key in row}
    assert {"mtm/turnover", "apig/turnover", "mpm/retained_mass"} <= logged and "mpm/turnover" not in logged


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("stage", "step", "resumed"), [("pretrain", 7, 5), ("pretrain", 10, 10), ("finetune", 1, 20), ("finetune", 11, 9)]
)
def test_a_resumed_run_equals_an_unbroken_one(smoke_run, cli, tmp_path, monkeypatch, stage, step, resumed):
    start = StageModule.on_train_batch_start

    def dying(module, *arguments):
        if (module.stage, module.step) == (stage, step):
            raise Killed
        start(module, *arguments)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(StageModule, "on_train_batch_start", dying)
        cli("run", "smoke", f"out={tmp_path}")
    assert f"resumed at step {resumed}\n" in cli("run", "smoke", f"out={tmp_path}").err
    for name in ("last", "best"):
        assert_same(weights(tmp_path, name), weights(smoke_run, name))
    assert [(row["stage"], row["step"]) for row in log_of(tmp_path)] == [
        (row["stage"], row["step"]) for row in log_of(smoke_run)
    ]


def test_stopping_early_then_going_on_with_workers(smoke_run, cli, tmp_path):
    cli("run", "smoke", f"out={tmp_path / 'run'}", "until=stores")
    assert not (tmp_path / "run").exists()
    early = json.loads(cli("run", "smoke", f"out={tmp_path}", "until=pretrain", "trainer.workers=2", "--json").out)
    assert early == read(tmp_path / "metrics.json")
    assert_same(weights(tmp_path, "best"), weights(smoke_run, "pretrained"))
    cli("run", "smoke", f"out={tmp_path}")
    assert_same(weights(tmp_path, "best"), weights(smoke_run, "best"))


def test_recomputing_activations_changes_no_weight(smoke_run, cli, tmp_path):
    cli("run", "smoke", f"out={tmp_path}", "trainer.recompute=true")
    torch.testing.assert_close(weights(tmp_path), weights(smoke_run), atol=1e-5, rtol=0)


def test_accumulated_batches_equal_one_large_batch(cli, tmp_path):
    plain = ["pretrain.steps=0", "finetune.steps=1", "finetune.rollout_weight=0", "finetune.eps=1"]
    for n in (1, 2):
        sizes = [f"finetune.accumulate={n}", f"finetune.batch_size={8 // n}"]
        cli("run", "smoke", f"out={tmp_path / str(n)}", *plain, *sizes, "model.dropout=0", "model.feature_dropout=0")
    torch.testing.assert_close(weights(tmp_path / "1"), weights(tmp_path / "2"), atol=1e-7, rtol=0)


def test_changed_settings_overwrite_nothing(smoke_run, cli):
    before = {path: path.read_bytes() for path in smoke_run.rglob("[!.]*.*")}
    assert "seed was 0 and is now 1" in cli.fails("run", "smoke", f"out={smoke_run}", "seed=1")
    assert {path: path.read_bytes() for path in smoke_run.rglob("[!.]*.*")} == before


def test_a_folder_in_use_is_refused(cli, tmp_path):
    with FileLock(tmp_path / ".lock"):
        assert "another process" in cli.fails("run", "smoke", f"out={tmp_path}")


def test_starting_from_a_checkpoint(smoke_run, cli, tmp_path):
    init = [f"init={smoke_run}/checkpoints/pretrained.ckpt", "pretrain.steps=0", f"out={tmp_path}"]
    assert "has shape" in cli.fails("run", "smoke", *init, "model.feedforward=8")
    assert "Set backbone=" in cli.fails("run", "smoke", *init, "backbone=duet")
    assert "lacks" in cli.fails("run", "smoke", *init, "model.fusion_layers=3")
    assert "no place" in cli.fails("run", "smoke", *init, "model.fusion_layers=1")
    cli("run", "smoke", *init)
    assert_same(weights(tmp_path), weights(smoke_run))


def test_a_loss_that_is_not_finite_stops_the_run(cli, tmp_path, monkeypatch):
    taught = FinetuneModule.taught
    monkeypatch.setattr(
        FinetuneModule,
        "taught",
        lambda m, e: {k: v * (torch.nan if m.step == 4 else 1) for k, v in taught(m, e).items()},
    )
    assert "not finite at finetune step 5" in cli.fails("run", "smoke", f"out={tmp_path}", "pretrain.steps=0")
    assert all(value.isfinite().all() for value in weights(tmp_path).values())


def test_held_out_scans_are_not_trained_on(cli, tmp_path, monkeypatch):
    seen, batches = [], FinetuneData.batches
    monkeypatch.setattr(FinetuneData, "batches", lambda data, *place: seen.append(data) or batches(data, *place))
    cli("run", "smoke", f"out={tmp_path}", "pretrain.steps=0", "data.holdout_scans=1", "data.select=holdout")
    bank, selection = seen[0].sources["main"], seen[0].selection
    starts = bank[torch.arange(len(bank))].start, selection.episodes.start
    trained, held = (set(selection.atlas.scan_start[nodes].tolist()) for nodes in starts)
    assert (len(trained), len(held), trained & held) == (2, 1, set())


def in_own_process(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "vlnlab", *map(str, arguments)], capture_output=True, text=True, check=True, timeout=300
    )


def test_offline_wandb_gets_the_figures(tmp_path):
    done = in_own_process("run", "smoke", f"out={tmp_path}", "wandb.mode=offline", "pretrain.steps=0", "--json")
    [record] = tmp_path.glob("wandb/offline-run-*/*.wandb")
    for name in (
        "finetune/train/imitation/loss",
        "steps_per_second",
        "peak_gb",
        "apig/turnover",
        "trajectories",
        "score",
    ):
        assert name.encode() in record.read_bytes()
    assert len(list(tmp_path.glob("wandb/offline-run-*/files/media/images/*.png"))) >= 3
    assert json.loads(done.stdout) == read(tmp_path / "metrics.json")
