"""Patch weights [n, J] that turn a view's patch distributions into one target (equations 2 to 4)."""

import math

import torch
from torch import Tensor

_BLOCK_CONCENTRATION = 5


def draw_weights(mode: str, rows: int, patches: int, generator: torch.Generator | None = None) -> Tensor:
    if mode == "mean":
        return uniform_weights(rows, patches)
    if mode == "sample":
        return torch.eye(patches)[torch.randint(patches, (rows,), generator=generator)]
    # A Dirichlet draw is normalised Gamma(a) draws, and Gamma(a) is a sum of a exponential ones.
    draws = torch.empty(rows, patches, _BLOCK_CONCENTRATION if mode == "block" else 1).exponential_(generator=generator)
    mass = draws[..., 0] + (draws[..., 1:].sum(-1) * draw_blocks(rows, patches, generator) if mode == "block" else 0)
    return mass / mass.sum(1, keepdim=True)


def uniform_weights(rows: int, patches: int) -> Tensor:
    return torch.ones(rows, patches) / patches


def draw_blocks(rows: int, patches: int, generator: torch.Generator | None = None) -> Tensor:
    """[n, J] bool: a square of up to half the grid's side, anywhere in the grid."""
    side = math.isqrt(patches)
    size = torch.randint(1, max(1, side // 2) + 1, (rows, 1, 1), generator=generator)
    corner = (torch.rand(rows, 2, 1, generator=generator) * (side - size + 1)).long()
    within = (corner <= torch.arange(side)) & (torch.arange(side) < corner + size)  # [n, 2, side]
    return (within[:, 0, :, None] & within[:, 1, None]).flatten(1)
