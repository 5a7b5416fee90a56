"""DUET, the dual-scale graph transformer (Chen et al., 2022)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vlnlab.models.backbone import Backbone, Policy, Readout, Sight, Want
from vlnlab.models.duet_inputs import PanoramaEncoder, last_visits, node_features, node_positions, slots_of
from vlnlab.models.layers import CrossStack, Head, Projection, table
from vlnlab.models.packing import Layout, Ordered, Stream, join, one_each
from vlnlab.models.reading import (
    neighbour_policy,
    object_policy,
    panorama_cells,
    read_cells,
    score_columns,
    wanted_cells,
)
from vlnlab.models.text import TextCode, TextReader
from vlnlab.settings.model import ModelSettings
from vlnlab.world.types import MapView, Panorama, Situation


class Branch(nn.Module):
    """One scale: a table of STOP and then its tokens, each with a position."""

    def __init__(self, model: ModelSettings, position_width: int) -> None:
        super().__init__()
        self.position = Projection(position_width, model.width)
        self.layers = CrossStack(model, model.duet.words)
        self.action = Head(model.width, 1)

    def place(self, stop: Tensor, tokens: Tensor, layout: Ordered, positions: Tensor) -> Stream:
        """`positions` [Q, 1 + columns, n] has STOP's first."""
        stops = stop + self.position(positions[:, 0])
        return join([one_each(stops), (tokens + self.position(layout.pack(positions[:, 1:])), layout)])

    def forward(
        self, text: TextCode, text_row: Tensor, stream: Stream, wanted: Tensor, bias: Tensor | None = None
    ) -> Stream:
        read_text = TextReader(text, text_row, stream[1])
        for layer, kept in self.layers.each(wanted):
            attended = read_text(layer.cross, stream[0])
            stream = layer.vision(attended, stream[1], kept, bias)
        return stream

    def words(self, text: Stream, stream: Stream, wanted: Tensor) -> Tensor:
        """The text attends to this branch's inputs, which stay as they are."""
        for layer, kept in self.layers.each(wanted):
            attended = layer.cross(*text, layer.cross.key_value(stream[0]), stream[1])
            text = layer.text(attended, text[1], kept)
        return text[0].index_select(0, text[1].rows[wanted])


class Duet(Backbone):
    mapped = True
    revisits = False
    walks_back = True

    def __init__(self, model: ModelSettings) -> None:
        super().__init__(model)
        self.panorama = PanoramaEncoder(model)
        self.local, self.coarse = Branch(model, 14), Branch(model, 7)
        self.steps = table(model.step_table, model.width, model.table_init)
        self.distance_weight = nn.Parameter(torch.zeros(())) if model.duet.distance_bias else None
        self.balance = Head(model.width, 1, inputs=2 * model.width) if model.duet.fusion == "dynamic" else None
        if model.object_width:
            self.grounding = Head(model.width, 1)

    def see(self, pano: Panorama) -> Sight:
        return self.panorama(pano)

    def remember(self, pano: Panorama, sight: Sight) -> Tensor:
        """[S, 1 + K, D]: the pooled panorama, then the neighbours' tokens."""
        assert sight is not None
        tokens, layout = sight
        return torch.cat([layout.mean(tokens)[:, None], layout.read(tokens, slice(pano.neighbours.shape[1]))], 1)

    def fuse(
        self, text: TextCode, memory: Tensor | None, pano: Panorama, sight: Sight, at: Situation, want: Want
    ) -> Readout:
        assert sight is not None and at.map is not None
        known, latest = at.map, last_visits(at.map, at)
        positions, slots = node_positions(known, pano), slots_of(pano.neighbours, known)
        local = self._local_inputs(pano, sight, positions, slots)
        coarse = self._coarse_inputs(known, at, latest, memory, self.remember(pano, sight), positions)
        closed = known.nodes == pano.node[:, None] if self.revisit else latest >= 0

        read, both = {}, want.policy or want.summary or want.state
        if want.words is not None:
            words = text.for_rows(at.text_row)
            read["words"] = self.local.words(words, local, want.words) + self.coarse.words(words, coarse, want.words)
        actions = slice(1 + pano.neighbours.shape[1])
        objects = slice(actions.stop + pano.views.shape[1], None)
        cells = panorama_cells(pano, want, 1, objects.start)
        if both or cells or want.grounding:
            columns = [actions if want.policy else slice(1)] + [objects] * want.grounding
            local = self.local(text, at.text_row, local, wanted_cells(local[1], columns, cells))
            read |= read_cells(local, cells)
        if both or want.trail is not None:
            cells = {}
            if want.trail is not None:
                cells["trail"] = (want.trail.nonzero()[:, 0], 1 + slots_of(at.trail, known)[want.trail])
            wanted = wanted_cells(coarse[1], [slice(1)], cells)
            wanted[:, 1:] |= ~closed & want.policy
            bias = None if self.distance_weight is None else self.distance_weight * pad(known.distances, (1, 0, 1, 0))
            coarse = self.coarse(text, at.text_row, coarse, wanted, bias)
            read |= read_cells(coarse, cells)

        grounding = None
        if want.grounding and pano.objects is not None:
            grounding = object_policy(pano.objects.present, score_columns(self.grounding, *local, objects))
        stops = [layout.read(tokens, 0) for tokens, layout in (coarse, local)]
        return Readout(
            self._policies(pano, known, coarse, local, stops, slots, closed) if want.policy else {},
            grounding,
            summary=stops[0] * stops[1] if want.summary else None,
            state=stops[0] * stops[1] if want.state else None,
            **read,
        )

    def _local_inputs(self, pano: Panorama, sight: Stream, positions: Tensor, slots: Tensor) -> Stream:
        """Every token is told where the start is, and a neighbour's token where that neighbour is."""
        tokens, layout = sight[1].select(sight[0])
        own = positions.take_along_dim(slots[:, :, None], 1) * pano.has_angles[:, None, None]
        own = pad(own, (0, 0, 1, layout.rows.shape[1] - slots.shape[1]))
        both = torch.cat([positions[:, :1].expand_as(own), own], 2)
        return self.local.place(tokens.new_zeros(tokens.shape[1]), tokens, layout, both)

    def _coarse_inputs(
        self, known: MapView, at: Situation, latest: Tensor, memory: Tensor | None, current: Tensor, positions: Tensor
    ) -> Stream:
        layout = Layout.of(known.nodes >= 0)
        step_ids = (at.step_numbers.gather(1, latest.clamp(min=0)) + 1) * (latest >= 0)
        tokens = node_features(known, layout, at, latest, memory, current) + self.steps(layout.pack(step_ids))
        positions = pad(positions, (0, 0, 1, 0))
        positions[:, 0, 1:4:2] = 1  # STOP lies straight ahead, at no distance
        return self.coarse.place(self.steps.weight[0], tokens, layout, positions)

    def _policies(
        self,
        pano: Panorama,
        known: MapView,
        coarse: Stream,
        local: Stream,
        stops: list[Tensor],
        slots: Tensor,
        closed: Tensor,
    ) -> dict[str, Policy]:
        share = 0.5 if self.balance is None else self.balance(torch.cat(stops, 1)).sigmoid()
        far = share * score_columns(self.coarse.action, *coarse, slice(None))
        near = (1 - share) * score_columns(self.local.action, *local, slice(1 + slots.shape[1]))
        # A node that is no neighbour is reached by going back, so it gets the visited neighbours' scores.
        is_neighbour = (known.nodes[:, :, None] == pano.neighbours[:, None]) & (pano.neighbours[:, None] >= 0)
        backtrack = (near[:, 1:] * closed.gather(1, slots)).sum(1, keepdim=True)
        carried = torch.where(is_neighbour.any(2), (is_neighbour * near[:, None, 1:]).sum(2), backtrack)
        options = torch.cat([pano.node[:, None], known.nodes], 1)
        legal = pad((known.nodes >= 0) & ~closed, (1, 0), value=True)
        return {
            "fused": Policy(options, far + torch.cat([near[:, :1], carried], 1), legal),
            "global": Policy(options, far, legal),
            "local": neighbour_policy(pano, near),
        }
