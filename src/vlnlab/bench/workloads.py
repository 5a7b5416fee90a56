"""Fixed work on R2R val_unseen, through the code that `vlnlab run` uses. docs/speed.md gives the method."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from vlnlab.agent.choosers import follow_path, greedy, sample
from vlnlab.agent.evaluate import predict_split
from vlnlab.agent.rollout import Chooser
from vlnlab.bench.copies import TRAIN_FILE, write_copies
from vlnlab.bench.stores import random_tokens, random_views
from vlnlab.core.devices import choose_device
from vlnlab.core.errors import look_up
from vlnlab.core.files import build_once, digest
from vlnlab.core.memory import peak_gigabytes
from vlnlab.data.split import load_split
from vlnlab.experiment.inputs import needed_stores, open_inputs
from vlnlab.experiment.locate import Locator
from vlnlab.models.backbone import Policy
from vlnlab.settings.load import load_recipe
from vlnlab.settings.recipe import DataSettings, Recipe, Source
from vlnlab.training.finetune import FinetuneModule
from vlnlab.training.run import build_stage, fit
from vlnlab.training.trainer import precision
from vlnlab.world.atlas import Atlas
from vlnlab.world.graph import scans_in
from vlnlab.world.types import Episodes, SimState

_SPLIT = "val_unseen"
_EPISODES, _ITERATIONS = 192, 6
_LONGER = {"paper": 1, "small": 5}  # a sample of a few seconds would mostly time the start
_SMALL = ("width=256", "heads=4", "feedforward=1024", "text.layers=3", "fusion_layers=2", "panorama_layers=1")
_NO_DOWNLOAD = ("model.text.tokenizer=words", "model.text.init=null", "model.text.vocabulary=30522")
_AGENTS = {"hamt": ("hamt-r2r", 768), "sig": ("sig-hamt-r2r", 512), "duet": ("duet-r2r", 768)}


@dataclass(frozen=True)
class Trial:
    root: Path | None = None  # without one, generated houses stand in for R2R
    size: str = "paper"
    buildings: int | None = None  # train on this many copies of the split's buildings
    width: int | None = None  # of the features, in place of the paper's
    steps: int | None = None  # to time in training
    overrides: Sequence[str] = ()


Timings = dict[str, float]


def _root(trial: Trial) -> str:
    if trial.root is not None:
        return str(trial.root)
    where = Locator(load_recipe("demo", ["data.houses.train=1"]).data)
    where.prepare()
    return str(where.root)


def forced(choose: Chooser) -> Chooser:
    """Pays for the choice, then takes the reference action, so that the work does not depend on the weights."""

    def choose_and_follow(policy: Policy, state: SimState, episodes: Episodes) -> torch.Tensor:
        choose(policy, state, episodes)
        return follow_path(policy, state, episodes)

    return choose_and_follow


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(pl.Callback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, *_: Any) -> None:
        self.ends.append(now())


def _recipe(agent: str, trial: Trial, *overrides: str) -> Recipe:
    """The paper's recipe, on val_unseen with random stores."""
    name, width = _AGENTS[agent]
    small = [f"model.{setting}" for setting in _SMALL if trial.size == "small"]
    offline = _NO_DOWNLOAD if trial.root is None else ()
    recipe, width = load_recipe(name, [*small, *offline, *overrides, *trial.overrides]), trial.width or width
    recipe.data = DataSettings(root=_root(trial), train={"main": Source(split=_SPLIT)}, evaluate=[], select=_SPLIT)
    where = Locator(recipe.data)
    split = load_split(*where.annotations(Source(split=_SPLIT)), where.connectivity)
    scans, fingerprint = list(split.atlas.nodes), digest(split.atlas.keys)
    if trial.buildings:
        fingerprint = digest(fingerprint, split.file, trial.buildings)
        folder = (where.cache / f"copies-{fingerprint}").resolve()
        build_once(folder, folder, partial(write_copies, folder, split, where.connectivity, trial.buildings))
        recipe.data.connectivity = str(folder / "connectivity")
        recipe.data.train = {"main": Source(file=str(folder / TRAIN_FILE))}
        scans = scans_in(where.connectivity)
    classes = 1000 * any(recipe.pretrain.steps and recipe.pretrain.tasks.get(task) for task in ("mrm", "mrc"))
    builders = {"views": partial(random_views, width=width, classes=classes), "tokens": partial(random_tokens)}
    for kind in needed_stores(recipe):
        build = builders[kind]
        path = (where.cache / f"random-{kind}-{digest(fingerprint, build.keywords)}").resolve()
        build_once(path, path, lambda: build(path, Atlas.load(where.connectivity, scans).keys))  # noqa: B023
        getattr(recipe.data, kind).path = str(path)
    return recipe


def _evaluation(agent: str, trial: Trial) -> Timings:
    recipe = _recipe(agent, trial, "pretrain.steps=0")
    module = build_stage(open_inputs(recipe), "finetune")
    device = choose_device()
    backbone, split, batch = module.agent.backbone.to(device), module.data.selection, recipe.trainer.eval_batch_size
    shuffled = split.episodes[torch.randperm(len(split.records), generator=torch.Generator().manual_seed(0))]
    bf16 = precision(recipe.trainer) == "bf16-mixed"

    def predict(episodes: Episodes) -> float:
        start = now()
        simulator = module.data.simulator.resident(device)  # reading features is timed
        predict_split(backbone, simulator, replace(split, episodes=episodes), batch, forced(greedy), bf16)
        return (now() - start) / len(episodes)

    predict(shuffled[-16:])
    return {"seconds": predict(shuffled[: _EPISODES * _LONGER[trial.size]])}


def _training(stage: str, steps: int, overrides: tuple[str, ...], agent: str, trial: Trial) -> Timings:
    steps = trial.steps or steps * _LONGER[trial.size]
    recipe = _recipe(agent, trial, f"{stage}.steps={steps + 1}", *overrides)
    start = now()
    module, stopwatch = build_stage(open_inputs(recipe), stage), Stopwatch()
    if isinstance(module, FinetuneModule):
        module.choose = forced(sample)
    fit(module, [stopwatch], limit_val_batches=0)
    first, last = stopwatch.ends[0], stopwatch.ends[-1]
    return {"seconds": (last - first) / steps, "first_step_seconds": first - start}


def _startup(trial: Trial) -> Timings:
    folder = Locator(DataSettings(root=_root(trial))).connectivity
    start = now()
    Atlas.load(folder, scans_in(folder))
    return {"seconds": now() - start}


_finetune = partial(_training, "finetune", _ITERATIONS, ("pretrain.steps=0",))
_SAP_ONLY = ("pretrain.batch_size=32", "pretrain.tasks={mlm: 0, mrc: 0}")
WORKLOADS: dict[str, tuple[str, Callable[[Trial], Timings]]] = {
    "eval-hamt": ("episode", partial(_evaluation, "hamt")),
    "eval-duet": ("episode", partial(_evaluation, "duet")),
    **{f"finetune-{agent}": ("iteration", partial(_finetune, agent)) for agent in _AGENTS},
    "pretrain-sig": ("step", partial(_training, "pretrain", 17, ("pretrain.batch_size=32",), "sig")),
    "pretrain-duet": ("step", partial(_training, "pretrain", _ITERATIONS, _SAP_ONLY, "duet")),
    "startup": ("start", _startup),
}


def gemm_gflops(side: int = 2048, repeats: int = 8) -> float:
    """The CPU's best single-precision matrix product rate."""
    left, right, seconds = torch.randn(side, side), torch.randn(side, side), []
    for _ in range(repeats):
        start = time.perf_counter()
        torch.mm(left, right)
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds) / 1e9


def bench(workload: str, trial: Trial, threads: int | None = None) -> dict[str, Any]:
    unit, measure = look_up(WORKLOADS, workload, "workload")
    torch.set_num_threads(threads or torch.get_num_threads())
    timings = measure(trial)
    return {
        "workload": workload,
        "size": trial.size,
        "data": "generated" if trial.root is None else "r2r",
        "device": torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu",
        "threads": torch.get_num_threads(),
        "unit": unit,
        **timings,
        "gemm_gflops": gemm_gflops(),
        "peak_gb": peak_gigabytes(),
    }
