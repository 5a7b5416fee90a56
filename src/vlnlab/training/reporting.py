"""Progress on the terminal, figures in log.jsonl, and wandb when asked."""

import json
import logging
import math
import sys
import time
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import pytorch_lightning as pl
import torch
from tqdm import tqdm

from vlnlab.analysis.runs import Outcome
from vlnlab.core.files import write_text
from vlnlab.core.memory import peak_gigabytes
from vlnlab.experiment.folder import RunFolder
from vlnlab.metrics.navigation import monitored
from vlnlab.settings.recipe import Recipe
from vlnlab.training.callbacks import staged

log = logging.getLogger(__name__)

_DRAWN = 4


class Journal:
    """The local file is the record; wandb gets a copy."""

    def __init__(self, folder: RunFolder, recipe: Recipe) -> None:
        self.path, self.pretrain_steps, self.data = folder.log, recipe.pretrain.steps, recipe.data
        self.wandb: Any = None
        if recipe.wandb.mode != "disabled":
            import wandb

            self.wandb = wandb.init(dir=folder.path, config=asdict(recipe), **asdict(recipe.wandb))

    def rewind(self, stage: str, step: int) -> None:
        """Forgets what was logged after the checkpoint that a stage starts from."""
        if self.path.exists():
            # The text after the last line break is empty, or a line that a kill cut short.
            rows = [json.loads(line) for line in self.path.read_text().split("\n")[:-1]]
            kept = [row for row in rows if (row["step"] <= step if row["stage"] == stage else stage != "pretrain")]
            write_text(self.path, "".join(json.dumps(row) + "\n" for row in kept))

    def write(self, stage: str, step: int, split: str, figures: dict[str, float]) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps({"stage": stage, "step": step, "split": split, **figures}) + "\n")
        if self.wandb is not None:
            named = {f"{stage}/{split}/{name}": value for name, value in figures.items()}
            self.wandb.log(named, step=step + self.pretrain_steps * (stage != "pretrain"))

    def draw(self, outcome: Outcome) -> None:
        """A few episodes, evenly spaced, so that every run shows the same ones."""
        if self.wandb is not None:
            import wandb

            from vlnlab.analysis.trajectories import draw_episode

            records = outcome.split.records[:: math.ceil(len(outcome.split.records) / _DRAWN)]
            self.wandb.log({"trajectories": [wandb.Image(draw_episode([outcome], record.id)) for record in records]})

    def close(self, metrics: dict[str, dict[str, float]]) -> None:
        if self.wandb is not None:
            named = {f"{split}/{name}": value for split, scores in metrics.items() for name, value in scores.items()}
            self.wandb.summary.update(named | {"score": monitored(metrics[self.data.select], self.data.monitor)})
            self.wandb.finish()


class Reporter(pl.Callback):
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.window: dict[str, list[torch.Tensor]] = defaultdict(list)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        stage = staged(module)
        self.journal.rewind(stage.stage, stage.step)
        self.started = self.window_start = time.monotonic()
        interval = 0.2 if sys.stderr.isatty() else 30
        self.bar = tqdm(
            desc=stage.stage,
            initial=stage.step,
            total=stage.settings.steps,
            unit="step",
            mininterval=interval,
            maxinterval=interval,
            smoothing=0.02,
        )

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, *_: Any) -> None:
        stage = staged(module)
        for name, value in outputs.items():
            self.window[name].append(value)
        self.bar.update()
        if stage.step % stage.recipe.trainer.log_every == 0 or trainer.is_last_batch:
            means = {name: float(torch.stack(values).mean()) for name, values in self.window.items()}
            now, steps = time.monotonic(), len(self.window["loss"])
            costs = {
                "seconds": now - self.started,
                "steps_per_second": steps / (now - self.window_start),
                "peak_gb": peak_gigabytes(),
            }
            if stage.on_gpu:
                costs["gpu_peak_gb"] = torch.cuda.max_memory_allocated(stage.device) / 1e9
            self.journal.write(stage.stage, stage.step, "train", means | costs)
            self.window.clear()
            self.window_start = now
            self.bar.set_postfix(loss=f"{means['loss']:.3f}", refresh=False)

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        stage = staged(module)
        data = stage.recipe.data
        self.journal.write(stage.stage, stage.step, data.select, stage.validation)
        shown = ", ".join(
            f"{name} {stage.validation[name]:.1f}" for name in dict.fromkeys(["sr", "spl", *data.monitor])
        )
        self.bar.write(f"{stage.stage} step {stage.step}: {data.select} {shown}", file=sys.stderr)
        self.window_start = time.monotonic()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.bar.close()
