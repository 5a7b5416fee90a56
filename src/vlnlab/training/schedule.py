"""What each step trains on. It depends on the seed, the step and the rank alone, so a run resumes exactly."""

import math
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

import torch
from torch import Tensor

from vlnlab.core.files import digest


def seed_for(*purpose: object) -> int:
    return int(digest(*purpose), 16) >> 1


def generator_for(*purpose: object) -> torch.Generator:
    return torch.Generator().manual_seed(seed_for(*purpose))


def rate_share(step: int, warmup: int, steps: int, decay: bool) -> float:
    """The share of the peak learning rate: it rises linearly and, with `decay`, falls linearly to 0."""
    if step < warmup:
        return (step + 1) / warmup
    return (steps - step) / max(1, steps - warmup) if decay else 1.0


class Cycle:
    """Takes turns among names in exact proportion to their weights, each spread evenly over the cycle."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        smallest = min(weight for weight in weights.values() if weight)
        shares = {name: Fraction(weight / smallest).limit_denominator(100) for name, weight in weights.items()}
        scale = math.lcm(*(share.denominator for share in shares.values()))
        self.counts = {name: int(share * scale) for name, share in shares.items()}
        turns = sorted(((turn + 0.5) / n, name, turn) for name, n in self.counts.items() for turn in range(n))
        self._turns = [(name, turn) for _, name, turn in turns]

    def __getitem__(self, step: int) -> tuple[str, int]:
        """Whose turn it is, and how many turns that name has had."""
        cycles, position = divmod(step, len(self._turns))
        name, turn = self._turns[position]
        return name, cycles * self.counts[name] + turn


def shuffled_rows(size: int, first: int, count: int, *stream: object) -> Tensor:
    """Rows `first` to `first + count` of an endless stream in which every epoch is shuffled anew."""
    epochs = range(first // size, (first + count - 1) // size + 1)
    spans = [(epoch, max(first - epoch * size, 0), first + count - epoch * size) for epoch in epochs]
    return torch.cat([_order(size, epoch, stream)[start:end] for epoch, start, end in spans])


@lru_cache(maxsize=32)
def _order(size: int, epoch: int, stream: tuple[object, ...]) -> Tensor:
    return torch.randperm(size, generator=generator_for(stream, epoch))
