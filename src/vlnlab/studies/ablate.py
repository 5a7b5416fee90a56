"""Carries out the runs of ablation tables."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from vlnlab.experiment.jobs import Job, staged_job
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
    from vlnlab.training.run import run  # a table that is already finished need not wait for Lightning

    job.folder.path.mkdir(parents=True, exist_ok=True)
    with FileLock(job.folder.path / ".wanted"):
        if job.status != "finished":
            run(job.recipe)


def ablate(arms: Sequence[Arm], out: Path, shard: tuple[int, int] = (0, 1)) -> None:
    jobs = jobs_of(arms, out, shard)
    for number, (label, job) in enumerate(jobs, 1):
        log.info("run %d of %d, %s: %s, in %s", number, len(jobs), job.status, label, job.folder.path)
        carry_out(job)
