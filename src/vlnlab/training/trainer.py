"""A Lightning trainer that leaves logging, checkpoints and sampling to us."""

import logging
import warnings
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import SLURMEnvironment

from vlnlab.core.errors import InputError
from vlnlab.settings.recipe import TrainerSettings

_NEEDLESS_ADVICE = (
    "does not have many workers",
    "module\\(s\\) in eval mode",
    "LeafSpec",
    "was called before the ``update``",
)


def _on_gpu(settings: TrainerSettings) -> bool:
    return settings.accelerator != "cpu" and torch.cuda.is_available()


def precision(settings: TrainerSettings) -> str:
    return settings.precision or ("bf16-mixed" if _on_gpu(settings) and torch.cuda.is_bf16_supported() else "32-true")


def make_trainer(settings: TrainerSettings, **options: Any) -> pl.Trainer:
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    logging.getLogger("lightning_fabric").setLevel(logging.ERROR)
    for advice in _NEEDLESS_ADVICE:
        warnings.filterwarnings("ignore", f".*{advice}")
    defaults: dict[str, Any] = {
        # Apple's GPUs have no double precision, which distances need.
        "accelerator": "cpu" if settings.accelerator == "auto" and not _on_gpu(settings) else settings.accelerator,
        "devices": settings.devices,
        "num_nodes": settings.nodes,
        "strategy": "ddp_find_unused_parameters_true" if settings.devices * settings.nodes > 1 else "auto",
        "precision": precision(settings),
        # Lightning's requeueing would write and look for checkpoints of its own.
        "plugins": [SLURMEnvironment(auto_requeue=False)] if SLURMEnvironment.detect() else None,
        "max_epochs": -1,
        "reload_dataloaders_every_n_epochs": 1,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
        "inference_mode": False,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    try:
        return pl.Trainer(**defaults | options)
    except (ValueError, pl.utilities.exceptions.MisconfigurationException) as error:
        raise InputError(f"The `trainer` settings cannot be used here: {error}") from None
