"""A store: named arrays for each viewpoint, and a description of how they were made."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import lmdb
import numpy as np
from filelock import FileLock

from vlnlab.core.errors import InputError

FORMAT_VERSION = 1
UNKNOWN_ENCODER = "unknown"
_DESCRIPTION_KEY = b"description"
_COMMIT_BYTES = 64 << 20

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Description:
    kind: str  # views, tokens or objects
    encoder: str = UNKNOWN_ENCODER
    preprocessing: dict[str, Any] = field(default_factory=dict)
    # The writer fills in the rest. An object store's shapes start with -1, as its rows vary.
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)  # name -> dtype, shape
    viewpoints: int = 0
    format_version: int = FORMAT_VERSION


# LMDB refuses a second open of one file in a process, and a forked child must not use its parent's handle.
_handles: dict[tuple[int, int], tuple[lmdb.Environment, int]] = {}  # by device and inode, with the size


def open_readable(file: Path) -> lmdb.Environment:
    # An entry spans many pages. Without read-ahead, each would be a request of its own to the disk.
    handle = lmdb.open(str(file), subdir=False, readonly=True, lock=False, readahead=True)
    # Reading past the end of a cut file would kill the process with SIGBUS.
    if file.stat().st_size < (needed := (handle.info()["last_pgno"] + 1) * handle.stat()["psize"]):
        handle.close()
        raise InputError(f"{file}: is cut short of its {needed} bytes. Build or copy it again.")
    return handle


def _handle(path: Path) -> lmdb.Environment:
    status = (path / "data.mdb").stat()
    identity = status.st_dev, status.st_ino
    if identity in _handles and _handles[identity][1] != status.st_size:
        _handles.pop(identity)[0].close()
    if identity not in _handles:
        try:
            _handles[identity] = open_readable(path / "data.mdb"), status.st_size
        except lmdb.Error as error:
            raise InputError(f"{path}: not a readable store ({error}). Build or copy it again.") from None
    return _handles[identity][0]


def is_store(path: Path) -> bool:
    """Whether a folder is ours, and not an LMDB of the authors'."""
    if not (path / "data.mdb").is_file():
        return False
    with _handle(path).begin() as transaction:
        found = transaction.get(_DESCRIPTION_KEY) is not None
    if not found:
        _close_handles()  # the importer opens it next
    return found


def _close_handles() -> None:
    while _handles:
        _handles.popitem()[1][0].close()


os.register_at_fork(after_in_child=_close_handles)


class Store:
    """Reads a finished store. Holds no handle, so it can be sent to loader workers."""

    def __init__(self, path: Path | str, kind: str | None = None) -> None:
        self.path = Path(path).resolve()
        if not (self.path / "data.mdb").is_file():
            raise InputError(f"{path}: no store here. Make one with `vlnlab features import FILE --out STORE`.")
        with self._transaction() as transaction:
            raw = transaction.get(_DESCRIPTION_KEY)
            if raw is None:
                raise InputError(f"{path}: not a finished vlnlab store. Make one with `vlnlab features import`.")
            described = json.loads(bytes(raw))
        if described["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: store format {described['format_version']} needs a newer vlnlab.")
        self.description = Description(**described)
        if kind not in (None, self.description.kind):
            raise InputError(f"{path}: this store holds {self.description.kind}; give one that holds {kind}.")

    def _transaction(self) -> lmdb.Transaction:
        return _handle(self.path).begin(buffers=True)

    def has(self, name: str) -> bool:
        return name in self.description.fields

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.description.fields[name]["shape"])

    def keys(self) -> list[str]:
        prefix = f"{next(iter(self.description.fields))}/".encode()
        with _handle(self.path).begin() as transaction:
            cursor = transaction.cursor()
            cursor.set_range(prefix)
            named = takewhile(lambda key: key.startswith(prefix), cursor.iternext(values=False))
            return [key.removeprefix(prefix).decode() for key in named]

    def holds(self, keys: Iterable[str]) -> list[bool]:
        name = next(iter(self.description.fields))
        with self._transaction() as transaction:
            cursor = transaction.cursor()  # `get` would read each value from the disk
            return [cursor.set_key(f"{name}/{key}".encode()) for key in keys]

    def require(self, keys: list[str]) -> None:
        missing = [key for key, held in zip(keys, self.holds(keys)) if not held]
        if missing:
            raise InputError(
                f"{self.path}: has no entry '{missing[0]}' ({len(missing)} of {len(keys)} viewpoints are "
                "missing). Build the store for every scan that the annotations use."
            )

    def _mapped(self, name: str, keys: Iterable[str]) -> Iterator[np.ndarray]:
        """Arrays that point into the file. Callers copy them before the next one is asked for."""
        dtype, shape = np.dtype(self.description.fields[name]["dtype"]), self.shape(name)
        with self._transaction() as transaction:
            for key in keys:
                raw = transaction.get(f"{name}/{key}".encode())
                if raw is None and shape[0] != -1:
                    self.require([key])
                yield np.frombuffer(raw or b"", dtype).reshape(shape)

    def read(self, name: str, keys: list[str], rows: list[int] | None = None) -> np.ndarray:
        """One field of each viewpoint, stacked; with `rows`, only that row of each."""
        shape = self.shape(name)[0 if rows is None else 1 :]
        stacked = np.empty((len(keys), *shape), self.description.fields[name]["dtype"])
        for index, array in enumerate(self._mapped(name, keys)):
            stacked[index] = array if rows is None else array[rows[index]]
        return stacked

    def read_ragged(self, name: str, keys: list[str], limit: int | None = None) -> list[np.ndarray]:
        """The first `limit` rows of each viewpoint. An absent viewpoint has none."""
        return [array[:limit].copy() for array in self._mapped(name, keys)]


@contextmanager
def building(path: Path) -> Iterator[Path]:
    """Yields a scratch folder that becomes `path` if the block succeeds. One builder runs at a time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{path.name}.partial")
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists() and (path.is_file() or any(path.iterdir())):
            raise InputError(f"{path}: already exists. Remove it or choose another place.")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
            scratch.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def write_store(
    path: Path, description: Description, entries: Iterable[tuple[str, Arrays]], attachments: Iterable[Path] = ()
) -> Store:
    """Writes (`{scan}_{viewpoint}`, arrays) pairs. Nothing appears at `path` until all are written."""
    fields: dict[str, dict[str, Any]] = {}
    viewpoints, pending, key = 0, 0, ""
    with building(path) as scratch:
        try:
            with lmdb.open(str(scratch), map_size=1 << 40, lock=False, sync=False) as handle:
                transaction = handle.begin(write=True)
                for key, arrays in entries:
                    found = _describe(arrays, ragged=description.kind == "objects")
                    fields = fields or found
                    _check(path, key, arrays, found, fields)
                    for name, array in arrays.items():
                        if not transaction.put(f"{name}/{key}".encode(), array.tobytes(), overwrite=False):
                            raise InputError(f"{path}: the source has viewpoint '{key}' twice. Keep only one.")
                        pending += array.nbytes
                    viewpoints += 1
                    if pending > _COMMIT_BYTES:
                        transaction.commit()
                        transaction, pending = handle.begin(write=True), 0
                if not viewpoints:
                    raise InputError(f"{path}: there is nothing to store. Check the source file.")
                whole = replace(description, fields=fields, viewpoints=viewpoints)
                transaction.put(_DESCRIPTION_KEY, json.dumps(asdict(whole)).encode())
                transaction.commit()
                handle.sync(True)
        except lmdb.Error as error:
            raise InputError(
                f"{path}: could not be written at viewpoint '{key}' ({error}). Check the free disk space."
            ) from None
        for file in attachments:
            shutil.copy(file, scratch)
    return Store(path)


def _describe(arrays: Arrays, ragged: bool) -> dict[str, dict[str, Any]]:
    return {
        name: {"dtype": array.dtype.str, "shape": [-1 if ragged else len(array), *array.shape[1:]]}
        for name, array in arrays.items()
    }


def _check(path: Path, key: str, arrays: Arrays, found: dict[str, Any], expected: dict[str, Any]) -> None:
    if found != expected:
        raise InputError(
            f"{path}: viewpoint '{key}' has {found}, but earlier ones have {expected}. "
            "Make every entry of the source with one encoder."
        )
    check_values(path, key, arrays)


def check_values(path: Path, key: str, arrays: Arrays) -> None:
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise InputError(
                f"{path}: '{name}' of viewpoint '{key}' holds NaN, infinity or a value too large for "
                f"{array.dtype}. Compute that viewpoint again."
            )
