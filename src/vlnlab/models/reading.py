"""Asking a stream's last layer for a few cells, and reading them out."""

from collections.abc import Callable

import torch
from torch import Tensor

from vlnlab.models.backbone import Policy, Want
from vlnlab.models.packing import Cells, Layout, Stream
from vlnlab.world.types import Panorama


def panorama_cells(pano: Panorama, want: Want, first_sight: int, first_object: int) -> dict[str, Cells]:
    """The cells of the wanted views and objects, in a table whose sights and objects start at these columns."""
    cells = {}
    if want.views is not None:
        item, view = want.views.nonzero(as_tuple=True)
        cells["views"] = (item, first_sight + pano.view_columns()[item, view])
    if want.objects is not None:
        item, column = want.objects.nonzero(as_tuple=True)
        cells["objects"] = (item, first_object + column)
    return cells


def wanted_cells(layout: Layout, columns: list[slice], cells: dict[str, Cells]) -> Tensor:
    wanted = torch.zeros_like(layout.present)
    for some in columns:
        wanted[:, some] = True
    for cell in cells.values():
        wanted[cell] = True
    return wanted


def read_cells(stream: Stream, cells: dict[str, Cells]) -> dict[str, Tensor]:
    tokens, layout = stream
    return {name: tokens.index_select(0, layout.rows[cell]) for name, cell in cells.items()}


def score_columns(
    head: Callable[[Tensor], Tensor], tokens: Tensor, layout: Layout, columns: slice, gate: Tensor | None = None
) -> Tensor:
    """[Q, columns]: the head's score of each token there, first multiplied by its row of `gate` [Q, D]."""
    rows = layout.rows[:, columns]
    asked = Layout.of(rows >= 0)
    chosen = tokens.index_select(0, asked.pack(rows).clamp(min=0))
    scores = head(chosen if gate is None else chosen * gate.index_select(0, asked.cells[0])).squeeze(1)
    return scores.new_zeros(rows.shape).index_put(asked.cells, scores) * asked.present


def neighbour_policy(pano: Panorama, scores: Tensor, barred: Tensor | None = None) -> Policy:
    """Stop, then the K neighbours."""
    options = torch.cat([pano.node[:, None], pano.neighbours], 1)
    legal = options >= 0
    if barred is not None:
        legal[:, 1:] &= ~barred
    return Policy(options, scores, legal)


def object_policy(present: Tensor, scores: Tensor) -> Policy:
    rows = torch.arange(present.shape[1], device=present.device).expand_as(present)
    return Policy(rows.masked_fill(~present, -1), scores, present)
