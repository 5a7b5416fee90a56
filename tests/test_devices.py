"""Two real gloo processes, under each way of launching them, and loader workers."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from formats import read
from test_run import assert_same, log_of, weights
from torch.utils.data import DataLoader

from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.training.data import _unchanged

RANK = str(Path(__file__).with_name("rank.py"))
slow = pytest.mark.slow


def launch(how, out, *overrides, **environment):
    """Returns the exit codes."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    slurm = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2", "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": "1"}
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    processes = {
        "direct": [([], {})],
        "torchrun": [(torchrun, {})],
        "nodes": [([], {"NODE_RANK": str(rank)}) for rank in range(2)],
        "slurm": [([], slurm | {"SLURM_NODEID": "0", "SLURM_PROCID": n, "SLURM_LOCALID": n}) for n in "01"],
    }[how]
    spread = "trainer.nodes=2" if how == "nodes" else "trainer.devices=2"
    arguments = [
        RANK,
        "smoke",
        f"out={out}",
        spread,
        "trainer.accelerator=cpu",
        "trainer.eval_batch_size=4",
        *overrides,
    ]
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": "1"} | environment
    started = [subprocess.Popen([sys.executable, *before, *arguments], env=shared | own) for before, own in processes]
    return [process.wait(timeout=300) for process in started]


@pytest.mark.parametrize(
    ("how", "backbone"),
    [
        ("direct", "hamt"),
        ("nodes", "duet"),
        *(pytest.param(*case, marks=slow) for case in [("torchrun", "duet"), ("slurm", "hamt")]),
    ],
)
def test_ranks_agree_and_count_each_episode_once(tmp_path, how, backbone):
    algorithm = "dagger" if backbone == "duet" else "a2c"
    assert not any(launch(how, tmp_path, f"backbone={backbone}", f"finetune.algorithm={algorithm}"))
    for stage in ("pretrain", "finetune"):
        first, second = (torch.load(tmp_path / f"{stage}-{rank}.pt") for rank in range(2))
        assert "heads.apig.codebook.scores" in first
        assert_same(first, second)
    # The final scores are one process's.
    step, final = Checkpoint.load(tmp_path / "checkpoints/best.ckpt").step, read(tmp_path / "metrics.json")["val_seen"]
    [row] = [
        row for row in log_of(tmp_path) if (row["stage"], row["step"], row["split"]) == ("finetune", step, "val_seen")
    ]
    assert {name: row[name] for name in final} == pytest.approx(final)


@slow
@pytest.mark.parametrize(
    ("how", "signal", "saved"), [("direct", "SIGKILL", 6), ("nodes", "SIGKILL", 6), ("nodes", "SIGTERM", 8)]
)
def test_when_a_rank_dies_the_job_ends_and_resumes(tmp_path, how, signal, saved):
    assert not any(launch(how, tmp_path / "whole"))
    assert all(launch(how, tmp_path / "broken", SIGNAL=signal))
    assert Checkpoint.load(tmp_path / "broken/checkpoints/last.ckpt").step == saved
    assert not any(launch(how, tmp_path / "broken"))
    assert_same(weights(tmp_path / "broken"), weights(tmp_path / "whole"))


def tensors_of(batch):
    found = []
    for part in batch if isinstance(batch, tuple) else [batch]:
        part.each(lambda tensor: found.append(tensor) or tensor)
    return found


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_make_the_same_batches(houses, method):
    stages = [tiny.stage(houses, "sig-hamt-r2r", stage).data.batches() for stage in ("pretrain", "finetune")]
    steps = [(0, step) for step in range(17)] + [(1, step) for step in range(4)]
    loader = DataLoader(
        Both(stages), None, sampler=steps, num_workers=2, collate_fn=_unchanged, multiprocessing_context=method
    )
    for (stage, step), batch in zip(steps, loader, strict=True):
        assert_same(tensors_of(batch), tensors_of(stages[stage][step]))


class Both:
    def __init__(self, stages):
        self.stages = stages

    def __getitem__(self, place):
        return self.stages[place[0]][place[1]]
