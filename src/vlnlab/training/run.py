"""A whole run: stores, pretraining, fine-tuning, evaluation."""

import gc
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import pytorch_lightning as pl
import torch

from vlnlab.agent.evaluate import predict_split
from vlnlab.analysis.runs import Outcome
from vlnlab.core.errors import InputError
from vlnlab.core.files import write_json
from vlnlab.core.memory import reuse_freed_memory
from vlnlab.data.submission import mean_scores, write_predictions
from vlnlab.experiment.agent import Agent
from vlnlab.experiment.checkpoint import Checkpoint, load_tensors
from vlnlab.experiment.checks import check_inputs
from vlnlab.experiment.folder import RunFolder
from vlnlab.experiment.inputs import Inputs, open_inputs
from vlnlab.models.foreign import from_lxmert
from vlnlab.models.pretrained import hub_weights
from vlnlab.settings.recipe import Recipe
from vlnlab.training.callbacks import Checkpoints, DynamicCodebook
from vlnlab.training.data import FinetuneData, PretrainData
from vlnlab.training.finetune import FinetuneModule
from vlnlab.training.pretrain import PretrainModule
from vlnlab.training.reporting import Journal, Reporter
from vlnlab.training.schedule import seed_for
from vlnlab.training.stage import StageModule
from vlnlab.training.trainer import make_trainer

log = logging.getLogger(__name__)

Metrics = dict[str, dict[str, float]]
STAGES: dict[str, tuple[Any, Any]] = {
    "pretrain": (PretrainModule, PretrainData),
    "finetune": (FinetuneModule, FinetuneData),
}


def run(recipe: Recipe) -> Metrics:
    """Starts or resumes the run in `recipe.out`. Returns the scores of each labelled split."""
    if recipe.trainer.threads:
        torch.set_num_threads(recipe.trainer.threads)
    inputs = open_inputs(recipe)
    check_inputs(inputs)
    if recipe.until == "stores":
        return {}
    wanted = ["pretrain"] if recipe.until == "pretrain" else ["pretrain", "finetune"]
    stages = [stage for stage in wanted if getattr(recipe, stage).steps]
    if not stages:
        raise InputError(f"There is nothing to train: set {wanted[-1]}.steps above 0.")
    folder = RunFolder(recipe.out or "runs")
    # Both stages are built first, so that a fault in the second's data does not wait for the first to end.
    modules = [build_stage(inputs, stage) for stage in stages]
    leading = make_trainer(recipe.trainer).is_global_zero

    with ExitStack() as stack:
        if leading:
            stack.enter_context(folder.claimed(inputs))
        journal = Journal(folder, inputs.recipe) if leading else None
        while modules:
            _train(modules.pop(0), folder, journal)
            gc.collect()  # a module and its trainer hold each other, and so the weights and the optimiser's state
        if journal is None:
            return {}
        if not folder.best.exists() or Checkpoint.load(folder.last).stage == "pretrain":
            Checkpoint.load(folder.pretrained).save(folder.best)
        metrics = _evaluate(inputs, folder, journal)
        journal.close(metrics)
    return metrics


def build_stage(inputs: Inputs, stage: str) -> StageModule:
    """A stage's module with random weights, holding its data module."""
    torch.manual_seed(seed_for(inputs.recipe.seed, stage))
    agent = Agent(inputs.recipe, stage)
    module, data = STAGES[stage]
    return module(agent, data(inputs, agent.backbone))


def fit(module: StageModule, callbacks: Sequence[pl.Callback] = (), **options: Any) -> None:
    """Trains a stage from its `first_step` to its end."""
    reuse_freed_memory()
    if any(not codebook.started for codebook in module.agent.codebooks().values()):
        frequencies = module.data.inputs.token_frequencies()
        for codebook in module.agent.codebooks().values():
            codebook.start(frequencies)
    steps = module.settings.steps - module.first_step
    trainer = make_trainer(module.recipe.trainer, callbacks=[DynamicCodebook(), *callbacks], max_steps=steps, **options)
    trainer.fit(module, datamodule=module.data)
    trainer.strategy.barrier()  # the next stage reads what the first rank has just saved


def _train(module: StageModule, folder: RunFolder, journal: Journal | None) -> None:
    latest = Checkpoint.load(folder.last) if folder.last.exists() else None
    if latest is not None and latest.stage == module.stage:
        log.info("%s resumed at step %d", module.stage, latest.step)
        module.resume(latest)
    elif latest is not None and module.stage == "pretrain":
        return
    elif latest is not None:
        module.agent.adopt(Checkpoint.load(folder.pretrained).state_dict, folder.pretrained)
    else:
        _initialise(module.agent, module.data.inputs)
    del latest
    if module.first_step < module.settings.steps:
        if journal is not None:
            folder.metrics.unlink(missing_ok=True)  # they would be an earlier stage's
        fit(module, [*([Reporter(journal)] if journal else []), Checkpoints(folder)])


def _initialise(agent: Agent, inputs: Inputs) -> None:
    recipe = inputs.recipe
    if inputs.init is not None:
        if inputs.init.recipe.backbone != recipe.backbone:
            raise InputError(f"{recipe.init}: holds {inputs.init.recipe.backbone}. Set backbone= to that.")
        agent.adopt(inputs.init.state_dict, inputs.init.path)
    elif recipe.lxmert is not None:
        file = inputs.where.under_root(recipe.lxmert)
        agent.adopt(from_lxmert(load_tensors(file), recipe.backbone), file, text_only=True)
    elif (name := recipe.model.text.init) is not None:
        weights = hub_weights(name, recipe.backbone)
        same_width = recipe.model.text.width == recipe.model.width
        agent.adopt({k: v for k, v in weights.items() if same_width or ".text." in k}, name, text_only=True)


def _evaluate(inputs: Inputs, folder: RunFolder, journal: Journal) -> Metrics:
    device = make_trainer(inputs.recipe.trainer).strategy.root_device
    backbone = Checkpoint.load(folder.best).agent().backbone.to(device)
    simulator, metrics = inputs.tables.simulator(backbone).resident(device), {}
    for name, split in inputs.evaluation.items():
        split = inputs.tables.ready(split, backbone.settings, inputs.tokenizer)
        backbone.text.memorise(split.episodes.tokens, inputs.where.cache)
        answers = predict_split(backbone, simulator, split, inputs.recipe.trainer.eval_batch_size)
        write_json(folder.decisions(name), {answer.id: answer.decisions for answer in answers.values()})
        write_predictions(folder.predictions(name), split, answers)
        if split.labelled:
            metrics[name] = mean_scores(split, answers)
        if name == inputs.recipe.data.select:
            journal.draw(Outcome("agent", split, answers, folder.predictions(name)))
    write_json(folder.metrics, metrics, indent=2)
    return metrics
