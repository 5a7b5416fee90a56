"""Dynamic time warping against a reference path, one walked node at a time."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from vlnlab.core.rows import count, pick
from vlnlab.world.atlas import Atlas

SUCCESS_METRES = 3.0


def warping_table(atlas: Atlas, paths: Tensor, reference: Tensor, before: Tensor | None = None) -> Tensor:
    """[B, P, R]: the cost of warping each prefix of `paths` onto each of `reference`. Padding repeats a row.

    `before` [B, R] is the last row of a walk that the paths go on from.
    """
    # Padding in the reference lies to the right of the cell that is read, so its cost has no effect.
    costs = atlas.distance(paths[:, :, None], reference[:, None]).nan_to_num(posinf=0)
    totals = costs.cumsum(-1)
    row, rows = (totals[:, 0], [totals[:, 0]]) if before is None else (before, [])
    for index in range(len(rows), paths.shape[1]):
        diagonal = pad(row[:, :-1], (1, 0), value=torch.inf)
        entering = costs[:, index] + torch.minimum(row, diagonal)
        # Moving along the row adds a running sum, so the scan over columns is one cumulative minimum.
        extended = totals[:, index] + (entering - totals[:, index]).cummin(1).values
        row = torch.where(paths[:, index, None] >= 0, extended, row)
        rows.append(row)
    return torch.stack(rows, 1)


def warping_costs(atlas: Atlas, paths: Tensor, reference: Tensor, before: Tensor | None = None) -> Tensor:
    """[B, P]: the cost of warping each prefix of `paths` onto all of `reference`."""
    return pick(warping_table(atlas, paths, reference, before).mT, count(reference) - 1)


def prefix_ndtw(atlas: Atlas, paths: Tensor, reference: Tensor) -> Tensor:
    """[B, P]: nDTW after each node."""
    return torch.exp(-warping_costs(atlas, paths, reference) / (SUCCESS_METRES * count(reference))[:, None])
