"""Dropout. On a CPU, drawing the mask is most of its cost, so one 64-bit draw serves four elements."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vlnlab.core.devices import on_host


def draw_kept(shape: torch.Size, rate: float) -> Tensor:
    """Bytes that are 0 with probability `rate`, and otherwise 1."""
    # Twice as fast as torch's generator, which still decides every draw through the seed.
    draws = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(shape.numel() // 4 + 1)
    kept = draws.view(np.uint16)[: shape.numel()] >= round(rate * 2**16)
    return torch.from_numpy(kept.view(np.uint8).reshape(shape))


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        """The dropped values, added to `residual` if there is one."""
        if not (self.training and self.rate and on_host(values)):
            dropped = functional.dropout(values, self.rate) if self.training and self.rate else values
            return dropped if residual is None else residual + dropped
        kept, scale = draw_kept(values.shape, self.rate), 1 / (1 - self.rate)
        return (values * kept).mul_(scale) if residual is None else residual.addcmul(values, kept, value=scale)
