"""The navigation scores as a torchmetric."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torchmetrics import Metric

from vlnlab.metrics.navigation import Scores, summarise


class NavigationMetric(Metric):
    """Sums per-episode scores, so ranks may see different numbers of episodes."""

    totals: Tensor
    episodes: Tensor

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__()
        self.names = list(names)
        self.add_state("totals", torch.zeros(len(self.names), dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("episodes", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, scores: Scores) -> None:
        self.totals += torch.stack([scores[name].sum() for name in self.names]).to(self.totals)
        self.episodes += len(scores[self.names[0]])

    def compute(self) -> dict[str, float]:
        return summarise(dict(zip(self.names, self.totals)), int(self.episodes))
