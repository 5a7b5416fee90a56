"""Per-patch token probabilities in compact form.

A view keeps its exact mean distribution and each patch's most probable codes. The mass that a patch's kept
codes leave over takes the shape of the view's mean leftover, so uniform weights give back the exact mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.core.rows import Rows
from vlnlab.store.lmdb import Store


@dataclass(frozen=True)
class PatchTokens(Rows):
    mean: Tensor  # [n, V]
    codes: Tensor | None = None  # [n, J, kept], most probable first
    probabilities: Tensor | None = None  # [n, J, kept]

    @classmethod
    def compress(cls, dense: Tensor, kept: int) -> "PatchTokens":
        """From every patch's full distribution [n, J, V]."""
        probabilities, codes = dense.topk(kept, dim=-1)
        return cls(dense.mean(1), codes, probabilities)

    def arrays(self) -> dict[str, np.ndarray]:
        """The entry of a token store, when the rows are one viewpoint's 36 views."""
        entry = {"mean": self.mean.half(), "frequency": self.mean.float().mean(0)}
        if self.codes is not None and self.probabilities is not None:
            entry |= {"codes": self.codes.short(), "probabilities": self.probabilities.half()}
        return {name: values.cpu().numpy() for name, values in entry.items()}

    def weighted(self, weights: Tensor) -> Tensor:
        """The sum over patches of weight [n, J] times distribution: [n, V]."""
        assert self.codes is not None and self.probabilities is not None
        codes, probabilities = self.codes.flatten(1), self.probabilities

        def kept_mass(scale: Tensor | float) -> Tensor:
            return torch.zeros_like(self.mean).scatter_add_(1, codes, (scale * probabilities).flatten(1))

        leftover = (self.mean - kept_mass(1 / weights.shape[1])).clamp_(min=0)
        spare = (1 - probabilities.sum(-1)).clamp_(min=0)  # [n, J]
        share = (weights * spare).sum(1) / spare.mean(1).clamp(min=1e-12)
        return kept_mass(weights[..., None]).addcmul_(leftover, share[:, None])


class TokenTable:
    def __init__(self, store: Store, keys: Sequence[str]) -> None:
        self.store, self.keys = store, keys
        self.vocabulary = store.shape("mean")[-1]
        self.patches = store.shape("codes")[1] if store.has("codes") else 0

    def gather(self, nodes: Tensor, views: Tensor, per_patch: bool = True) -> PatchTokens:
        keys, rows = [self.keys[node] for node in nodes.tolist()], views.tolist()

        def read(name: str, dtype: torch.dtype) -> Tensor:
            return torch.from_numpy(self.store.read(name, keys, rows)).to(nodes.device, dtype)

        mean = read("mean", torch.float32)
        if not per_patch:
            return PatchTokens(mean)
        return PatchTokens(mean, read("codes", torch.long), read("probabilities", torch.float32))

    def likeliest(self, nodes: Tensor, views: Tensor) -> Tensor:
        """Each patch's token [n, J]. One that keeps no code has its view's likeliest."""
        stored = self.gather(nodes, views)
        assert stored.codes is not None and stored.probabilities is not None
        return stored.codes[..., 0].where(stored.probabilities[..., 0] > 0, stored.mean.argmax(1, keepdim=True))

    def frequencies(self, nodes: Tensor) -> Tensor:
        """How often each token occurs at these nodes [V]; sums to 1."""
        total = torch.zeros(self.vocabulary, dtype=torch.float64)
        for chunk in nodes.split(1024):
            keys = [self.keys[node] for node in chunk.tolist()]
            total += torch.from_numpy(self.store.read("frequency", keys)).double().sum(0)
        return (total / total.sum()).float()


def read_frequencies(file: Path, vocabulary: int) -> Tensor:
    """VLN-SIG's visual_token_count.npy, as shares [V]."""
    try:
        counts = torch.from_numpy(np.load(file).reshape(vocabulary)).float()
        if not (counts.min() >= 0 and 0 < counts.sum() < torch.inf):
            raise ValueError("some are negative or not finite")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{file}: not {vocabulary} token frequencies ({error}). Leave the file out.") from None
    return counts / counts.sum()
