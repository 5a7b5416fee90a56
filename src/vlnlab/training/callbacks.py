"""The codebook's update, and checkpoints."""

from typing import Any

import pytorch_lightning as pl

from vlnlab.experiment.folder import RunFolder
from vlnlab.training.stage import StageModule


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
    """Keeps the stage's best weights by navigation, and all that is needed to resume."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        stage = staged(module)
        # A step that is validated is saved after that, or a resumed run would skip the validation.
        if stage.step % stage.settings.save_every == 0 and not trainer.is_last_batch and trainer.is_global_zero:
            stage.checkpoint(resumable=True).save(self.folder.last)

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        stage = staged(module)
        improved = stage.best is None or stage.monitored() >= stage.best
        stage.best = stage.monitored() if improved else stage.best
        if trainer.is_global_zero:
            if improved:
                stage.checkpoint(resumable=False).save(self.folder.best_of(stage.stage))
            stage.checkpoint(resumable=True).save(self.folder.last)
