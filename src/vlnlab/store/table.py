"""View features and objects, gathered by node id."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vlnlab.core.devices import on_host
from vlnlab.core.rows import Rows
from vlnlab.store.lmdb import Store

# Larger tables stay on disk and are read as needed.
RESIDENT_BYTES = 4 << 30
RESIDENT_OBJECT_BYTES = 1 << 30


class ViewTable:
    """One field of a view store. `keys[node]` names the entry that a node shows."""

    def __init__(self, store: Store, keys: Sequence[str], name: str = "features", blank: bool = False) -> None:
        """`blank` shows zeros, as a control."""
        self.store, self.keys, self.name, self.blank = store, keys, name, blank
        self.width = store.shape(name)[-1]
        self._resident: Tensor | None = None  # [N, 36, F]

    def resident(self, device: torch.device | str) -> "ViewTable":
        """A copy that holds all rows on `device` if they fit, because a rollout cannot prefetch."""
        table = copy(self)
        if len(self.keys) * self.gather(torch.zeros(1, dtype=torch.long)).nbytes <= RESIDENT_BYTES:
            table._resident = self.gather(torch.arange(len(self.keys))).to(device)
        return table

    def gather(self, nodes: Tensor, views: Tensor | None = None) -> Tensor:
        """Panoramas [S, 36, F], or one view of each [S, F], in the stored precision."""
        if self._resident is not None:
            return self._resident.index_select(0, nodes) if views is None else self._resident[nodes, views]
        keys = [self.keys[node] for node in nodes.tolist()]
        rows = self.store.read(self.name, keys, None if views is None else views.tolist())
        return torch.from_numpy(rows * 0 if self.blank else rows).to(nodes.device)


@dataclass(frozen=True)
class Objects(Rows):
    present: Tensor  # [S, O] bool
    features: Tensor  # [S, O, F]
    directions: Tensor  # [S, O, 2] absolute heading and elevation
    boxes: Tensor  # [S, O, 4] left, top, right, bottom, as fractions of the image
    views: Tensor  # [S, O] the view that shows it


class ObjectTable:
    """Every node's objects, packed end to end."""

    def __init__(self, store: Store, keys: Sequence[str], blank: bool = False) -> None:
        self.store, self.keys = store, list(keys)
        self.width = store.shape("features")[-1]
        self.ids = [[name.decode() for name in names] for names in store.read_ragged("ids", self.keys)]
        self._counts = torch.tensor([len(names) for names in self.ids])
        self._starts, self._most = self._counts.cumsum(0) - self._counts, int(self._counts.max())
        self.blank, itemsize = blank, np.dtype(store.description.fields["features"]["dtype"]).itemsize
        fits = int(self._counts.sum()) * self.width * itemsize <= RESIDENT_OBJECT_BYTES
        self._fields = {
            name: self._packed(name, self.keys) for name in ["directions", "boxes", "views"] + ["features"] * fits
        }

    def _packed(self, name: str, keys: list[str], limit: int | None = None) -> Tensor:
        """A last row of zeros stands in for padding."""
        rows = self.store.read_ragged(name, keys, limit)
        packed = torch.from_numpy(np.concatenate([*rows, np.zeros((1, *rows[0].shape[1:]), rows[0].dtype)]))
        return packed.zero_() if self.blank and name == "features" else packed

    def placement(self) -> tuple[object, ...]:
        """Which objects there are and where, for a fingerprint."""
        return self.ids, self._fields["directions"].numpy().tobytes()

    def resident(self, device: torch.device | str) -> "ObjectTable":
        table = copy(self)
        table._counts, table._starts = self._counts.to(device), self._starts.to(device)
        table._fields = {name: values.to(device) for name, values in self._fields.items()}
        return table

    def gather(self, nodes: Tensor, limit: int | None = None) -> Objects:
        """The first `limit` objects of each node, in at least one column."""
        counts = self._counts[nodes] if limit is None else self._counts[nodes].clamp(max=limit)
        most = int(counts.max()) if on_host(nodes) else min(self._most, limit or self._most)
        column = torch.arange(max(1, most), device=nodes.device)
        present = column < counts[:, None]
        rows = torch.where(present, self._starts[nodes, None] + column, -1)
        fields = {name: values[rows] for name, values in self._fields.items()}
        if "features" not in fields:
            read = self._packed("features", [self.keys[node] for node in nodes.tolist()], limit).to(nodes.device)
            fields["features"] = read[present.flatten().cumsum(0).view_as(present) * present - 1]
        return Objects(present, **fields)

    def logits(self, nodes: Tensor, columns: Tensor) -> Tensor:
        """Class logits [n, C] of object `columns[i]` at `nodes[i]`."""
        rows = self.store.read_ragged("logits", [self.keys[node] for node in nodes.tolist()])
        chosen = [logits[column] for logits, column in zip(rows, columns.tolist())]
        return torch.from_numpy(np.array(chosen, np.float32).reshape(-1, self.store.shape("logits")[-1]))


def object_arrays(
    ids: Sequence[str], features: np.ndarray, directions: np.ndarray, boxes: np.ndarray, views: np.ndarray
) -> dict[str, np.ndarray]:
    """One viewpoint's entry in an object store."""
    encoded = [name.encode() for name in ids]
    if any(len(name) > 40 for name in encoded):
        raise ValueError("an object id is longer than 40 bytes")
    return {
        "ids": np.array(encoded, "S40"),
        "features": features,
        "directions": np.asarray(directions, np.float32).reshape(len(ids), 2),
        "boxes": np.asarray(boxes, np.float32).reshape(len(ids), 4),
        "views": np.asarray(views, np.int64).reshape(len(ids)),
    }
