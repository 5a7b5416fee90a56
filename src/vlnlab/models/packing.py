"""Tokens without padding. Linear layers see packed rows [N, D]; only attention pads them."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from vlnlab.core.rows import count

_WORTH_A_CUT = 100_000  # padded values


class Layout:
    """Where packed tokens sit in a table. `rows[b, c]` is the packed row of cell c of item b, or -1."""

    def __init__(self, rows: Tensor, size: int) -> None:
        self.rows, self.size = rows, size
        self._pairings: dict[Layout, Pairing] = {}

    @classmethod
    def of(cls, present: Tensor) -> "Layout":
        """The layout of `table[present]`."""
        running = present.flatten().cumsum(0)
        return cls((running.view_as(present) * present) - 1, int(running[-1]))

    @classmethod
    def one_each(cls, items: int, device: torch.device) -> "Layout":
        return cls(torch.arange(items, device=device)[:, None], items)

    @classmethod
    def join(cls, parts: Sequence["Layout"]) -> "Layout":
        """The tables side by side, for packed rows that are concatenated in the same order."""
        tables, size = [], 0
        for part in parts:
            tables.append(part.rows + size * part.present if size else part.rows)
            size += part.size
        return cls(torch.cat(tables, 1), size)

    @cached_property
    def present(self) -> Tensor:
        return self.rows >= 0

    def take(self, items: Tensor) -> "Layout":
        """Some items, or some several times, over the same packed rows. Good for reading, not for queries."""
        return Layout(self.rows[items], self.size)

    def select(self, packed: Tensor, wanted: Tensor | None = None) -> tuple[Tensor, "Layout"]:
        """Packs the wanted cells anew, in the order of the table."""
        present = self.present if wanted is None else self.present & wanted
        return packed.index_select(0, self.rows[present]), Layout.of(present)

    def read(self, packed: Tensor, columns: int | slice) -> Tensor:
        """Whole columns of the table. What stands in an absent cell means nothing."""
        rows = self.rows[:, columns]
        return packed.index_select(0, rows.clamp(min=0).flatten()).unflatten(0, rows.shape)

    def present_in(self, packed: Tensor, columns: slice) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens present in some columns, with the item and the column (from the first) of each."""
        rows = self.rows[:, columns]
        item, column = (rows >= 0).nonzero(as_tuple=True)
        return packed.index_select(0, rows[item, column]), item, column

    @cached_property
    def order(self) -> Tensor:
        """[B, W]: each item's columns, the present ones first; W is the most that any item has."""
        width = max(1, int(count(self.rows).max()))
        return (~self.present).to(torch.uint8).argsort(dim=1, stable=True)[:, :width]

    @cached_property
    def _squeezed(self) -> Tensor:
        return self.rows.gather(1, self.order)

    @cached_property
    def _sources(self) -> Tensor:
        return self._squeezed.clamp(min=0).flatten()

    @cached_property
    def key_bias(self) -> Tensor:
        """[B, 1, 1, W], to add to attention scores."""
        return torch.where(self._squeezed >= 0, 0.0, -torch.inf)[:, None, None]

    def pad(self, packed: Tensor) -> Tensor:
        """[N, D] to [B, W, D]. Padding repeats a real row, which is cheaper than clearing it."""
        return packed.index_select(0, self._sources).unflatten(0, self.order.shape)

    def against(self, keys: "Layout", width: int) -> "Pairing":
        """How these queries, of `width` values each, meet `keys`. Every layer of a stack asks the same."""
        if keys not in self._pairings:
            self._pairings[keys] = Pairing(self, keys, width)
        return self._pairings[keys]

    def mean(self, packed: Tensor) -> Tensor:
        """[B, D]."""
        shares = (self._squeezed >= 0) / count(self.rows)[:, None]
        return (shares[:, None].to(packed.dtype) @ self.pad(packed)).squeeze(1)

    def grouped(self, group: Tensor) -> tuple["Layout", Tensor]:
        """The tokens of items that share a `group` value, as one item each; and those values."""
        values, member_of = group.unique(return_inverse=True)
        members = member_of == torch.arange(len(values), device=group.device)[:, None]  # [groups, B]
        lists = Layout(torch.arange(len(group), device=group.device).masked_fill(~members, -1), len(group))
        items = lists._squeezed
        return Layout(self._squeezed[items].masked_fill(items[:, :, None] < 0, -1).flatten(1), self.size), values


class Pairing:
    """Queries and keys as tables. On a CPU, a few long items get a table of their own, or all would pad to them."""

    def __init__(self, queries: Layout, keys: Layout, width: int) -> None:
        bands = _short_and_long(queries, keys, width) if queries.rows.is_cpu else None
        self.items: Sequence[Tensor | slice] = bands or [slice(None)]
        self.tables = [(queries, keys)] if bands is None else [(queries.take(i), keys.take(i)) for i in bands]
        flat = torch.cat([part._squeezed.flatten() for part, _ in self.tables])
        cells = flat.new_empty(queries.size + 1)  # padding writes to the spare last entry
        cells[flat] = torch.arange(len(flat), device=flat.device)
        self._cells = cells[:-1]

    def unpad(self, tables: list[Tensor]) -> Tensor:
        """One [B * W, D] for each table, to the packed queries' [N, D]."""
        return (tables[0] if len(tables) == 1 else torch.cat(tables)).index_select(0, self._cells)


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


# Packed tokens and their layout.
Stream = tuple[Tensor, Layout]
