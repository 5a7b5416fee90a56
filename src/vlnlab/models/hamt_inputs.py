"""HAMT's tokens: the current observation, the history and objects."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vlnlab.core.geometry import VIEWS, view_angles
from vlnlab.core.rows import pick
from vlnlab.models.dropout import Dropout
from vlnlab.models.layers import EPS, Projection, Shape, Stack, linear, table
from vlnlab.models.packing import Layout, Stream, join, one_each
from vlnlab.settings.model import ModelSettings
from vlnlab.store.table import Objects
from vlnlab.world.types import Panorama, Situation

CONTEXT, NAVIGABLE, STOP, VISITED = range(4)


class Features(nn.Module):
    """Raw view features after feature dropout and, in VLN-SIG, a residual adapter."""

    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        assert model.view_width is not None
        self.dropout, self.adapted = Dropout(model.feature_dropout), model.hamt.adapter
        if self.adapted:
            self.before, self.between = (Dropout(rate) for rate in model.hamt.adapter_dropout)
            self.hidden, self.output = (linear(model.view_width, model.view_width) for _ in range(2))
            self.norm = nn.LayerNorm(model.view_width)

    def forward(self, raw: Tensor) -> Tensor:
        features = self.dropout(raw.float())
        if not self.adapted:
            return features
        return self.norm(features + self.output(self.between(self.hidden(self.before(features)).relu_())))


class Observation(nn.Module):
    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        assert model.view_width is not None
        self.features, self.has_stop = Features(model), model.hamt.stop == "token"
        self.image, self.angle = Projection(model.view_width, model.width), Projection(4, model.width)
        self.marks_visited = model.hamt.mark_visited
        self.roles = table(3 + self.marks_visited, model.width, model.table_init)
        self.kind = nn.Parameter(torch.zeros(model.width))
        self.norm, self.dropout = nn.LayerNorm(model.width, EPS), Dropout(model.dropout)

    def forward(self, pano: Panorama, visited: Tensor) -> Stream:
        """A table of STOP, K neighbours and 36 views. STOP has zeros for its image and angles."""
        present, views, angles = pano.sights()
        layout = Layout.of(pad(present, (1, 0), value=self.has_stop))
        item, column = layout.cells
        moves = (column > 0)[:, None]
        raw = pano.views[item, views[item, column - 1]] * moves
        codes = pano.relative_code(angles)[item, column - 1] * moves
        neighbours = torch.where(visited & self.marks_visited, VISITED, NAVIGABLE)
        role = pad(pad(neighbours, (1, 0), value=STOP), (0, VIEWS), value=CONTEXT)[item, column]
        summed = self.image(self.features(raw)) + self.angle(codes) + self.roles(role) + self.kind
        return self.dropout(self.norm(summed)), layout


class History(nn.Module):
    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        assert model.view_width is not None
        self.features = Features(model)
        self.image, self.angle = Projection(model.view_width, model.width), Projection(4, model.width)
        self.panorama_image = Projection(model.view_width, model.width)
        if model.panorama_layers:
            self.panorama_angle = Projection(4, model.width)
        self.panorama_dropout = Dropout(model.dropout * model.hamt.panorama_dropout)
        self.panorama = Stack(model.panorama_layers, Shape.of(model))
        self.start, self.kind = (nn.Parameter(torch.zeros(model.width)) for _ in range(2))
        self.steps = table(model.step_table, model.width, model.table_init)
        self.norm, self.dropout = nn.LayerNorm(model.width, EPS), Dropout(model.dropout)
        self.requires_grad_(not model.hamt.freeze_history)

    def remember(self, pano: Panorama) -> Tensor:
        """[S, D]: the view faced plus the pooled panorama."""
        faced = self.image(self.features(pick(pano.views, pano.facing)))
        if not len(self.panorama):
            return faced + self.panorama_image(self.features(pano.views.mean(1, dtype=torch.float32)))
        grid = view_angles(torch.arange(VIEWS, device=faced.device)).expand(len(pano), -1, -1)
        tokens = self.panorama_image(self.features(pano.views)) + self.panorama_angle(pano.relative_code(grid))
        layout = Layout.full(len(pano), VIEWS, faced.device)
        return faced + self.panorama(self.panorama_dropout(tokens.flatten(0, 1)), layout).view_as(tokens).mean(1)

    def forward(self, memory: Tensor | None, at: Situation) -> Stream:
        """A table of the [CLS] token and T past steps."""
        past = Layout.of(at.memory_rows >= 0)
        steps = self.start.new_zeros(past.size, len(self.start))
        if memory is not None:
            steps = memory.index_select(0, past.pack(at.memory_rows).clamp(min=0)) + self.angle(past.pack(at.turns))
            steps = steps + self.steps(past.pack(at.step_numbers * past.present))
        summed, layout = join([one_each(self.start.expand(len(at), -1)), (steps, past)])
        return self.dropout(self.norm(summed + self.kind)), layout


class ObjectTokens(nn.Module):
    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        assert model.object_width is not None
        self.image = Projection(model.object_width, model.width)
        self.angle, self.box = Projection(4, model.width), Projection(5, model.width)
        self.norm = nn.LayerNorm(model.width, EPS)
        self.dropout, self.feature_dropout = Dropout(model.dropout), Dropout(model.feature_dropout)

    def forward(self, pano: Panorama, objects: Objects, kind: Tensor) -> Stream:
        """A node without objects gets one token of zeros."""
        present = objects.present.clone()
        present[:, 0] = True
        layout = Layout.of(present)
        codes = pano.relative_code(view_angles(objects.views)) * objects.present[:, :, None]
        boxes = layout.pack(objects.boxes)
        area = (boxes[:, 2:] - boxes[:, :2]).prod(1, keepdim=True)
        features = self.feature_dropout(layout.pack(objects.features).float())
        summed = self.image(features) + self.angle(layout.pack(codes))
        summed = summed + self.box(torch.cat([boxes, area], 1)) + kind
        return self.dropout(self.norm(summed)), layout
