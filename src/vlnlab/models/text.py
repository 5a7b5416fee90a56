"""The instruction encoder."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from vlnlab.core.devices import on_host
from vlnlab.core.files import build_once, digest, replacing
from vlnlab.core.rows import count
from vlnlab.models.dropout import Dropout
from vlnlab.models.layers import EPS, Attention, Shape, Stack, linear, table
from vlnlab.models.packing import Layout, Ordered, Stream
from vlnlab.settings.model import ModelSettings

_WORD_SCALE = 0.25
_WAVES, _REACHES = 8, (1, 3, 8, 20, 50)


@dataclass(frozen=True)
class TextCode:
    tokens: Tensor  # [N, D] packed
    layout: Layout  # [B, L]
    # Keys and values by the attention that made them: text that is never updated is projected once.
    keys: dict[Attention, Tensor] = field(default_factory=dict)

    def for_rows(self, text_row: Tensor) -> Stream:
        """A copy of the tokens for each decision, for streams that update them."""
        return self.layout.take(text_row).select(self.tokens)


class TextReader:
    """Lets a stream of visual tokens attend to text that stays as it is.

    On a CPU, decisions of one episode share its keys: their queries are put side by side and the keys not repeated.
    """

    def __init__(self, text: TextCode, text_row: Tensor, layout: Layout) -> None:
        self.text = text
        self.layout, episodes = layout.grouped(text_row) if _repeats(text_row) else (layout, text_row)
        self.key_layout = text.layout.take(episodes)

    def __call__(self, attention: Attention, tokens: Tensor, prepare: nn.Module | None = None) -> Tensor:
        """`prepare` is a layer that the text passes before it is projected."""
        text = self.text
        if attention not in text.keys:
            source = text.tokens if prepare is None else prepare(text.tokens, text.layout)[0]
            text.keys[attention] = attention.key_value(source)
        return attention(tokens, self.layout, text.keys[attention], self.key_layout)


def _repeats(text_row: Tensor) -> bool:
    return on_host(text_row) and len(text_row.unique()) < len(text_row)


class LanguageModel(nn.Module):
    """BERT's embeddings and first layers."""

    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        text = model.text
        shape = replace(
            Shape.of(model),
            width=text.width or model.width,
            heads=text.heads or model.heads,
            feedforward=text.feedforward or model.feedforward,
            eps=text.eps or model.eps,
        )
        assert text.vocabulary is not None
        self.words, self.positions = table(text.vocabulary, shape.width), table(text.positions, shape.width)
        self.kind = nn.Parameter(torch.zeros(shape.width))
        self.norm, self.dropout = nn.LayerNorm(shape.width, shape.eps), Dropout(shape.dropout)
        self.layers = Stack(text.layers, shape)

    def forward(self, ids: Tensor, layout: Ordered) -> Tensor:
        summed = self.words(layout.pack(ids).clamp(min=0)) + self.positions(layout.cells[1]) + self.kind
        return self.layers(self.dropout(self.norm(summed)), layout)


class TextEncoder(nn.Module):
    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        self.base, self.cached = LanguageModel(model), model.text.cached
        self.bridged = self.base.words.embedding_dim != model.width or model.text.extra_layers > 0
        if self.bridged:
            self.bridge = linear(self.base.words.embedding_dim, model.width)
            self.word_bridge = linear(self.base.words.embedding_dim, model.width)
            self.positions = linear(_WAVES + 2 * len(_REACHES), model.width)
            self.norm, self.dropout = nn.LayerNorm(model.width, EPS), Dropout(model.dropout)
            self.layers = Stack(model.text.extra_layers, Shape.of(model))
        self.requires_grad_(not model.freeze_text)
        self.base.requires_grad_(not (model.freeze_text or self.cached))
        self.known: dict[bytes, Tensor] = {}  # the base's output, by token ids

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.base.train(mode and not self.cached)
        return self

    def forward(self, ids: Tensor) -> TextCode:
        layout = Layout.of(ids >= 0)
        kept = [self.known.get(key) for key in _keys(ids)] if self.cached and self.known else [None]
        found = [tokens for tokens in kept if tokens is not None]
        if len(found) == len(kept):
            rows = layout.pack(layout.present.flatten().cumsum(0).view_as(ids) - 1)
            tokens = torch.cat(found).to(ids.device).index_select(0, rows)
        else:
            tokens = self.base(ids, layout)
        if self.bridged:
            # A sentence model's outputs blur opposites such as left and right, so the bare word goes in too.
            words = self.base.words(layout.pack(ids).clamp(min=0))
            words = functional.layer_norm(words, tokens.shape[1:]) * _WORD_SCALE
            placed = self.bridge(tokens) + self.word_bridge(words) + self.positions(_places(layout))
            tokens = self.layers(self.dropout(self.norm(placed)), layout)
        return TextCode(tokens, layout)

    @torch.no_grad()
    def memorise(self, ids: Tensor, cache: Path) -> None:
        """Encodes instructions [B, L] ahead, if the base is never trained. Later runs read them from `cache`."""
        if not self.cached:
            return
        ids, device = ids[count(ids).argsort(stable=True)], self.base.kind.device
        inputs = [tensor.cpu().numpy().tobytes() for tensor in (ids, *self.base.state_dict().values())]
        file = cache / f"text-{digest(*inputs, device.type, torch.is_autocast_enabled(device.type))}.pt"

        def encode() -> None:
            self.base.eval()
            encoded, done = torch.empty(int(count(ids).sum()), len(self.base.kind)), 0
            for batch in tqdm(ids.to(device).split(64), desc="encoding instructions", delay=2):
                layout = Layout.of(batch >= 0)
                tokens = self.base(batch, layout)[layout.rows[layout.present]]
                encoded[done : (done := done + len(tokens))] = tokens
            with replacing(file) as scratch:
                torch.save(encoded, scratch)

        build_once(file, file, encode)
        self.known.update(zip(_keys(ids), torch.load(file, mmap=True, weights_only=True).split(count(ids).tolist())))


def _places(layout: Ordered) -> Tensor:
    """[N, 18]: how far through its instruction each token is, and how near either end.

    A walk's progress follows these smoothly, so they take far less training than a table of positions.
    """
    item, position = layout.cells
    final = count(layout.rows)[item] - 1
    waves = torch.arange(1, _WAVES + 1, device=item.device) * torch.pi
    reaches = waves.new_tensor(_REACHES)
    near_ends = [torch.exp(-gap[:, None] / reaches) for gap in (position, (final - position).abs())]
    return torch.cat([torch.cos((position / final.clamp(min=1))[:, None] * waves), *near_ends], 1)


def _keys(ids: Tensor) -> list[bytes]:
    return [row[row >= 0].tobytes() for row in ids.cpu().numpy()]
