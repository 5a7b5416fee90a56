"""Predicts a view's visual tokens from one of the backbone's states (section 3.5)."""

import torch
from torch import Tensor, nn

from vlnlab.models.layers import Head, linear
from vlnlab.semantics.codebook import Codebook
from vlnlab.settings.recipe import Recipe


class SemanticHead(nn.Module):
    def __init__(self, task: str, recipe: Recipe) -> None:
        super().__init__()
        model, settings = recipe.model, recipe.semantics
        assert model.visual_tokens is not None
        self.mode, self.renormalise = mode_of(task, recipe), settings.renormalise
        self.codebook = Codebook(settings.selection[task], model.visual_tokens, settings)
        self.predict = Head(model.width, self.codebook.outputs)
        self.patches = model.patches
        self.weights: nn.Module | None = None
        if self.mode != "mean":
            assert model.patches is not None
            # A sampled patch's weights are one-hot, so a linear layer is its position embedding.
            sampled = self.mode == "sample"
            self.weights = (
                linear(model.patches, model.width) if sampled else Head(model.width, model.width, inputs=model.patches)
            )

    def forward(self, states: Tensor, weights: Tensor) -> Tensor:
        """Logits [n, outputs] of the tokens under patch weights [n, J]."""
        return self.predict(states if self.weights is None else states + self.weights(weights))

    def loss(self, states: Tensor, weights: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 7 for each row of targets [n, V], less the target's own entropy; and the mass within S."""
        codebook, logits = self.codebook, self(states, weights)
        if codebook.selection == "static":
            target = target[:, codebook.tokens]
        elif codebook.selection == "dynamic":
            if self.training:
                codebook.observe(logits, target)
            selected = codebook.selected()
            logits, target = logits.index_select(1, selected), target[:, selected]
        mass = target.sum(1)
        if self.renormalise:
            target = target / mass[:, None].clamp(min=1e-12)
        return (torch.xlogy(target, target) - target * logits.float().log_softmax(1)).sum(1), mass


def mode_of(task: str, recipe: Recipe) -> str:
    return recipe.semantics.modes.get(task, recipe.semantics.mode)
