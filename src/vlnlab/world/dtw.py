"""Dynamic time warping against a reference path, one walked node at a time."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from vlnlab.core.rows import count
from vlnlab.world.atlas import Atlas

SUCCESS_METRES = 3.0


def warping_costs(atlas: Atlas, paths: Tensor, reference: Tensor) -> Tensor:
    """[B, P]: the cost of warping each prefix of `paths` onto all of `reference`. Padding repeats a cost."""
    # Padding in the reference lies to the right of the cell that is read, so its cost has no effect.
    costs = atlas.distance(paths[:, :, None], reference[:, None]).nan_to_num(posinf=0)  # [B, P, R]
    totals = costs.cumsum(-1)
    row, rows = totals[:, 0], [totals[:, 0]]
    for index in range(1, paths.shape[1]):
        diagonal = pad(row[:, :-1], (1, 0), value=torch.inf)
        entering = costs[:, index] + torch.minimum(row, diagonal)
        # Moving along the row adds a running sum, so the scan over columns is one cumulative minimum.
        extended = totals[:, index] + (entering - totals[:, index]).cummin(1).values
        row = torch.where(paths[:, index, None] >= 0, extended, row)
        rows.append(row)
    end = (count(reference) - 1)[:, None, None].expand(-1, len(rows), 1)
    return torch.stack(rows, 1).gather(2, end).squeeze(2)


def prefix_ndtw(atlas: Atlas, paths: Tensor, reference: Tensor) -> Tensor:
    """[B, P]: nDTW after each node."""
    return torch.exp(-warping_costs(atlas, paths, reference) / (SUCCESS_METRES * count(reference))[:, None])
