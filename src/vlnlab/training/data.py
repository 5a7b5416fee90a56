"""LightningDataModules. An epoch is the steps up to the next validation."""

import logging
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from vlnlab.agent.evaluate import evaluation_batches
from vlnlab.core.rows import Rows
from vlnlab.data.bank import EpisodeBank
from vlnlab.data.tokenize import TextCodec
from vlnlab.experiment.inputs import Inputs
from vlnlab.models.backbone import Backbone
from vlnlab.settings.recipe import StageSettings
from vlnlab.tasks.registry import pretraining_tasks
from vlnlab.tasks.task import Batch, Materials, Task
from vlnlab.training.schedule import Cycle, generator_for, shuffled_rows
from vlnlab.world.atlas import Atlas
from vlnlab.world.expert import redraw
from vlnlab.world.types import Episodes

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_MOST_MEMORISED = 100_000  # instructions; 5 GB of MiniLM's outputs


@dataclass(frozen=True)
class Draws:
    """Batches of episodes from one stream, shared out among the ranks."""

    atlas: Atlas
    seed: int
    rank: int
    ranks: int

    def __call__(self, episodes: Episodes | EpisodeBank, stream: str, turn: int, size: int) -> Episodes:
        first = (turn * self.ranks + self.rank) * size
        batch = episodes[shuffled_rows(len(episodes), first, size, self.seed, stream)].trimmed()
        return redraw(self.atlas, batch, generator_for(self.seed, stream, first, "redraw"))


@dataclass(frozen=True)
class TaskBatches(Dataset[Batch]):
    """The pretraining batch of any step."""

    draw: Draws
    episodes: Episodes | EpisodeBank
    tasks: dict[str, Task]
    cycle: Cycle
    materials: Materials
    size: int
    training: bool

    def __getitem__(self, step: int) -> Batch:
        name, turn = self.cycle[step]
        task, draw = self.tasks[name], self.draw
        episodes = draw(self.episodes, name, turn, max(1, round(self.size * task.batch_share)))
        return task.prepare(self.materials, episodes, generator_for(draw.seed, step, draw.rank), self.training)


@dataclass(frozen=True)
class EpisodePairs(Dataset[tuple[Episodes, Episodes]]):
    """The two batches of any fine-tuning step, from one source: one for the teacher, one to sample."""

    draw: Draws
    sources: dict[str, EpisodeBank]
    cycle: Cycle
    size: int

    def __getitem__(self, step: int) -> tuple[Episodes, Episodes]:
        name, turn = self.cycle[step]
        taught, sampled = (self.draw(self.sources[name], f"source {name}", 2 * turn + i, self.size) for i in (0, 1))
        return taught, sampled


@dataclass(frozen=True)
class Updates(Dataset[list[Any]]):
    """The batches whose gradients make up each step."""

    streams: list[Dataset[Any]]

    def __getitem__(self, step: int) -> list[Any]:
        return [stream[step] for stream in self.streams]


def _unchanged(batch: Any) -> Any:
    return batch


def _ignore_stop_signals(worker: int) -> None:
    """They reach the whole job, but the main process needs its workers until it has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _loader(batches: Any, indices: Sequence[int], workers: int = 0, pinned: bool = False) -> DataLoader[Any]:
    return DataLoader(
        batches,
        None,
        sampler=indices,
        num_workers=workers,
        collate_fn=_unchanged,
        pin_memory=pinned,
        worker_init_fn=_ignore_stop_signals,
    )


class StageData(pl.LightningDataModule):
    settings: StageSettings

    def __init__(self, inputs: Inputs, backbone: Backbone, sources: list[str], longest: int) -> None:
        """`longest` is the most nodes of a path that the stage teaches."""
        super().__init__()
        self.inputs, self.recipe = inputs, inputs.recipe
        tables, model = inputs.tables, backbone.settings
        self.sources = {name: tables.bank(inputs.training[name], backbone, inputs.tokenizer) for name in sources}
        self.selection = tables.ready(inputs.evaluation[self.recipe.data.select], model, inputs.tokenizer, True)
        self.simulator = tables.simulator(backbone)
        for name, bank in self.sources.items():
            if cut := int((bank.lengths("path") > longest).sum()):
                file = inputs.training[name].file
                log.info("%s: %d annotated paths are taught only up to their first %d nodes", file, cut, longest)

    def instructions(self) -> Iterator[Tensor]:
        """The tokens of each split that is small enough for its encoded text to be kept."""
        yield self.selection.episodes.tokens
        for bank in self.sources.values():
            if len(bank) <= _MOST_MEMORISED:
                yield bank[torch.arange(len(bank))].tokens

    def batches(self, rank: int = 0, ranks: int = 1) -> Dataset[Any]:
        raise NotImplementedError

    def train_dataloader(self) -> DataLoader[Any]:
        trainer: Any = self.trainer
        done, every = trainer.lightning_module.step, self.settings.validate_every
        steps = range(done, min((done // every + 1) * every, self.settings.steps))
        # Accumulated batches are those that further devices would draw.
        n = self.settings.accumulate
        streams = [self.batches(trainer.global_rank * n + i, trainer.world_size * n) for i in range(n)]
        return _loader(Updates(streams), steps, self.recipe.trainer.workers, trainer.lightning_module.on_gpu)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Lightning's own would wait for the device at each tensor of a record."""
        if isinstance(batch, Rows):
            return batch.to(device, non_blocking=True)
        return tuple(self.transfer_batch_to_device(part, device, dataloader_idx) for part in batch)

    def val_dataloader(self) -> list[DataLoader[Any]]:
        # Every rank walks the same number of batches, as Lightning expects, and skips those of the others.
        batches = evaluation_batches(self.selection.episodes, self.recipe.trainer.eval_batch_size)
        return [_loader(batches, range(len(batches)))]


class PretrainData(StageData):
    """Streams from LMDB: a batch reads only the panoramas and targets that it needs."""

    def __init__(self, inputs: Inputs, backbone: Backbone) -> None:
        sources = [name for name in inputs.training if inputs.recipe.data.train[name].pretrain]
        super().__init__(inputs, backbone, sources, inputs.recipe.pretrain.max_nodes)
        self.settings, self.tasks = self.recipe.pretrain, pretraining_tasks(self.recipe)
        self.pool = EpisodeBank([packed for bank in self.sources.values() for packed in bank.files])
        codec = TextCodec(backbone.settings.text, inputs.tokenizer)
        self.materials = Materials(self.simulator, codec, inputs.class_logits(), inputs.visual_tokens())

    def batches(self, rank: int = 0, ranks: int = 1) -> TaskBatches:
        draw = Draws(self.simulator.atlas, self.recipe.seed, rank, ranks)
        cycle = Cycle({name: self.recipe.pretrain.tasks[name] for name in self.tasks})
        return TaskBatches(draw, self.pool, self.tasks, cycle, self.materials, self.settings.batch_size, True)

    def val_dataloader(self) -> list[DataLoader[Any]]:
        # The same masks at every validation and on every rank, so that its losses can be compared.
        draw, cycle = Draws(self.simulator.atlas, 0, 0, 1), Cycle(dict.fromkeys(self.tasks, 1))
        size, total = self.settings.batch_size, len(self.tasks) * self.recipe.pretrain.validation_batches
        batches = TaskBatches(draw, self.selection.episodes, self.tasks, cycle, self.materials, size, False)
        return super().val_dataloader() + [_loader(batches, range(total))] * bool(total)


class FinetuneData(StageData):
    """Only episodes: what a rollout sees depends on where it goes."""

    def __init__(self, inputs: Inputs, backbone: Backbone) -> None:
        sources = [name for name in inputs.training if inputs.recipe.data.train[name].weight]
        super().__init__(inputs, backbone, sources, backbone.settings.navigation.max_steps)
        self.settings = self.recipe.finetune

    def batches(self, rank: int = 0, ranks: int = 1) -> EpisodePairs:
        return EpisodePairs(
            Draws(self.simulator.atlas, self.recipe.seed, rank, ranks),
            self.sources,
            Cycle({name: self.recipe.data.train[name].weight for name in self.sources}),
            self.settings.batch_size,
        )
