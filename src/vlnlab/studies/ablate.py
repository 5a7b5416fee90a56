"""Carries out the runs of ablation tables."""

import logging
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from vlnlab.core.errors import InputError
from vlnlab.core.files import write_text
from vlnlab.experiment.jobs import Job, staged_job
from vlnlab.settings.load import to_yaml
from vlnlab.settings.table import Arm

log = logging.getLogger(__name__)


def jobs_of(arms: Sequence[Arm], out: Path, shard: tuple[int, int] = (0, 1)) -> list[tuple[str, Job]]:
    """Each distinct run with its label, seed by seed. A shard (i, n) has every nth of them, from the ith."""
    jobs: dict[Path, tuple[str, Job]] = {}
    for recipes in zip(*(arm.recipes for arm in arms)):
        for arm, recipe in zip(arms, recipes):
            job = staged_job(recipe, out)
            jobs.setdefault(job.folder.path, (f"row {arm.number} ({arm.row.label}), seed {recipe.seed}", job))
    return list(jobs.values())[shard[0] :: shard[1]]


def describe(jobs: Sequence[tuple[str, Job]]) -> Iterator[str]:
    for label, job in jobs:
        start = f", from {job.after.folder.path.name} ({job.after.status})" if job.after else ""
        yield f"{job.status:9}{job.folder.path}{start}: {label}"


def carry_out(job: Job) -> None:
    """Skips a finished run and resumes a broken one. If another process is at it, waits for that one."""
    if job.status == "finished":
        return
    if job.after is not None:
        carry_out(job.after)
    job.folder.path.mkdir(parents=True, exist_ok=True)
    with FileLock(job.folder.path / ".wanted"):
        if job.status != "finished":
            _run(job)


def _run(job: Job) -> None:
    trainer = job.recipe.trainer
    if trainer.nodes > 1:
        raise InputError(
            "Each run of a table or a local sweep takes one machine. Use --shard in place of trainer.nodes."
        )
    if trainer.devices == 1:
        from vlnlab.training.run import run  # a table that is already finished need not wait for Lightning

        run(job.recipe)
        return
    # Lightning starts the other ranks by repeating the command, so that command must be this one run.
    write_text(file := job.folder.path / ".job.yaml", to_yaml(job.recipe))
    if subprocess.run([sys.executable, "-m", "vlnlab", "run", str(file)], stdout=2).returncode:
        raise InputError(f"{job.folder.path}: this run failed, for the reason above. The same command resumes it.")


def ablate(arms: Sequence[Arm], out: Path, shard: tuple[int, int] = (0, 1)) -> None:
    jobs = jobs_of(arms, out, shard)
    for number, (label, job) in enumerate(jobs, 1):
        log.info("run %d of %d, %s: %s, in %s", number, len(jobs), job.status, label, job.folder.path)
        carry_out(job)
