"""What the two LightningModules share: the optimiser, the random draws and validation by navigation."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from statistics import fmean
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import ParallelStrategy
from torch import Tensor

from vlnlab.agent.evaluate import predict_batch
from vlnlab.core.errors import InputError
from vlnlab.data.submission import episode_scores
from vlnlab.experiment.agent import Agent
from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.experiment.checks import score_names
from vlnlab.metrics.navigation import monitored
from vlnlab.models.layers import recompute_activations
from vlnlab.training.data import StageData
from vlnlab.training.metrics import NavigationMetric
from vlnlab.training.schedule import rate_share, seed_for

Figures = dict[str, Tensor]
# Computes `loss`, and other figures to log.
Part = Callable[[], Figures]


class StageModule(pl.LightningModule):
    stage: str

    def __init__(self, agent: Agent, data: StageData) -> None:
        super().__init__()
        self.agent, self.data, self.recipe, self.settings = agent, data, data.recipe, data.settings
        self.automatic_optimization = False
        self.first_step = 0
        self.best: float | None = None
        self._optimizer_state: dict[str, Any] | None = None
        self.navigation = NavigationMetric(score_names(data.selection))
        self.validation: dict[str, float] = {}  # the latest one's figures
        self._validation_losses: dict[str, list[float]] = defaultdict(list)

    def resume(self, checkpoint: Checkpoint) -> None:
        self.agent.load_state_dict(checkpoint.state_dict)
        self.first_step, self.best, self._optimizer_state = (checkpoint.step, checkpoint.best, checkpoint.optimizer)

    @property
    def step(self) -> int:
        """Steps done in this stage, those before a resumption included."""
        return self.first_step + self.global_step

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.agent.parameters() if parameter.requires_grad]
        settings = self.settings
        optimizer = torch.optim.AdamW(
            [
                {"params": [p for p in trained if p.dim() > 1], "weight_decay": settings.weight_decay},
                {"params": [p for p in trained if p.dim() <= 1], "weight_decay": 0.0},
            ],
            betas=(settings.betas[0], settings.betas[1]),
            eps=settings.eps,
            fused=True,
        )
        if self._optimizer_state is not None:
            optimizer.load_state_dict(self._optimizer_state)
            self._optimizer_state = None
        return optimizer

    def learning_rate(self) -> float:
        settings = self.settings
        return settings.learning_rate * rate_share(self.step, settings.warmup, settings.steps, settings.decay)

    def on_fit_start(self) -> None:
        self.agent.train()
        if self.recipe.trainer.recompute:
            recompute_activations(self.agent)
        self.simulator = self.data.simulator.resident(self.device)
        text = self.agent.backbone.text
        for tokens in self.data.instructions() if text.cached else ():
            text.memorise(tokens, self.data.inputs.where.cache)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        seed = seed_for(self.recipe.seed, self.stage, self.step, self.global_rank)
        generators = torch.cuda.default_generators[self.device.index] if self.on_gpu else torch.default_generator
        for generator in {torch.default_generator, generators}:
            generator.manual_seed(seed)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.learning_rate()

    def parts(self, batch: Any) -> list[Part]:
        """The losses of a batch. Each goes backward before the next is computed, so memory holds only one."""
        raise NotImplementedError

    def training_step(self, batches: list[Any], batch_idx: int) -> Figures:
        parts, strategy = [part for batch in batches for part in self.parts(batch)], self.trainer.strategy
        totals: Figures = {}
        for part in parts:
            more_to_come = isinstance(strategy, ParallelStrategy) and part is not parts[-1]
            with strategy.block_backward_sync() if more_to_come else nullcontext():  # type: ignore[attr-defined]
                figures = {name: value / len(batches) for name, value in part().items()}
                self.manual_backward(figures["loss"])
            totals |= {name: totals.get(name, 0) + value.detach() for name, value in figures.items()}
        optimizer: Any = self.optimizers()
        optimizer.step()
        optimizer.zero_grad()
        return totals

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        policy = [*self.agent.backbone.parameters(), *self.agent.heads.parameters()]  # not the critic
        norm = torch.nn.utils.get_total_norm([p.grad for p in policy if p.grad is not None], foreach=True)
        if not math.isfinite(size := float(norm)):
            raise InputError(
                f"The loss or its gradient is not finite at {self.stage} step {self.step + 1}. The checkpoints "
                f"are from before it. Try a lower {self.stage}.learning_rate in a new folder."
            )
        if 0 < self.settings.clip < size:
            torch.nn.utils.clip_grads_with_norm_(policy, self.settings.clip, norm, foreach=True)

    def proxy_losses(self, batch: Any) -> Figures:
        """Figures of a batch of the second validation loader."""
        raise NotImplementedError

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        if dataloader_idx:
            for name, value in self.proxy_losses(batch).items():
                self._validation_losses[name].append(float(value))
        elif batch_idx % self.trainer.world_size == self.global_rank:
            split = self.data.selection
            self.navigation.update(
                episode_scores(split, predict_batch(self.agent.backbone, self.simulator, split, batch))
            )

    def on_validation_epoch_end(self) -> None:
        self.validation = self.navigation.compute() | {name: fmean(v) for name, v in self._validation_losses.items()}
        self.navigation.reset()
        self._validation_losses.clear()

    def monitored(self) -> float:
        return monitored(self.validation, self.recipe.data.monitor)

    def checkpoint(self, resumable: bool) -> Checkpoint:
        inputs = self.data.inputs
        return Checkpoint(
            self.recipe,
            self.stage,
            self.step,
            dict(self.agent.state_dict()),
            {kind: store.description.encoder for kind, store in inputs.stores.items()},
            inputs.tokenizer,
            self.best,
            self.trainer.optimizers[0].state_dict() if resumable else None,
        )
