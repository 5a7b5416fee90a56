"""HAMT, the history-aware multimodal transformer (Chen et al., 2021)."""

import torch
from torch import Tensor

from vlnlab.models.backbone import Backbone, Readout, Sight, Want, is_visited
from vlnlab.models.hamt_inputs import STOP, History, ObjectTokens, Observation
from vlnlab.models.layers import CrossStack, Head
from vlnlab.models.packing import Stream, join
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
from vlnlab.world.types import Panorama, Situation


class Hamt(Backbone):
    def __init__(self, model: ModelSettings) -> None:
        super().__init__(model)
        self.options = model.hamt
        self.observation, self.history = Observation(model), History(model)
        self.layers = CrossStack(model)
        self.action = Head(model.width, 1, model.dropout)
        if model.object_width:
            self.objects, self.grounding = ObjectTokens(model), Head(model.width, 1, model.dropout)

    def remember(self, pano: Panorama, sight: Sight) -> Tensor:
        return self.history.remember(pano)

    def fuse(
        self, text: TextCode, memory: Tensor | None, pano: Panorama, sight: Sight, at: Situation, want: Want
    ) -> Readout:
        # Columns: history [CLS], T steps, then unless finished STOP, K neighbours, 36 views and O objects.
        parts, visited = [self.history(memory, at)], is_visited(pano.neighbours, at)
        if not at.finished:
            parts.append(self.observation(pano, visited))
            if pano.objects is not None:
                kind = self.observation.roles.weight[STOP] + self.observation.kind
                parts.append(self.objects(pano, pano.objects, kind))
        vision = join(parts)
        stop = 1 + at.trail.shape[1]
        actions = slice(stop, stop + 1 + pano.neighbours.shape[1])
        objects = slice(actions.stop + pano.views.shape[1], None)

        grounds = want.grounding or (want.policy and self.options.stop == "object_index")
        cells = panorama_cells(pano, want, stop + 1, objects.start)
        if want.trail is not None:
            item, step = want.trail.nonzero(as_tuple=True)
            cells["trail"] = (item, 1 + step)
        wanted = wanted_cells(vision[1], [slice(1)] + [actions] * want.policy + [objects] * grounds, cells)
        (tokens, layout), first_word, words = self._mix(text, vision, wanted, at, want)

        first_step, crossed = layout.read(tokens, 0), self.options.text_update == "cross"
        policies, grounding = {}, None
        if grounds and pano.objects is not None:
            scores = score_columns(self.grounding, tokens, layout, objects, first_word)
            grounding = object_policy(pano.objects.present, scores)
        if want.policy:
            gate = {"text": first_word, "history": first_step, "plain": None}[self.options.action]
            scores = score_columns(self.action, tokens, layout, actions, gate)
            if grounding is not None and self.options.stop == "object_index":
                scores = torch.cat([grounding.logits.argmax(1, keepdim=True), scores[:, 1:]], 1)
            policies["local"] = neighbour_policy(pano, scores, None if self.revisit else visited)
        return Readout(
            policies,
            grounding if want.grounding else None,
            # Text that never sees the walk cannot summarise it.
            summary=(first_word if crossed else first_step) if want.summary else None,
            state=(first_word * first_step if crossed else first_step) if want.state else None,
            words=words,
            **read_cells((tokens, layout), cells),
        )

    def _mix(
        self, text: TextCode, vision: Stream, wanted: Tensor, at: Situation, want: Want
    ) -> tuple[Stream, Tensor, Tensor | None]:
        """The wanted visual tokens, the text's [CLS] and the wanted words."""
        crossed, words = self.options.text_update == "cross", None
        if crossed or want.words is not None:
            asked = torch.zeros_like(text.layout.present[at.text_row]) if want.words is None else want.words.clone()
            asked[:, 0] = True
            mixed, (tokens, layout) = self._both_ways(text.for_rows(at.text_row), vision, asked, wanted)
            words = None if want.words is None else tokens.index_select(0, layout.rows[want.words])
            if crossed:
                return mixed, layout.read(tokens, 0), words
        first_word = text.layout.take(at.text_row).read(text.tokens, 0)
        return self._one_way(text, at.text_row, vision, wanted), first_word, words

    def _both_ways(self, text: Stream, vision: Stream, asked: Tensor, wanted: Tensor) -> tuple[Stream, Stream]:
        for layer, kept in self.layers.each(wanted):
            to_text, to_vision = layer.cross.exchange(vision, text)
            vision = layer.vision(to_text, vision[1], kept)
            text = layer.text(to_vision, text[1], None if kept is None else asked)
        return vision, text

    def _one_way(self, text: TextCode, text_row: Tensor, vision: Stream, wanted: Tensor) -> Stream:
        read_text, prepare = TextReader(text, text_row, vision[1]), None
        for layer, kept in self.layers.each(wanted):
            attended = read_text(layer.cross, vision[0], prepare)
            vision = layer.vision(attended, vision[1], kept)
            # As released, these layers are not chained: each starts from the text encoder's output.
            prepare = layer.text if self.options.text_update == "static" else None
        return vision
