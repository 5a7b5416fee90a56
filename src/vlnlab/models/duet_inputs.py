"""DUET's tokens: the encoded panorama, and the map's nodes."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vlnlab.core.geometry import angle_code
from vlnlab.models.dropout import Dropout
from vlnlab.models.layers import EPS, PreNormLayer, Projection, Shape, Stack, table
from vlnlab.models.packing import Layout, Stream, join
from vlnlab.settings.model import ModelSettings
from vlnlab.world.types import MapView, Panorama, Situation, egocentric_code

CONTEXT, NAVIGABLE, OBJECT = range(3)
_METRES, _HOPS = 30.0, 10.0


class PanoramaEncoder(nn.Module):
    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        assert model.view_width is not None
        self.relative = model.duet.relative_angles
        self.image, self.place = Projection(model.view_width, model.width), Projection(7, model.width)
        own = model.duet.own_object_projection or model.object_width != model.view_width
        self.object_image = Projection(model.object_width, model.width) if model.object_width and own else None
        self.roles = table(3, model.width, model.table_init)
        self.kind = nn.Parameter(torch.zeros(model.width))
        self.norm, self.dropout = nn.LayerNorm(model.width, EPS), Dropout(model.dropout)
        self.feature_dropout = Dropout(model.feature_dropout)
        self.layers = Stack(model.panorama_layers, replace(Shape.of(model), eps=1e-5), PreNormLayer)
        self.final_norm = nn.LayerNorm(model.width, EPS) if model.panorama_layers else nn.Identity()

    def forward(self, pano: Panorama) -> Stream:
        """A table of K neighbours, 36 views and O objects."""
        present, views, angles = pano.sights()
        seen = Layout.of(present)
        item, column = seen.cells
        images = self.image(self.feature_dropout(pano.views[item, seen.pack(views)].float()))
        places = pad(seen.pack(self._code(pano, angles)), (0, 3), value=1)
        parts = [(images + self.place(places) + self.roles((column < pano.neighbours.shape[1]) * NAVIGABLE), seen)]
        if (objects := pano.objects) is not None:
            seen = Layout.of(objects.present)
            width, height = seen.pack(objects.boxes[:, :, 2:] - objects.boxes[:, :, :2]).unbind(1)
            size = torch.stack([height, width, height * width], 1)
            images = (self.object_image or self.image)(self.feature_dropout(seen.pack(objects.features).float()))
            places = torch.cat([seen.pack(self._code(pano, objects.directions)), size], 1)
            parts.append((images + self.place(places) + self.roles.weight[OBJECT], seen))
        summed, layout = join(parts)
        tokens = self.dropout(self.norm(summed + self.kind))
        return self.final_norm(self.layers(tokens, layout)), layout

    def _code(self, pano: Panorama, angles: Tensor) -> Tensor:
        if self.relative:
            return pano.relative_code(angles, tilt=True)
        return angle_code(angles) * pano.has_angles[:, None, None]


def node_positions(known: MapView, pano: Panorama) -> Tensor:
    """[Q, M, 7]: each node's direction and distances from the agent."""
    codes = egocentric_code(known.angles, pano.facing, tilt=True)
    return torch.cat([codes, known.ranges[:, :, :2] / _METRES, known.ranges[:, :, 2:] / _HOPS], 2)


def slots_of(nodes: Tensor, known: MapView) -> Tensor:
    """The map slot of each of nodes [Q, ...]."""
    return (nodes.flatten(1)[:, :, None] == known.nodes[:, None]).max(2).indices.view_as(nodes)


def last_visits(known: MapView, at: Situation) -> Tensor:
    """[Q, M]: the latest step at which the agent stood on each node, or -1."""
    there = (known.nodes[:, :, None] == at.trail[:, None]) & (at.trail[:, None] >= 0)
    return (there * torch.arange(1, at.trail.shape[1] + 1, device=there.device)).amax(2) - 1


def node_features(
    known: MapView, layout: Layout, at: Situation, latest: Tensor, memory: Tensor | None, current: Tensor
) -> Tensor:
    """Packed [N, D]: a visited node is its latest pooled panorama, any other the mean of its sightings.

    Only a row's own trail is read, so that a later step cannot reach an earlier decision.
    """
    kept = current if memory is None else torch.cat([memory, current])  # [S, 1 + K, D]
    own_row = torch.arange(len(kept) - len(current), len(kept), device=kept.device)
    rows = at.memory_rows.scatter(1, at.step[:, None], own_row[:, None])
    shown = torch.cat([at.trail[:, :, None], known.sighted], 2)  # [Q, T, 1 + K]: what each kept token shows
    slots = slots_of(shown, known)
    visit = latest.gather(1, slots.flatten(1)).view_as(slots)
    counts_now = visit < 0
    counts_now[:, :, 0] = visit[:, :, 0] == torch.arange(shown.shape[1], device=shown.device)
    counted = Layout.of((counts_now & (shown >= 0)).flatten(1))
    tokens = rows[:, :, None] * kept.shape[1] + torch.arange(kept.shape[1], device=kept.device)
    sources = kept.flatten(0, 1).index_select(0, counted.pack(tokens.flatten(1)).clamp(min=0))
    # Row 0 takes whatever does not count.
    target = counted.pack((layout.rows.gather(1, slots.flatten(1)) + 1) * counted.present)
    total = sources.new_zeros(1 + layout.size, sources.shape[1]).index_add(0, target, sources)
    sightings = target.new_zeros(len(total)).index_add(0, target, torch.ones_like(target))
    return total[1:] / sightings[1:, None].clamp(min=1)
