"""Settings that cannot work together, or with this data."""

from vlnlab.core.errors import InputError, suggestion
from vlnlab.data.records import Prediction
from vlnlab.data.split import Split
from vlnlab.data.submission import episode_scores
from vlnlab.experiment.inputs import Inputs
from vlnlab.semantics.head import mode_of
from vlnlab.settings.load import stage_model
from vlnlab.settings.model import ModelSettings
from vlnlab.tasks.registry import pretraining_tasks

_REMEDIES = {
    "view_classes": "class logits, which {views} does not hold. Import a file that has them with --width",
    "object_width": "objects. Set data.objects.path",
}


def check_inputs(inputs: Inputs) -> None:
    recipe = inputs.recipe
    tasks, sources = pretraining_tasks(recipe), recipe.data.train.values()
    if recipe.pretrain.steps and not (tasks and any(source.pretrain for source in sources)):
        raise InputError("Pretraining has no task or no data. Set pretrain.tasks and data.train, or pretrain.steps=0.")
    if recipe.finetune.steps and not any(source.weight for source in sources):
        raise InputError("Fine-tuning has no data. Give a source in data.train a weight, or set finetune.steps=0.")
    for name, task in tasks.items():
        for need in task.needs:
            if getattr(recipe.model, need) is None:
                remedy = _REMEDIES.get(need, need).format(views=inputs.stores["views"].path)
                raise InputError(f"Task {name} needs {remedy}, or set pretrain.tasks.{name}=0.")
    _check_tokens(inputs, [name for name, task in tasks.items() if "visual_tokens" in task.needs])
    for stage in ("pretrain", "finetune"):
        _check_model(stage_model(recipe, stage), recipe.pretrain.max_nodes)

    names = score_names(inputs.evaluation[recipe.data.select])
    for name in set(recipe.data.monitor) - set(names):
        raise InputError(f"data.monitor: {recipe.data.dataset} has no score '{name}'. {suggestion(name, names)}")


def score_names(split: Split) -> list[str]:
    first = split.records[0]
    return list(episode_scores(split, {0: Prediction(first.id, first.path[:1])}))


def _check_tokens(inputs: Inputs, pretrained: list[str]) -> None:
    recipe, store = inputs.recipe, inputs.stores.get("tokens")
    if store is None or store.has("codes"):
        return
    per_patch = [name for name in pretrained if mode_of(name, recipe) != "mean"]
    if recipe.finetune.apig_weight and mode_of("apig", recipe) == "sample":
        per_patch.append("apig")
    if per_patch:
        raise InputError(
            f"{store.path}: holds only each view's mean tokens, but {per_patch[0]} in mode "
            f"'{mode_of(per_patch[0], recipe)}' needs every patch's. Set semantics.mode=mean, or give a full store."
        )


def _check_model(model: ModelSettings, max_nodes: int) -> None:
    text = model.text
    if model.width % model.heads or (text.width or model.width) % (text.heads or model.heads):
        raise InputError(
            f"model.width ({model.width}) must be a multiple of model.heads ({model.heads}), for the text too."
        )
    if text.max_tokens > text.positions:
        raise InputError(
            f"model.text.max_tokens is {text.max_tokens}, but the model has only {text.positions} positions."
        )
    if (steps := max(model.navigation.max_steps, max_nodes)) + 1 >= model.step_table:
        raise InputError(f"Walks of {steps} steps need a model.step_table above {steps + 1}.")
    if text.cached and not text.init:
        raise InputError("model.text.cached never trains the text layers, so they need model.text.init.")
