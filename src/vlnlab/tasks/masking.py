"""Hiding parts of a batch. Raw views are masked before any token is made, so no copy gives one away."""

import torch
from torch import Tensor

from vlnlab.core.rows import pick
from vlnlab.tasks.task import Batch

_BLANK_FEATURES = 0.3
_BLANK_ANGLES = 0.43  # of the rest, so again 30% in all


def draw_mask(allowed: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """Picks allowed cells [B, n] at `rate`, and at least one in each row that has any."""
    draws = torch.rand(allowed.shape, generator=generator).masked_fill(~allowed, 2)
    return allowed & ((draws < rate) | (draws == draws.amin(1, keepdim=True)))


def mask_steps(batch: Batch, rate: float, generator: torch.Generator) -> tuple[Batch, Tensor, Tensor]:
    """Blanks whole panoramas of finished walks. Returns the node and the view faced at each masked step."""
    at, pano = batch.at, batch.pano
    masked = draw_mask(at.trail >= 0, rate, generator)
    # A second visit to a masked node would show the same views.
    hidden = ((at.trail[:, :, None] == at.trail[:, None]) & masked[:, None]).any(2)
    pano = pano.but(views=pano.views.index_fill(0, at.memory_rows[hidden], 0))
    rows = at.memory_rows[masked]
    return batch.but(pano=pano, want=batch.want.but(trail=masked)), pano.node[rows], pano.facing[rows]


def _at_current_node(batch: Batch) -> tuple[Tensor, Tensor]:
    """Every row of `pano` that shows a walk's current node, earlier visits included, and that walk."""
    at = batch.at
    walk, step = (at.trail == pick(at.trail, at.step)[:, None]).nonzero(as_tuple=True)
    return torch.where(step == at.step[walk], batch.current[walk], at.memory_rows[walk, step]), walk


def hide_views(batch: Batch, masked: Tensor) -> Batch:
    """Blanks views [Q, 36] of each walk's current node."""
    rows, walk = _at_current_node(batch)
    views = batch.pano.views.index_put((rows,), batch.pano.views[rows] * ~masked[walk, :, None])
    return batch.but(pano=batch.pano.but(views=views))


def mask_views(batch: Batch, rate: float, generator: torch.Generator) -> tuple[Batch, Tensor, Tensor]:
    """Masks some current views. Returns the node and the index of each."""
    current = batch.pano[batch.current]
    masked = draw_mask(current.view_columns() >= 0, rate, generator)
    walk, view = masked.nonzero(as_tuple=True)
    return hide_views(batch, masked).but(want=batch.want.but(views=masked)), current.node[walk], view


def mask_objects(batch: Batch, rate: float, generator: torch.Generator) -> tuple[Batch, Tensor, Tensor]:
    """Masks some current objects. Returns the node and the row of each."""
    objects = batch.pano.objects
    assert objects is not None
    masked = draw_mask(objects.present[batch.current], rate, generator)
    rows, walk = _at_current_node(batch)
    features = objects.features.index_put((rows,), objects.features[rows] * ~masked[walk, :, None])
    pano = batch.pano.but(objects=objects.but(features=features))
    walk, column = masked.nonzero(as_tuple=True)
    return batch.but(pano=pano, want=batch.want.but(objects=masked)), pano.node[batch.current[walk]], column


def blank_at_random(batch: Batch, generator: torch.Generator) -> Batch:
    """Hides the current features, or else the current angles, so that the agent leans on neither alone."""
    first, second = torch.rand(2, len(batch.current), generator=generator)
    features, angles = first < _BLANK_FEATURES, (first >= _BLANK_FEATURES) & (second < _BLANK_ANGLES)
    pano = batch.pano.but(
        views=batch.pano.views.index_fill(0, batch.current[features], 0),
        has_angles=batch.pano.has_angles.index_fill(0, batch.current[angles], False),
    )
    return batch.but(pano=pano)
