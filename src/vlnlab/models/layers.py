"""Transformer layers on packed tokens."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from vlnlab.core.linear import Linear
from vlnlab.models.dropout import Dropout
from vlnlab.models.mixing import mix
from vlnlab.models.packing import Layout, Stream
from vlnlab.settings.model import ModelSettings

EPS = 1e-12


@dataclass(frozen=True)
class Shape:
    width: int
    heads: int
    feedforward: int
    eps: float
    dropout: float
    attention_dropout: float

    @classmethod
    def of(cls, model: ModelSettings) -> "Shape":
        return cls(model.width, model.heads, model.feedforward, model.eps, model.dropout, model.attention_dropout)


def linear(inputs: int, outputs: int, fan: int | None = None) -> Linear:
    """BERT's N(0, 0.02²) at width 768, with the same gain at other widths."""
    layer = Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.02 * math.sqrt(768 / (fan or min(inputs, 768))))
    nn.init.zeros_(layer.bias)
    return layer


def table(rows: int, width: int, spread: float = 0.02) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(rows, width).normal_(std=spread), freeze=False)


class Projection(nn.Module):
    """Brings one kind of input to the model's width and scale."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.linear, self.norm = linear(inputs, width, fan=768), nn.LayerNorm(width, EPS)

    def forward(self, values: Tensor) -> Tensor:
        return self.norm(self.linear(values))


class Head(nn.Module):
    def __init__(self, width: int, outputs: int, dropout: float = 0, inputs: int | None = None) -> None:
        super().__init__()
        self.hidden, self.norm = linear(inputs or width, width), nn.LayerNorm(width, EPS)
        self.dropout, self.output = Dropout(dropout), linear(width, outputs, fan=768)

    def forward(self, states: Tensor) -> Tensor:
        return self.output(self.dropout(self.norm(self.hidden(states).relu_())))


class Attention(nn.Module):
    """Attention with its residual. Keys come from `key_value`, so that a caller can keep them."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query = linear(shape.width, shape.width)
        self.key_value = linear(shape.width, 2 * shape.width)
        self.output = linear(shape.width, shape.width)
        self.norm = nn.LayerNorm(shape.width, shape.eps)
        self.dropout, self.weight_dropout = Dropout(shape.dropout), shape.attention_dropout

    def forward(
        self, tokens: Tensor, layout: Layout, keys: Tensor, key_layout: Layout, bias: Tensor | None = None
    ) -> Tensor:
        return self.norm(self.dropout(self.attend(tokens, layout, keys, key_layout, bias), tokens))

    def attend(
        self, tokens: Tensor, layout: Layout, keys: Tensor, key_layout: Layout, bias: Tensor | None = None
    ) -> Tensor:
        """`bias` [B, query columns, key columns] is added to the scores of every head."""
        queries, dropout = (self.query(tokens), layout), self.weight_dropout * self.training
        return self.output(mix(queries, (keys, key_layout), self.heads, bias, dropout))

    def exchange(self, first: Stream, second: Stream) -> tuple[Tensor, ...]:
        """Each stream attends to the other. Their rows pass each linear layer together, in half the calls."""
        tokens, layouts = torch.cat([first[0], second[0]]), (first[1], second[1])
        sizes, dropout = [layout.size for layout in layouts], self.weight_dropout * self.training
        queries, keys = (list(zip(layer(tokens).split(sizes), layouts)) for layer in (self.query, self.key_value))
        mixed = torch.cat([mix(own, other, self.heads, None, dropout) for own, other in zip(queries, keys[::-1])])
        return self.norm(self.dropout(self.output(mixed), tokens)).split(sizes)


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.expand = linear(shape.width, shape.feedforward)
        self.output = linear(shape.feedforward, shape.width, fan=shape.width)
        self.norm, self.dropout = nn.LayerNorm(shape.width, shape.eps), Dropout(shape.dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(self.dropout(self.output(self.expand(tokens), gelu=True), tokens))


class Layer(nn.Module):
    """BERT's layer."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.attention, self.feedforward = Attention(shape), FeedForward(shape)

    def forward(
        self, tokens: Tensor, layout: Layout, wanted: Tensor | None = None, bias: Tensor | None = None
    ) -> Stream:
        """With `wanted` cells, all tokens are read but only those are computed and returned."""
        queries, kept = (tokens, layout) if wanted is None else layout.select(tokens, wanted)
        attended = self.attention(queries, kept, self.attention.key_value(tokens), layout, bias)
        return self.feedforward(attended), kept


class PreNormLayer(Layer):
    """torch's encoder layer with `norm_first`, which DUET's panorama encoder uses."""

    def forward(
        self, tokens: Tensor, layout: Layout, wanted: Tensor | None = None, bias: Tensor | None = None
    ) -> Stream:
        attention, block = self.attention, self.feedforward
        normed = attention.norm(tokens)
        tokens = attention.dropout(attention.attend(normed, layout, attention.key_value(normed), layout), tokens)
        inner = block.dropout(functional.gelu(block.expand(block.norm(tokens))))
        return block.dropout(block.output(inner), tokens), layout


class Stack(nn.ModuleList):
    def __init__(self, depth: int, shape: Shape, kind: type[Layer] = Layer) -> None:
        super().__init__(kind(shape) for _ in range(depth))

    def forward(self, tokens: Tensor, layout: Layout) -> Tensor:
        for layer in self:
            tokens, _ = layer(tokens, layout)
        return tokens


class CrossLayer(nn.Module):
    """One attention between text and vision, shared by both directions, then a layer for each stream."""

    def __init__(self, shape: Shape, has_text: bool = True) -> None:
        super().__init__()
        self.cross, self.vision = Attention(shape), Layer(shape)
        if has_text:
            self.text = Layer(shape)


class CrossStack(nn.ModuleList):
    def __init__(self, model: ModelSettings, has_text: bool = True) -> None:
        super().__init__(CrossLayer(Shape.of(model), has_text) for _ in range(model.fusion_layers))

    def each(self, wanted: Tensor) -> Iterator[tuple[CrossLayer, Tensor | None]]:
        """The layers, the last with the cells that are `wanted` of it. Earlier ones compute every cell."""
        for depth, layer in enumerate(self, 1):
            yield cast(CrossLayer, layer), wanted if depth == len(self) else None


def recompute_activations(model: nn.Module) -> None:
    """Makes each layer keep only its inputs, and compute the rest again in the backward pass."""
    calls: list[tuple[nn.Module, str]] = [
        (module, "forward") for module in model.modules() if isinstance(module, Layer)
    ]
    crossing = [module.cross for module in model.modules() if isinstance(module, CrossLayer)]
    for module, name in calls + [(cross, name) for cross in crossing for name in ("forward", "exchange")]:
        setattr(module, name, partial(checkpoint, getattr(module, name), use_reentrant=False))
