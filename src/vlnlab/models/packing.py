"""Tokens as rows [N, D], and where they sit in a table.

A CPU is bound by arithmetic, so only present cells get a row, and only attention pads. A GPU waits for the host, and
counting those cells would stall it, so there every cell gets a row.
"""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from vlnlab.core.devices import on_host
from vlnlab.core.rows import count, true_rows

Cells = tuple[Tensor, Tensor]  # (item, column)


class Layout:
    """`rows[b, c]` is the row of cell c of item b, or -1."""

    def __init__(self, rows: Tensor, size: int) -> None:
        self.rows, self.size = rows, size

    @staticmethod
    def of(present: Tensor) -> "Ordered":
        return Ordered(present) if on_host(present) else Grid(present)

    @staticmethod
    def full(items: int, columns: int, device: torch.device) -> "Ordered":
        return Layout.of(torch.ones(items, columns, dtype=torch.bool, device=device))

    @cached_property
    def present(self) -> Tensor:
        return self.rows >= 0

    def take(self, items: Tensor) -> "Layout":
        """Some items, or some several times, over the same rows. Good for reading, not for queries."""
        return Layout(self.rows.index_select(0, items), self.size)

    def select(self, packed: Tensor, wanted: Tensor | None = None) -> tuple[Tensor, "Ordered"]:
        """Packs the wanted cells anew."""
        layout = Layout.of(self.present if wanted is None else self.present & wanted)
        return packed.index_select(0, layout.pack(self.rows).clamp(min=0)), layout

    def read(self, packed: Tensor, columns: int | slice) -> Tensor:
        """Whole columns of the table. What stands in an absent cell means nothing."""
        rows = self.rows[:, columns]
        return packed.index_select(0, rows.clamp(min=0).flatten()).unflatten(0, rows.shape)

    @cached_property
    def _order(self) -> Tensor:
        width = max(1, int(count(self.rows).max()))
        return (~self.present).to(torch.uint8).argsort(dim=1, stable=True)[:, :width]

    def squeeze(self, table: Tensor, axis: int = 1) -> Tensor:
        """Keeps W of a table's columns, which lie along `axis`: for each item, all those present and some padding."""
        if not on_host(table):
            return table
        shape = [len(table)] + [-1 if own == axis else 1 for own in range(1, table.dim())]
        return table.take_along_dim(self._order.reshape(shape), axis)

    @cached_property
    def squeezed(self) -> Tensor:
        """[B, W] rows."""
        return self.squeeze(self.rows)

    @cached_property
    def _sources(self) -> Tensor:
        return self.squeezed.clamp(min=0).flatten()

    @cached_property
    def key_bias(self) -> Tensor:
        """[B, 1, 1, W], to add to attention scores."""
        return torch.where(self.squeezed >= 0, 0.0, -torch.inf)[:, None, None]

    def pad(self, packed: Tensor) -> Tensor:
        """[N, D] to [B, W, D]. Padding repeats a real row, which is cheaper than clearing it."""
        return packed.index_select(0, self._sources).unflatten(0, self.squeezed.shape)

    def mean(self, packed: Tensor) -> Tensor:
        """[B, D]."""
        shares = (self.squeezed >= 0) / count(self.rows)[:, None]
        return (shares[:, None].to(packed.dtype) @ self.pad(packed)).squeeze(1)

    def grouped(self, group: Tensor) -> tuple["Layout", Tensor]:
        """The tokens of items that share a `group` value, as one item each; and those values."""
        values, member_of = group.unique(return_inverse=True)
        members = member_of == torch.arange(len(values), device=group.device)[:, None]  # [groups, B]
        items = Layout(torch.arange(len(group), device=group.device).masked_fill(~members, -1), len(group)).squeezed
        return Layout(self.squeezed[items].masked_fill(items[:, :, None] < 0, -1).flatten(1), self.size), values


class Ordered(Layout):
    """A row for each present cell, in the order of the table."""

    def __init__(self, present: Tensor) -> None:
        self.present = present
        rows = torch.full(present.shape, -1, device=present.device)
        rows.view(-1)[self._flat] = torch.arange(len(self._flat), device=present.device)
        super().__init__(rows, len(self._flat))

    @cached_property
    def _flat(self) -> Tensor:
        return true_rows(self.present.flatten())

    @cached_property
    def cells(self) -> Cells:
        """The cell of each row."""
        return self._flat // self.present.shape[1], self._flat % self.present.shape[1]

    def pack(self, table: Tensor) -> Tensor:
        """[B, C, ...] to [N, ...]. On a GPU that includes absent cells, so they must hold values that do no harm."""
        return table.flatten(0, 1).index_select(0, self._flat)


class Grid(Ordered):
    """A row for every cell. Those of absent cells are computed and never read."""

    def __init__(self, present: Tensor) -> None:
        self.present, self._flat = present, torch.arange(present.numel(), device=present.device)
        Layout.__init__(self, torch.where(present, self._flat.view(present.shape), -1), present.numel())

    def pack(self, table: Tensor) -> Tensor:
        return table.flatten(0, 1)

    def pad(self, packed: Tensor) -> Tensor:
        return packed.unflatten(0, self.rows.shape)

    def read(self, packed: Tensor, columns: int | slice) -> Tensor:
        return self.pad(packed)[:, columns]

    def select(self, packed: Tensor, wanted: Tensor | None = None) -> tuple[Tensor, Ordered]:
        return packed, self if wanted is None else Grid(self.present & wanted)


# Tokens and their layout.
Stream = tuple[Tensor, Layout]


def join(streams: Sequence[Stream]) -> Stream:
    """The tables side by side."""
    if len(streams) == 1:
        return streams[0]
    if not on_host(streams[0][0]):
        table = torch.cat([layout.pad(tokens) for tokens, layout in streams], 1)
        return table.flatten(0, 1), Grid(torch.cat([layout.present for _, layout in streams], 1))
    tables, size = [], 0
    for _, layout in streams:
        tables.append(layout.rows + size * layout.present if size else layout.rows)
        size += layout.size
    return torch.cat([tokens for tokens, _ in streams]), Layout(torch.cat(tables, 1), size)


def one_each(tokens: Tensor) -> Stream:
    """[B, D] as a table of one column."""
    return tokens, Layout.full(len(tokens), 1, tokens.device)
