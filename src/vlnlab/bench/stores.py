"""Stores of random values, for timing and for trying a recipe without its features."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from vlnlab.core.geometry import VIEWS
from vlnlab.store.lmdb import Arrays, Description, Store, write_store
from vlnlab.store.patches import PatchTokens

_ENCODER = "random"
_DISTINCT = 256  # panoramas; drawing is slower than writing


def random_views(path: Path, keys: Sequence[str], width: int, classes: int = 1000) -> Store:
    random = np.random.default_rng(0)
    widths = {"features": width, "logits": classes}
    drawn = [
        {name: random.standard_normal((VIEWS, n), np.float32).astype(np.float16) for name, n in widths.items() if n}
        for _ in range(min(len(keys), _DISTINCT))
    ]
    entries = zip(keys, cycle(drawn))
    return write_store(path, Description("views", _ENCODER), entries)


def random_tokens(path: Path, keys: Sequence[str], vocabulary: int = 8192, patches: int = 196, kept: int = 16) -> Store:
    generator = torch.Generator().manual_seed(0)

    def entries() -> Iterator[tuple[str, Arrays]]:
        for key in keys:
            # Each patch keeps half of its mass, and spreads the rest evenly.
            codes = torch.randint(vocabulary, (VIEWS, patches, kept), generator=generator)
            probabilities = torch.full(codes.shape, 0.5 / kept)
            mean = torch.full((VIEWS, vocabulary), 0.5 / vocabulary)
            mean.scatter_add_(1, codes.flatten(1), probabilities.flatten(1) / patches)
            yield key, PatchTokens(mean, codes, probabilities).arrays()

    return write_store(path, Description("tokens", _ENCODER), entries())
