"""wandb sweep files, run here with no account or through wandb."""

import logging
import math
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from vlnlab.analysis.report import Entry, Reader, Report, report
from vlnlab.analysis.runs import Run
from vlnlab.core.errors import InputError, look_up
from vlnlab.core.files import read_mapping, read_yaml, reading
from vlnlab.experiment.jobs import Job, staged_job, whole_job
from vlnlab.metrics.navigation import monitored
from vlnlab.settings.load import load_recipe
from vlnlab.settings.recipe import Recipe
from vlnlab.studies.ablate import carry_out

log = logging.getLogger(__name__)

_OUT = "runs/sweeps"
_DRAWS = {
    "uniform": random.Random.uniform,
    "int_uniform": random.Random.randint,
    "log_uniform_values": lambda generator, low, high: math.exp(generator.uniform(math.log(low), math.log(high))),
}


def load_sweep(file: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """`key=value` fixes a parameter, or adds one."""
    sweep = read_yaml(file)
    for override in (override for override in overrides if "=" not in override):
        raise InputError(f"'{override}' is not a setting. Write key=value, such as recipe=smoke.")
    with reading(file, "the sweep"):
        fixed = {key: {"value": value} for key, _, value in (override.partition("=") for override in overrides)}
        return sweep | {"parameters": {key: dict(given) for key, given in (sweep["parameters"] | fixed).items()}}


def trial_recipe(arguments: Sequence[str]) -> Recipe:
    """From a trial's `key=value` words. `recipe` names the recipe, and `out` the folder for all trials."""
    names = [word.removeprefix("recipe=") for word in arguments if word.startswith("recipe=")]
    if not names:
        raise InputError("A trial needs recipe=NAME among its parameters.")
    return load_recipe(names[-1], [f"out={_OUT}", *(word for word in arguments if not word.startswith("recipe="))])


def run_trial(arguments: Sequence[str]) -> dict[str, dict[str, float]]:
    """What wandb's agent starts. Both stages go in one run, as wandb keeps one record for a trial."""
    from vlnlab.training.run import run

    recipe = trial_recipe(arguments)
    if "WANDB_SWEEP_ID" in os.environ and recipe.wandb.mode == "disabled":
        recipe.wandb.mode = "online"
    return run(whole_job(recipe, Path(recipe.out or "")).recipe)


def trials_of(file: Path, sweep: dict[str, Any], count: int | None) -> list[dict[str, Any]]:
    """A random search always draws the same trials, so it can be resumed or extended."""
    generator, count = random.Random(0), count or sweep.get("run_cap")

    def options(given: dict[str, Any]) -> list[Any]:
        return [given["value"]] if "value" in given else list(given["values"])

    def draw(given: dict[str, Any]) -> Any:
        if "min" not in given:
            return generator.choices(options(given), given.get("probabilities"))[0]
        whole = isinstance(given["min"], int) and isinstance(given["max"], int)
        name = given.get("distribution", "int_uniform" if whole else "uniform")
        ends = (int(given[end]) if name == "int_uniform" else float(given[end]) for end in ("min", "max"))
        return look_up(_DRAWS, name, f"distribution in {file},")(generator, *ends)

    with reading(file, "the sweep"):
        parameters = sweep["parameters"]
        if sweep["method"] == "grid":
            return [dict(zip(parameters, values)) for values in product(*map(options, parameters.values()))][:count]
        if sweep["method"] != "random" or not count:
            raise InputError(f"{file}: without --wandb, the method must be grid, or random with run_cap or --count.")
        return [{key: draw(given) for key, given in parameters.items()} for _ in range(count)]


def sweep_locally(file: Path, overrides: Sequence[str] = (), count: int | None = None) -> Report:
    """The report is on the split that picks checkpoints, with the best settings first."""
    trials = trials_of(file, load_sweep(file, overrides), count)
    jobs: dict[str, dict[Path, Job]] = defaultdict(dict)
    varied = [key for key in trials[0] if key != "seed" and len({str(trial[key]) for trial in trials}) > 1]
    for trial in trials:  # all are checked before the first is run
        recipe = trial_recipe([f"{key}={value}" for key, value in trial.items()])
        job = staged_job(recipe, Path(recipe.out or ""))
        jobs[" ".join(f"{key}={trial[key]}" for key in varied) or file.stem][job.folder.path] = job
    read, entries, scores = Reader(), [], {}
    for label, seeds in jobs.items():
        for path, job in seeds.items():
            log.info("%s, seed %d: %s, in %s", label, job.recipe.seed, job.status, path)
            carry_out(job)
        data, runs = job.recipe.data, [Run(path) for path in seeds]
        scores[label] = sum(monitored(read_mapping(r.metrics)[data.select], data.monitor) for r in runs) / len(runs)
        entries.append(Entry(label, [read(run, data.select) for run in runs]))
    return report(sorted(entries, key=lambda entry: -scores[entry.label]), f"{file.stem}, best first ({data.select})")


def sweep_with_wandb(file: Path, overrides: Sequence[str] = (), count: int | None = None) -> None:
    import wandb

    sweep = load_sweep(file, overrides)
    wandb.agent(wandb.sweep(sweep, project=sweep.get("project", "vlnlab")), count=count)
