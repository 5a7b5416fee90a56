"""The containers of the authors' feature files. Each entry is a table of values and a few attributes."""

import base64
import binascii
import gzip
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import lmdb
import msgpack
import numpy as np

from vlnlab.core.errors import InputError
from vlnlab.core.files import reading
from vlnlab.core.geometry import VIEWS
from vlnlab.store.lmdb import open_readable

Entry = tuple[str, np.ndarray, Mapping[str, Any]]
_MAPPED_AT_ONCE = 256  # entries; pages that have been read count as the process's memory until the map closes


def read_entries(source: Path) -> Iterator[Entry]:
    if not source.exists():
        raise InputError(f"{source}: no such file. Check the path.")
    if source.suffix == ".npy":
        raise InputError(
            f"{source}: token frequencies are no store. Import dvae_probs.hdf5 with --tokens --frequencies {source}."
        )
    form = "LMDB" if source.is_dir() or source.suffix == ".mdb" else "TSV" if ".tsv" in source.name.lower() else "HDF5"
    try:
        yield from {"LMDB": _lmdb, "TSV": _tsv, "HDF5": _hdf5}[form](source)
    except (OSError, EOFError, UnicodeError, lmdb.Error) as error:
        raise InputError(f"{source}: not readable as {form} ({error}). Download it again.") from None


def _hdf5(source: Path) -> Iterator[Entry]:
    with h5py.File(source, "r") as file:
        for key in file:
            with reading(source, f"'{key}'"):
                entry = key, np.atleast_1d(file[key][()]), dict(file[key].attrs)
            yield entry


def _tsv(source: Path) -> Iterator[Entry]:
    with (gzip.open if source.suffix == ".gz" else open)(source, "rt", encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            cells = [cell.strip().strip('"') for cell in line.rstrip().split("\t")]
            if not any(cells) or cells[0] == "scanId":
                continue
            try:
                values = np.frombuffer(base64.b64decode(cells[5], validate=True), np.float32).reshape(VIEWS, -1)
            except (IndexError, ValueError, binascii.Error) as error:
                raise InputError(
                    f"{source}: line {number} ('{'_'.join(cells[:2])[:80]}') is not six tab-separated columns that "
                    f"end in 36 rows of base64 floats ({error}). Download the file again."
                ) from None
            yield f"{cells[0]}_{cells[1]}", values, {}


def _lmdb(source: Path) -> Iterator[Entry]:
    after = b""
    while True:
        with open_readable(source / "data.mdb" if source.is_dir() else source) as handle, handle.begin() as transaction:
            cursor = transaction.cursor()
            if not cursor.set_range(after + b"\0"):
                return
            for after, raw in islice(cursor, _MAPPED_AT_ONCE):
                with reading(source, f"'{(key := after.decode())}'"):
                    value = msgpack.unpackb(raw, object_hook=_array, strict_map_key=False)
                    entry = (
                        (key, np.asarray(value["fts"]), value)
                        if isinstance(value, dict)
                        else (key, np.asarray(value), {})
                    )
                yield entry


def _array(packed: dict[Any, Any]) -> Any:
    """msgpack-numpy's encoding. Its own decoder would unpickle arrays of objects."""
    if b"nd" not in packed:
        return packed
    if packed.get(b"kind") == b"O":
        return None
    values = np.frombuffer(packed[b"data"], np.dtype(packed[b"type"]))
    return values.reshape(packed[b"shape"]) if packed[b"nd"] else values[0]
