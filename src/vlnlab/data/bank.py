"""Training episodes as flat arrays, of which millions fit in memory or can be mapped from a file."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from vlnlab.core.rows import true_rows
from vlnlab.world.types import Episodes

# Each field of `Episodes`. A padded one has only its rows' entries, end to end, and `{name}.bounds` between rows.
Packed = dict[str, Tensor]
_PADDED = ("tokens", "path", "goals", "targets")
_PLAIN = ("facing", "any_facing", "margin", "reroute")


def pack(parts: Iterable[Episodes]) -> Packed:
    pieces = []
    for episodes in parts:
        piece = {name: getattr(episodes, name) for name in _PLAIN}
        for name in _PADDED:
            table = getattr(episodes, name)
            real = (episodes.goals if name == "targets" else table) >= 0  # a goal may have no target
            piece |= {name: table[real].int(), f"{name}.bounds": real.sum(1)}
        pieces.append(piece)
    packed = {name: torch.cat([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    for name in _PADDED:
        packed[f"{name}.bounds"] = torch.nn.functional.pad(packed[f"{name}.bounds"].cumsum(0), (1, 0))
    return packed


class EpisodeBank:
    """The episodes of one or more files, numbered on from one to the next."""

    def __init__(self, files: Sequence[Packed]) -> None:
        self.files = files
        self._firsts = torch.tensor([0, *(len(packed["facing"]) for packed in files)]).cumsum(0)
        self._widths = {name: max(1, int(self.lengths(name).max())) for name in _PADDED}

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def lengths(self, name: str) -> Tensor:
        return torch.cat([packed[f"{name}.bounds"].diff() for packed in self.files])

    def __getitem__(self, rows: Tensor) -> Episodes:
        file_of = torch.bucketize(rows, self._firsts, right=True) - 1
        members = [true_rows(file_of == number) for number in range(len(self.files))]
        parts = [self._unpack(f, rows[own] - first) for f, own, first in zip(self.files, members, self._firsts)]
        return Episodes.cat(parts)[torch.cat(members).argsort()]

    def _unpack(self, packed: Packed, rows: Tensor) -> Episodes:
        fields = {name: packed[name][rows] for name in _PLAIN}
        for name, width in self._widths.items():
            bounds = packed[f"{name}.bounds"]
            places = bounds[rows, None] + torch.arange(width)
            real = places < bounds[rows + 1, None]
            fields[name] = torch.full_like(places, -1).masked_scatter_(real, packed[name][places[real]].long())
        return Episodes(index=rows, **fields)
