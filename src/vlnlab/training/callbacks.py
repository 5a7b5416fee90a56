"""The codebook's update, and checkpoints."""

import logging
import signal
from threading import current_thread, main_thread
from typing import Any

import pytorch_lightning as pl
import torch

from vlnlab.experiment.folder import RunFolder
from vlnlab.training.data import STOP_SIGNALS
from vlnlab.training.stage import StageModule

log = logging.getLogger(__name__)


def staged(module: pl.LightningModule) -> StageModule:
    assert isinstance(module, StageModule)
    return module


class DynamicCodebook(pl.Callback):
    """After each training step, updates the scores of the codebook that it used, alike on every rank."""

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, *_: Any) -> None:
        for task, codebook in staged(module).agent.codebooks().items():
            if codebook.pending is not None:
                outputs[f"{task}/turnover"] = codebook.update(
                    trainer.strategy.reduce(codebook.pending, reduce_op="sum")
                )


class Checkpoints(pl.Callback):
    """Keeps the stage's best weights by navigation, and all that is needed to resume.

    SIGTERM or Ctrl-C lets the step finish, saves, and exits. A second one stops the process at once.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.signalled = folder, 0
        self._handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if current_thread() is main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}

    def _note(self, number: int, _: Any) -> None:
        self.signalled = number
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._restore()

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, exception: BaseException) -> None:
        self._restore()

    def _restore(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        stage = staged(module)
        # A step that is validated is saved after that, or a resumed run would skip the validation.
        if not trainer.is_last_batch:
            self._save(trainer, stage, due=stage.step % stage.settings.save_every == 0)

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        stage = staged(module)
        improved = stage.best is None or stage.monitored() >= stage.best
        stage.best = stage.monitored() if improved else stage.best
        if improved and trainer.is_global_zero:
            stage.checkpoint(resumable=False).save(self.folder.best_of(stage.stage))
        self._save(trainer, stage, due=True)

    def _save(self, trainer: pl.Trainer, stage: StageModule, due: bool) -> None:
        stopping = self.signalled
        if trainer.world_size > 1:  # a signal may reach one rank alone
            stopping = int(trainer.strategy.reduce(torch.tensor(stopping, device=stage.device), reduce_op="max"))
        if (due or stopping) and trainer.is_global_zero:
            stage.checkpoint(resumable=True).save(self.folder.last)
        if stopping:
            trainer.strategy.barrier()
            log.info("\nstopped and saved at %s step %d; the same command resumes", stage.stage, stage.step)
            raise SystemExit(128 + stopping)
