"""Whether a direction points into a target's outline."""

import torch
from torch import Tensor

from vlnlab.core.geometry import wrap


def points_inside(direction: Tensor, centre: Tensor, corners: Tensor) -> Tensor:
    """[B] bool, for (heading, elevation) directions [B, 2] and outlines [B, 4, 2] around centres [B, 2].

    Headings are measured from the centre, so an outline may cross heading 0. Its border is outside.
    """
    x = wrap(corners[..., 0] - centre[:, :1]) - wrap(direction[:, :1] - centre[:, :1])
    y = corners[..., 1] - direction[:, 1:]
    next_x, next_y = x.roll(-1, 1), y.roll(-1, 1)
    turn = x * next_y - next_x * y
    crosses = ((y > 0) != (next_y > 0)) & ((turn > 0) == (next_y > y))
    on_border = (turn == 0) & (x * next_x + y * next_y <= 0)
    return (crosses.sum(1) % 2 == 1) & ~on_border.any(1) & ~torch.isnan(turn).any(1)
