"""Runs that real signals and failing disks cut short."""

import errno
import os
import random
import signal
import time
from multiprocessing import get_context

import pytest
import torch
from test_run import assert_same, log_of

from vlnlab.cli.main import main
from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.training.stage import StageModule

STEPS, SAVES = 32, 12  # of the smoke recipe


def in_child(out, prepare, *overrides):
    """A forked run. Returns its exit code."""

    def run():
        os.setpgrp()
        prepare()
        main(["run", "smoke", f"out={out}", *overrides])

    (child := get_context("fork").Process(target=run)).start()
    child.join(120)
    return child.exitcode


def at_step(total, act):
    """`total` counts through both stages."""
    start = StageModule.on_train_batch_start

    def hook(module, *arguments):
        if module.step + 20 * (module.stage == "finetune") == total:
            act()
        start(module, *arguments)

    return lambda: setattr(StageModule, "on_train_batch_start", hook)


def in_save(number, act):
    """Acts when half of that checkpoint is on disk."""
    save, saves = torch.save, iter(range(1000))

    def hook(contents, path):
        save(contents, path)
        if next(saves) == number:
            os.truncate(path, path.stat().st_size // 2)
            act()

    return lambda: setattr(torch, "save", hook)


def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def assert_ends_as_unbroken(cli, out, smoke_run):
    cli("run", "smoke", f"out={out}")
    for name in ("pretrained", "best", "last"):
        ours, theirs = (Checkpoint.load(run / f"checkpoints/{name}.ckpt") for run in (out, smoke_run))
        assert (ours.step, ours.best) == (theirs.step, theirs.best)
        assert_same(ours.state_dict, theirs.state_dict)
    assert_same(ours.optimizer["state"], theirs.optimizer["state"])
    assert [row.get("sr") for row in log_of(out)] == [row.get("sr") for row in log_of(smoke_run)]
    assert not list(out.rglob("*.partial"))


@pytest.mark.parametrize("moment", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 4)) for n in range(30)])
def test_sigkill_at_a_random_moment(cli, smoke_run, tmp_path, moment):
    """Every third strikes during a save; the others up to 20 ms into a random step, or in what follows it."""
    draw = random.Random(moment)

    def soon():
        signal.signal(signal.SIGALRM, kill)
        signal.setitimer(signal.ITIMER_REAL, draw.uniform(1e-4, 0.02))

    prepare = at_step(draw.randrange(STEPS), soon) if moment % 3 else in_save(draw.randrange(SAVES - 2), kill)
    assert in_child(tmp_path, prepare) == -signal.SIGKILL
    assert_ends_as_unbroken(cli, tmp_path, smoke_run)


@pytest.mark.parametrize(
    ("number", "step", "workers"), [(signal.SIGTERM, 6, 2), (signal.SIGINT, 25, 0), (signal.SIGINT, 26, 2)]
)
def test_sigterm_and_ctrl_c_save_first(cli, smoke_run, tmp_path, number, step, workers):
    def signal_the_job():
        os.killpg(0, number)
        time.sleep(0.05)

    assert in_child(tmp_path, at_step(step, signal_the_job), f"trainer.workers={workers}") == 128 + number
    assert Checkpoint.load(tmp_path / "checkpoints/last.ckpt").step == step % 20 + 1
    assert_ends_as_unbroken(cli, tmp_path, smoke_run)


def test_a_failed_save_stops_the_run_and_keeps_the_one_before(cli, smoke_run, tmp_path):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    assert in_child(tmp_path, in_save(3, full)) == 1
    assert Checkpoint.load(tmp_path / "checkpoints/last.ckpt").step == 10
    assert_ends_as_unbroken(cli, tmp_path, smoke_run)
