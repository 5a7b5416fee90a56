"""Attention proper: packed queries, keys and values in, mixed values out."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from vlnlab.core.devices import on_host
from vlnlab.core.rows import count, true_rows
from vlnlab.models.dropout import draw_kept
from vlnlab.models.packing import Grid, Layout, Stream

_WORTH_A_CUT = 100_000  # padded values


def mix(queries: Stream, keys: Stream, heads: int, bias: Tensor | None, dropout: float) -> Tensor:
    """[N, D] from queries [N, D], and keys beside their values [M, 2D]. `bias` is [B, query columns, key columns]."""
    (query_rows, layout), (key_rows, key_layout) = queries, keys
    pairing = _pairing(layout, key_layout, query_rows.shape[1], heads)
    masks, mixed = pairing.masks(bias), []
    # torch's fused CPU kernel has no dropout, and a slow backward pass.
    if on_host(query_rows) and query_rows.dtype == torch.float32 and (dropout or query_rows.requires_grad):
        return _Mix.apply(query_rows, key_rows, pairing, dropout, *masks)
    for (rows, columns), mask in zip(pairing.tables, masks):
        query = rearrange(rows.pad(query_rows), "b w (h d) -> b h w d", h=heads)
        key, value = rearrange(columns.pad(key_rows), "b w (two h d) -> two b h w d", two=2, h=heads)
        table = functional.scaled_dot_product_attention(query, key, value, mask.to(query.dtype), dropout)
        mixed.append(rearrange(table, "b h w d -> (b w) (h d)"))
    if isinstance(layout, Grid):
        return mixed[0]
    return (mixed[0] if len(mixed) == 1 else torch.cat(mixed)).index_select(0, pairing.cells)


class _Pairing:
    """Queries and keys as tables. On a CPU, a few long items get a table of their own, or all would pad to them."""

    def __init__(self, queries: Layout, keys: Layout, width: int, heads: int) -> None:
        bands = _short_and_long(queries, keys, width) if on_host(queries.rows) else None
        self.items: Sequence[Tensor | slice] = bands or [slice(None)]
        self.tables = [(queries, keys)] if bands is None else [(queries.take(i), keys.take(i)) for i in bands]
        self.heads, self._queries = heads, queries.size

    def masks(self, bias: Tensor | None) -> list[Tensor]:
        """What to add to each table's scores."""
        if bias is None:
            return [columns.key_bias for _, columns in self.tables]
        return [
            columns.key_bias + columns.squeeze(rows.squeeze(bias[items]), 2)[:, None]
            for (rows, columns), items in zip(self.tables, self.items)
        ]

    @cached_property
    def cells(self) -> Tensor:
        """Where each query is in the flattened tables."""
        return _inverse(torch.cat([rows.squeezed.flatten() for rows, _ in self.tables]), self._queries, 1)

    @cached_property
    def by_head(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For rows of one head's width, and tables [B, H, W] of queries and [2, B, H, W] of keys and values:

        the row of each query cell, the row of each key cell, the cell of each query row, and the queries' padding.
        """
        heads, head = self.heads, torch.arange(2 * self.heads).view(2, 1, -1, 1)
        queries = torch.cat([head[0].add(rows.squeezed[:, None], alpha=heads).flatten() for rows, _ in self.tables])
        keys = torch.cat([head.add(part.squeezed[:, None], alpha=2 * heads).flatten() for _, part in self.tables])
        cells = _inverse(queries, self._queries * heads, heads)
        return queries.clamp(min=0), keys.clamp_(min=0), cells, true_rows(queries < 0)

    def split(self, queries: Tensor, keys: Tensor | None = None) -> list[tuple[Tensor, ...]]:
        """Views [B * H, W, d] of each table's part of cells laid out `by_head`: queries, then keys and values."""
        parts: list[tuple[Tensor, ...]] = []
        query, key, width = 0, 0, queries.shape[1]
        for rows, columns in self.tables:
            items = len(rows.rows) * self.heads
            own = queries[query : (query := query + rows.squeezed.numel() * self.heads)].view(items, -1, width)
            span = slice(key, key := key + 2 * columns.squeezed.numel() * self.heads)
            parts.append((own,) if keys is None else (own, *keys[span].view(2, items, -1, width)))
        return parts


_pairing = lru_cache(maxsize=8)(_Pairing)  # every layer of a stack asks the same


def _inverse(sources: Tensor, size: int, spare: int) -> Tensor:
    """Where each of `size` rows is among `sources`. Padding, which is negative, writes to spare entries."""
    cells = sources.new_empty(size + spare)
    cells[sources] = torch.arange(len(sources), device=sources.device)
    return cells[:size]


def _short_and_long(queries: Layout, keys: Layout, width: int) -> tuple[Tensor, ...] | None:
    """The items on either side of the cut that pads least, if it is worth a second round of calls."""
    if len(queries.rows) * (queries.rows.shape[1] + keys.rows.shape[1]) * width < _WORTH_A_CUT:
        return None
    lengths = torch.stack([count(queries.rows), count(keys.rows)])
    order = lengths.sum(0).argsort(stable=True)
    widths = lengths[:, order].cummax(1).values.sum(0)
    saved = torch.arange(1, len(order) + 1) * (widths[-1] - widths)
    most, last_short = saved.max(0)
    worth_it = most * width >= _WORTH_A_CUT and most * 5 >= len(order) * widths[-1]
    return order.tensor_split([int(last_short) + 1]) if worth_it else None


def _gather(packed: Tensor, sources: Tensor, width: int) -> Tensor:
    return packed.reshape(-1, width).index_select(0, sources)


def _multiply(left: Tensor, right: Tensor, scale: float, out: Tensor) -> None:
    out.baddbmm_(left, right, beta=0, alpha=scale)


class _Mix(torch.autograd.Function):
    """Gathers straight into the shape that `bmm` takes, and keeps the packed rows for the backward pass, not tables."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, pairing: _Pairing, dropout: float, *masks: Tensor) -> Tensor:
        query_sources, key_sources, cells, _ = pairing.by_head
        width, saved = queries.shape[1] // pairing.heads, []
        table = _gather(queries, query_sources, width)
        for (query, key, value), mask in zip(pairing.split(table, _gather(keys, key_sources, width)), masks):
            scores = torch.bmm(query, key.mT)
            by_item = scores.view(len(mask), -1, *scores.shape[1:])
            torch.add(mask, by_item, alpha=width**-0.5, out=by_item)
            weights = scores.softmax(-1)
            kept = draw_kept(weights.shape, dropout) if dropout else None
            _multiply(weights if kept is None else scores.copy_(kept).mul_(weights), value, 1 / (1 - dropout), query)
            saved += [weights, kept]
        ctx.save_for_backward(queries, keys, *saved)
        ctx.pairing, ctx.dropout = pairing, dropout
        return _rows_of(table, cells, queries)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, *saved = ctx.saved_tensors
        pairing, boost, to_masks = ctx.pairing, 1 / (1 - ctx.dropout), []
        query_sources, key_sources, cells, padding = pairing.by_head
        width = queries.shape[1] // pairing.heads
        # Each table is overwritten with a gradient once it has been used.
        onward, key_table = _gather(upstream, query_sources, width), _gather(keys, key_sources, width)
        onward.index_fill_(0, padding, 0)
        parts = zip(pairing.split(_gather(queries, query_sources, width), key_table), pairing.split(onward))
        for ((query, key, value), (own,)), weights, kept, needed in zip(
            parts, saved[::2], saved[1::2], ctx.needs_input_grad[4:]
        ):
            to_weights, dropped = torch.empty_like(weights), weights
            _multiply(own, value.mT, boost, to_weights)
            if kept is not None:
                dropped = kept.to(weights.dtype)
                to_weights.mul_(dropped)
                dropped.mul_(weights)
            _multiply(dropped.mT, own, boost, value)
            to_scores = torch._softmax_backward_data(to_weights, weights, -1, weights.dtype)
            _multiply(to_scores, key, width**-0.5, own)
            _multiply(to_scores.mT, query, width**-0.5, key)
            to_masks.append(to_scores.unflatten(0, (-1, pairing.heads)).sum(1, keepdim=True) if needed else None)
        to_keys = keys.new_zeros(keys.shape)
        to_keys.view(-1, width).index_add_(0, key_sources, key_table)
        return _rows_of(onward, cells, queries), to_keys, None, None, *to_masks


def _rows_of(table: Tensor, cells: Tensor, like: Tensor) -> Tensor:
    return table.index_select(0, cells).resize_(like.shape)
