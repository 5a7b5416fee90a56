"""Which visual tokens a task predicts (section 3.4)."""

import torch
from torch import Tensor, nn

from vlnlab.settings.recipe import SemanticSettings


class Codebook(nn.Module):
    """`none` uses all tokens. `static` has outputs only for the most frequent. `dynamic` keeps an output for
    every token and selects by a running score."""

    tokens: Tensor  # the token of each output, ascending
    scores: Tensor  # of each output
    started: Tensor

    def __init__(self, selection: str, vocabulary: int, settings: SemanticSettings) -> None:
        super().__init__()
        self.selection, self.settings = selection, settings
        self.size = vocabulary if selection == "none" else min(settings.size, vocabulary)
        self.outputs = self.size if selection == "static" else vocabulary
        self.register_buffer("tokens", torch.arange(self.outputs))
        self.register_buffer("scores", torch.zeros(self.outputs))
        self.register_buffer("started", torch.tensor(False))
        # This step's sum of s_f + gamma * s_d over rows, then the number of rows.
        self.pending: Tensor | None = None

    def start(self, frequencies: Tensor) -> None:
        """Begins from the tokens' frequencies [V], unless a checkpoint has already supplied its state."""
        if not self.started:
            self.tokens.copy_(_largest(frequencies, self.outputs))
            self.scores.copy_(frequencies[self.tokens.to(frequencies.device)])
            self.started.fill_(True)

    def selected(self) -> Tensor:
        """The outputs in S."""
        return _largest(self.scores, self.size)

    @torch.no_grad()
    def observe(self, logits: Tensor, target: Tensor) -> None:
        """Notes a training batch [n, outputs] for the next `update` (equation 5)."""
        difficulty = (logits.float().softmax(1) - target).abs_().sum(0)
        evidence = target.sum(0) + self.settings.difficulty * difficulty
        seen = torch.cat([evidence, evidence.new_tensor([len(target)])])
        self.pending = seen if self.pending is None else self.pending + seen

    def update(self, seen: Tensor) -> Tensor:
        """Equation 6, from `pending` summed over all ranks. Returns the share of S that was replaced."""
        before, rows = self.selected(), seen[-1]
        self.scores.lerp_(seen[:-1] / rows.clamp(min=1), (1 - self.settings.momentum) * (rows > 0))
        self.pending = None
        return 1 - torch.isin(self.selected(), before).float().mean()


def _largest(values: Tensor, count: int) -> Tensor:
    """Ascending indices of the largest values. Ties go to the lower index on every device."""
    return values.argsort(descending=True, stable=True)[:count].sort().values
