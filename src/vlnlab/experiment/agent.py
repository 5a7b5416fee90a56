"""Everything that has weights: the backbone, the tasks' heads and the critic."""

import logging
import re
from pathlib import Path

from torch import nn

from vlnlab.agent.a2c import Critic
from vlnlab.core.errors import InputError
from vlnlab.models.foreign import Weights
from vlnlab.models.registry import build_backbone
from vlnlab.semantics.codebook import Codebook
from vlnlab.semantics.head import SemanticHead
from vlnlab.settings.load import stage_model
from vlnlab.settings.recipe import Recipe
from vlnlab.tasks.registry import pretraining_tasks

log = logging.getLogger(__name__)

# Parts that a checkpoint of another dataset or stage need not have: those for objects, and DUET's for MLM.
_OPTIONAL = re.compile(r"\.(objects|grounding|object_image)\.|\.(local|coarse)\.layers\.\d+\.text\.")


class Agent(nn.Module):
    def __init__(self, recipe: Recipe, stage: str) -> None:
        super().__init__()
        self.backbone = build_backbone(recipe.backbone, stage_model(recipe, stage))
        tasks = pretraining_tasks(recipe)
        self.heads = nn.ModuleDict({name: task.head() for name, task in tasks.items() if stage == "pretrain"})
        self.critic = Critic(recipe.model.width) if stage == "finetune" and recipe.finetune.algorithm == "a2c" else None
        # Kept even without its loss, so that a fine-tuned agent can still imagine its next view.
        if stage == "finetune" and ("apig" in tasks or recipe.finetune.apig_weight):
            self.heads["apig"] = SemanticHead("apig", recipe)

    def codebooks(self) -> dict[str, Codebook]:
        return {name: head.codebook for name, head in self.heads.items() if isinstance(head, SemanticHead)}

    def adopt(self, weights: Weights, source: Path | str, text_only: bool = False) -> None:
        """Takes another agent's weights, whose backbone must match this one's; or a language model's."""
        own = self.state_dict()
        for name, value in weights.items():
            if name in own and own[name].shape != value.shape:
                raise InputError(
                    f"{source}: '{name}' has shape {tuple(value.shape)}, but the recipe needs "
                    f"{tuple(own[name].shape)}. Give the recipe the sizes of this file."
                )
        fresh = [name for name in own if name not in weights]
        required = "backbone.text.base." if text_only else "backbone."
        if lacking := [name for name in fresh if name.startswith(required) and not _OPTIONAL.search(name)]:
            raise InputError(
                f"{source}: lacks {len(lacking)} weights that the recipe needs, such as '{lacking[0]}'. "
                "Give the recipe the sizes of this file."
            )
        unused = [name for name in weights if name not in own and name.startswith("backbone.")]
        if not text_only and (spare := [name for name in unused if not _OPTIONAL.search(name)]):
            raise InputError(
                f"{source}: has {len(spare)} weights that the recipe has no place for, such as '{spare[0]}'. "
                "Give the recipe the sizes of this file."
            )
        self.load_state_dict(weights, strict=False)
        log.info("took %d tensors from %s; starting afresh: %s", len(own) - len(fresh), source, _parts(fresh))
        if unused and not text_only:
            log.info("left unused: %s", _parts(unused))


def _parts(names: list[str]) -> str:
    depths = {name: 3 if name.startswith(("backbone.text", "backbone.panorama")) else 2 for name in names}
    return ", ".join(sorted({".".join(name.split(".")[:depth]) for name, depth in depths.items()})) or "nothing"
