"""Converts the authors' checkpoints. Sizes come from the tensors, and the rest from a recipe."""

import logging
import re
from copy import deepcopy
from pathlib import Path

from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.experiment.agent import Agent
from vlnlab.experiment.checkpoint import Checkpoint, load_tensors
from vlnlab.models.foreign import REDUNDANT, Weights, released_backbone, strip_prefixes, translate
from vlnlab.settings.recipe import Recipe
from vlnlab.store.lmdb import UNKNOWN_ENCODER

log = logging.getLogger(__name__)

_DVAE_TOKENS, _DVAE_PATCHES = 8192, 196
_XLM_ROBERTA_WORDS = 250002


def import_checkpoint(
    path: Path, recipe: Recipe, heads: int | None = None, max_tokens: int | None = None, encoder: str = UNKNOWN_ENCODER
) -> Checkpoint:
    """The result runs as it was trained, its faults included."""
    stage, foreign = _read(path, recipe)
    weights, origins = translate(foreign, recipe.backbone)
    recipe = deepcopy(recipe)
    try:
        _fit_trunk(recipe, weights, stage, heads, max_tokens)
        _fit_heads(recipe, weights, stage)
    except KeyError as error:
        raise InputError(f"{path}: lacks the weights of {error}. Check that the file is whole.") from None
    if recipe.model.width % recipe.model.heads:
        raise InputError(
            f"{path}: its width {recipe.model.width} does not divide into {recipe.model.heads} attention heads. "
            "A checkpoint does not record their number: give it with --heads."
        )

    own, faults = Agent(recipe, stage).state_dict(), []
    unused = {r"^state2value": "this recipe has no critic", **REDUNDANT}
    for name in sorted(weights.keys() - own.keys()):
        if reason := next((why for pattern, why in unused.items() if re.search(pattern, origins[name])), None):
            log.info("dropped %s: %s", origins[name], reason)
        else:
            faults.append(f"has the unknown key {origins[name]}")
    for name, value in own.items():
        if name not in weights and (".codebook." in name or name.startswith("critic.")):
            log.info("lacks %s: it starts afresh in training", name)
        elif name not in weights:
            faults.append(f"lacks {name}")
        elif weights[name].shape != value.shape:
            faults.append(f"has {origins[name]} as {tuple(weights[name].shape)}, not {tuple(value.shape)}")
    if faults:
        raise InputError(f"{path}: does not fit the recipe's {recipe.backbone}. It\n  " + "\n  ".join(faults))
    state = {name: weights.get(name, value).to(value.dtype).clone() for name, value in own.items()}
    return Checkpoint(recipe, stage, 0, state, {"views": encoder})


def _read(path: Path, recipe: Recipe) -> tuple[str, Weights]:
    contents, stage = load_tensors(path), "pretrain"
    if isinstance(contents.get("vln_bert"), dict):
        parts = [contents[name].get("state_dict", {}) for name in ("vln_bert", "critic") if name in contents]
        contents, stage = {key: value for part in parts for key, value in part.items()}, "finetune"
    weights = strip_prefixes({key: value for key, value in contents.items() if isinstance(value, Tensor)})
    found = released_backbone(weights)
    if found is None:
        raise InputError(f"{path}: holds neither HAMT's nor DUET's weights. Give a model_step or best_val file.")
    if found != recipe.backbone:
        raise InputError(f"{path}: holds {found}, but the recipe is for {recipe.backbone}. Choose a {found} recipe.")
    return stage, weights


def _depth(weights: Weights, pattern: str) -> int:
    return len({match[1] for name in weights if (match := re.match(rf"backbone\.{pattern}\.(\d+)\.", name))})


def _inputs(weights: Weights, *names: str) -> int | None:
    """The input width of the first of these projections that exists."""
    keys = (f"backbone.{name}.linear.weight" for name in names)
    return next((weights[key].shape[1] for key in keys if key in weights), None)


def _fit_trunk(recipe: Recipe, weights: Weights, stage: str, heads: int | None, max_tokens: int | None) -> None:
    model, text = recipe.model, recipe.model.text

    def has(part: str) -> bool:
        return any(part in name for name in weights)

    text.vocabulary, model.width = weights["backbone.text.base.words.weight"].shape
    text.positions = len(weights["backbone.text.base.positions.weight"])
    text.init = text.width = text.heads = text.feedforward = text.eps = recipe.lxmert = None
    text.layers, text.keep_special_tokens = _depth(weights, r"text\.base\.layers"), False
    if max_tokens:
        text.max_tokens = max_tokens
        recipe.pretrain.model.get("text", {}).pop("max_tokens", None)
    if text.vocabulary == _XLM_ROBERTA_WORDS and stage == "finetune":
        model.eps = 1e-5  # the authors' fine-tuning takes it from XLM-R's configuration
    model.heads = heads or model.heads
    model.feedforward = len(weights["backbone.text.base.layers.0.feedforward.expand.weight"])
    model.fusion_layers = _depth(weights, r"(?:local\.)?layers")
    model.panorama_layers = _depth(weights, r"(?:history\.panorama|panorama\.layers)")
    model.step_table = len(weights["backbone.history.steps.weight" if has(".history.") else "backbone.steps.weight"])
    model.view_width = _inputs(weights, "observation.image", "panorama.image")
    grounds = has("backbone.grounding.")
    model.object_width = (
        _inputs(weights, "objects.image", "panorama.object_image", "panorama.image") if grounds else None
    )

    model.hamt.adapter = has(".features.hidden")
    model.hamt.stop = "object_index" if has("backbone.objects.") else "token"
    model.duet.own_object_projection, model.duet.words = has(".object_image."), has("local.layers.0.text.")
    model.duet.fusion = "dynamic" if has(".balance.") else "average"
    model.duet.distance_bias = has(".distance_weight")


def _fit_heads(recipe: Recipe, weights: Weights, stage: str) -> None:
    model, semantics = recipe.model, recipe.semantics

    def outputs(head: str) -> int | None:
        bias = weights.get(f"heads.{head}.output.bias")
        return None if bias is None else len(bias)

    found = {name.split(".")[1] for name in weights if name.startswith("heads.")}
    # These two tasks use the backbone's own heads.
    kept = found | {"sap", "og"} if stage == "pretrain" else set()
    recipe.pretrain.tasks = {
        name: recipe.pretrain.tasks.get(name, 1) for name in kept if name in found or name in recipe.pretrain.tasks
    }
    recipe.pretrain.steps = max(recipe.pretrain.steps, 1)
    recipe.finetune.apig_weight = (recipe.finetune.apig_weight or 1.0) if "apig" in found else 0.0
    model.view_classes, model.object_classes = outputs("mrm") or outputs("mrc.views"), outputs("mrc.objects")
    for task in found & {"mtm", "mpm", "apig"}:
        size = len(weights[f"heads.{task}.predict.output.bias"])
        encoder = weights.get(f"heads.{task}.weights.hidden.weight")
        model.visual_tokens = max(size, _DVAE_TOKENS)
        model.patches = (model.patches or _DVAE_PATCHES) if encoder is None else encoder.shape[1]
        semantics.modes[task] = "mean" if encoder is None else "weighted" if semantics.mode == "weighted" else "block"
        if size < _DVAE_TOKENS:
            semantics.selection[task], semantics.size = "static", size
        elif semantics.selection[task] == "static":
            semantics.selection[task] = "dynamic"
