"""A codebook of k-means centres over an encoder's own patch features."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from vlnlab.core.errors import InputError
from vlnlab.core.files import read_arrays, write_arrays
from vlnlab.core.rows import Rows

FILE = "codebook.npz"
_ROUNDS = 20
_TILE = 8  # pixels along a code's mean patch


@dataclass(frozen=True)
class PatchCodebook(Rows):
    embeddings: Tensor  # [V, D] the centres
    tiles: Tensor  # [V, 3, a, a] the mean of the patches that each code stands for, from 0 to 1
    temperature: Tensor  # squared distance over which a code's probability falls by e

    def __call__(self, patches: Tensor) -> Tensor:
        """Features [n, J, D] to each patch's distribution [n, J, V]."""
        return _nearness(patches, self.embeddings).div_(self.temperature).softmax(-1)

    def draw(self, tokens: Tensor) -> Tensor:
        """Grids of tokens [n, h, w] to pictures [n, 3, ha, wa]."""
        return rearrange(self.tiles[tokens], "n h w c a b -> n c (h a) (w b)")

    def save(self, path: Path) -> None:
        write_arrays(path, {name: values.cpu().numpy() for name, values in vars(self).items()})

    @classmethod
    def load(cls, path: Path) -> "PatchCodebook":
        return cls(**{name: torch.from_numpy(values) for name, values in read_arrays(path).items()})


def _nearness(points: Tensor, centres: Tensor) -> Tensor:
    """The negative squared distance, but for a term that all centres share."""
    return functional.linear(points, 2 * centres, -centres.square().sum(1))


def tiles_of(pictures: Tensor, patches: int) -> Tensor:
    """Pictures [n, 3, H, W] to their patches [n, J, 3, a, a]."""
    side = math.isqrt(patches)
    if side * side != patches:
        raise InputError(f"The encoder gives {patches} patches, which is no square grid. Use tokens.kind=dvae.")
    shrunk = functional.adaptive_avg_pool2d(pictures, side * _TILE)
    return rearrange(shrunk, "n c (h a) (w b) -> n (h w) c a b", h=side, w=side)


def fit_codebook(points: Tensor, tiles: Tensor, codes: int) -> PatchCodebook:
    """Lloyd's algorithm on patch features [n, D], whose pixels are `tiles` [n, 3, a, a]."""
    # Blank walls give many equal patches, and equal starting centres would never part.
    _, kind = (points @ torch.linspace(1, 2, points.shape[1], device=points.device)).unique(return_inverse=True)
    distinct = kind.new_zeros(int(kind.max()) + 1).scatter_reduce_(0, kind, torch.arange(len(kind)).to(kind), "amax")
    if len(distinct) < codes:
        raise InputError(f"The sample has only {len(distinct)} distinct patches. Lower tokens.codes from {codes}.")
    start = distinct[torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0))[:codes]]
    centres, means = points[start], tiles[start]

    def average(values: Tensor, before: Tensor) -> Tensor:
        members = torch.bincount(nearest, minlength=codes).view(-1, *[1] * (values.dim() - 1))
        return torch.where(members > 0, torch.zeros_like(before).index_add_(0, nearest, values) / members, before)

    for _ in range(_ROUNDS):
        nearest = torch.cat([_nearness(some, centres).max(1).indices for some in points.split(4096)])
        centres = average(points, centres)
    best = torch.cat([_nearness(some, centres).topk(2).values for some in points.split(4096)])
    return PatchCodebook(centres, average(tiles, means), (best[:, 0] - best[:, 1]).median().clamp(min=1e-6))
