"""Frozen records of tensors that share a leading axis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad


class Rows:
    """Base of tensor dataclasses: index, move or concatenate every field at once.

    Fields may be tensors, other records or dictionaries of them. Anything else is carried unchanged.
    """

    def each(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(**{name: _map(value, change) for name, value in vars(self).items()})

    def __getitem__(self, rows: Tensor | slice) -> Self:
        if isinstance(rows, slice):
            return self.each(lambda tensor: tensor[rows])
        index = true_rows(rows) if rows.dtype == torch.bool else rows
        return self.each(lambda tensor: tensor.index_select(0, index))

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        return self.each(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Self:
        """A DataLoader calls this, so that the copy to a GPU need not wait."""
        return self.each(lambda tensor: tensor.contiguous().pin_memory())

    def but(self: Any, **changes: Any) -> Any:
        return replace(self, **changes)

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        """Joins rows. Other axes grow to the largest part's, with -1, False or 0."""
        return cls(**{name: _cat([vars(part)[name] for part in parts]) for name in vars(parts[0])})


def _map(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Rows):
        return value.each(change)
    if isinstance(value, dict):
        return {name: _map(item, change) for name, item in value.items()}
    return value


def _cat(values: list[Any]) -> Any:
    first = values[0]
    if isinstance(first, Tensor):
        shape = [max(sizes) for sizes in zip(*(value.shape[1:] for value in values))]
        return torch.cat([grow(value, *shape) for value in values])
    if isinstance(first, Rows):
        return type(first).cat(values)
    if isinstance(first, dict):
        return {name: _cat([value[name] for value in values]) for name in first}
    return first


def grow(tensor: Tensor, *sizes: int, fill: float | None = None) -> Tensor:
    """Pads axes 1, 2, ... at their ends to `sizes`. Integers get -1, anything else 0."""
    extra = [size - have for size, have in zip(sizes, tensor.shape[1:])]
    if not any(extra):
        return tensor
    extra += [0] * (tensor.dim() - 1 - len(extra))
    if fill is None:
        fill = 0 if tensor.is_floating_point() or tensor.dtype == torch.bool else -1
    return pad(tensor, [side for amount in reversed(extra) for side in (0, amount)], value=fill)


def padded(lists: Sequence[Sequence[int]]) -> Tensor:
    """Ragged integers as [rows, longest], at least one column wide."""
    lengths = torch.tensor([len(items) for items in lists], dtype=torch.long)
    real = torch.arange(max(1, int(lengths.max()))) < lengths[:, None]
    flat = torch.tensor([item for items in lists for item in items], dtype=torch.long)
    return torch.full(real.shape, -1).masked_scatter_(real, flat)


def true_rows(mask: Tensor) -> Tensor:
    return mask.nonzero().squeeze(1)


def count(padded_rows: Tensor) -> Tensor:
    """The number of real entries in each row of -1-padded integers."""
    return (padded_rows >= 0).sum(-1)


def pick(table: Tensor, column: Tensor) -> Tensor:
    """`table[i, column[i]]` for every row i."""
    return table[torch.arange(len(table), device=table.device), column]


def last(padded_rows: Tensor) -> Tensor:
    return pick(padded_rows, count(padded_rows) - 1)


def first_true(mask: Tensor) -> Tensor:
    """The first true position along the last axis, or 0 where there is none."""
    return mask.max(-1).indices


def compact(padded_rows: Tensor) -> Tensor:
    """Moves each row's real entries to its front and drops the columns left empty."""
    order = (padded_rows < 0).to(torch.uint8).argsort(dim=1, stable=True)
    return padded_rows.gather(1, order[:, : max(1, int(count(padded_rows).max()))])
