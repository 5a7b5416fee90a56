"""Reading JSON as people save it, and writing files that are whole or absent."""

import gzip
import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import yaml
from filelock import FileLock, Timeout

from vlnlab.core.errors import InputError

_NOT_BLANK = re.compile(r"\S")
# Far above real use. docs/running.md lists them.
_MOST_BYTES = 8 << 30
_MOST_EXPANSION, _ANY_EXPANSION_BYTES = 200, 256 << 20  # of a gzip file: as a ratio, which a small result is spared
_MOST_YAML_BYTES, _MOST_YAML_VALUES = 1 << 20, 100_000


def first_existing(places: list[Path]) -> Path:
    """Or else the first, for a message to name."""
    return next((place for place in places if place.exists()), places[0])


def _read_bytes(path: Path) -> bytes:
    if (size := path.stat().st_size) > _MOST_BYTES:
        raise InputError(f"{path}: is larger than the limit of {_MOST_BYTES >> 30} GiB. Split it.")
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    limit, raw = min(_MOST_BYTES, max(_ANY_EXPANSION_BYTES, _MOST_EXPANSION * size)), bytearray()
    with gzip.open(path) as file:
        while chunk := file.read(1 << 24):
            raw += chunk
            if len(raw) > limit:
                raise InputError(f"{path}: unpacks to more than the limit of {limit >> 20} MiB. Check the file.")
    return bytes(raw)


def _read_text(path: Path) -> str:
    raw = _read_bytes(path)
    return raw.decode(json.detect_encoding(raw))


def json_values(path: Path) -> Iterator[Any]:
    """Every top-level value of a file: one for JSON, one a line for JSONL. Either may be gzipped."""
    try:
        text, decoder, end = _read_text(path), json.JSONDecoder(), 0
        while start := _NOT_BLANK.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            yield value
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except MemoryError:
        raise InputError(f"{path}: does not fit in memory. Split it, or allow the process more.") from None
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not readable as JSON ({error}). Repair or download it again.") from None


def each_record(path: Path) -> Iterator[dict[str, Any]]:
    """The objects of a JSON list, or of a JSONL file, which is parsed only as they are asked for."""
    values, number = json_values(path), 0
    first = list(islice(values, 2))
    records = first[0] if len(first) == 1 and isinstance(first[0], list) else chain(first, values)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"{path}: record {number} is not a JSON object. Expected a list of objects.")
        yield record
    if not number:
        raise InputError(f"{path}: holds no records. Check that this is the right file.")


def read_records(path: Path) -> list[dict[str, Any]]:
    return list(each_record(path))


def read_mapping(path: Path) -> dict[str, Any]:
    values = list(json_values(path))
    if len(values) != 1 or not isinstance(values[0], dict):
        raise InputError(f"{path}: expected one JSON object. Check that this is the right file.")
    return values[0]


def _values_in(document: Any) -> Iterator[bool]:
    yield True
    for item in document.values() if isinstance(document, dict) else document if isinstance(document, list) else ():
        yield from _values_in(item)


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.stat().st_size > _MOST_YAML_BYTES:
        raise InputError(f"{path}: is larger than the limit of 1 MiB for settings. Check the path.")
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
        if next(islice(_values_in(document), _MOST_YAML_VALUES, None), False):
            raise InputError(
                f"{path}: expands to more than the limit of {_MOST_YAML_VALUES:,} values. Check its aliases."
            )
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: not readable as YAML. {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: must be a mapping of settings, such as `extends: demo`.")
    return document


@contextmanager
def reading(path: Path, record: object) -> Iterator[None]:
    """Turns the errors of picking a record apart into a message that names it."""
    try:
        yield
    except KeyError as error:
        raise InputError(
            f"{path}: {record} has no field {error}. Check that the file is of the expected kind and dataset."
        ) from None
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: {record} is malformed ({error}). Repair or remove it.") from None


def as_id(value: object) -> str:
    """Ids are compared as text, so 7, 7.0 and "7" are one id."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, int | str):
        raise ValueError(f"{value!r} is not an id")
    return str(value).strip()


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` only if the block succeeds. `durable` waits for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent) + "\n")


def write_records(path: Path, records: Iterable[object]) -> None:
    """As JSON Lines."""
    with replacing(path) as scratch, (gzip.open if path.suffix == ".gz" else open)(scratch, "wb") as file:
        file.writelines(json.dumps(record).encode() + b"\n" for record in records)


def write_arrays(path: Path, arrays: Mapping[str, Any], compress: bool = False) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        (np.savez_compressed if compress else np.savez)(file, **arrays)


def read_arrays(path: Path, prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays whose names begin with `prefix`, without it."""
    try:
        with np.load(path) as file:
            return {name.removeprefix(prefix): file[name] for name in file if name.startswith(prefix)}
    except (OSError, EOFError, ValueError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: not readable ({error}). Remove it, and run the command that made it again."
        ) from None


def build_once(path: Path, proof: Path, build: Callable[[], object]) -> None:
    """Of several processes that need `path`, one builds it and the others wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.wanted")):
        if not proof.exists():
            build()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Holds a folder for this process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another process is running here. Wait, or choose another folder.") from None
    with held:
        for scratch in [*folder.glob(".*.partial"), *folder.glob("checkpoints/.*.partial")]:  # of a killed process
            scratch.unlink()
        yield


def digest(*parts: object) -> str:
    """A short fingerprint of settings and, for paths, of the files' contents."""
    summary = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: summary)
        else:
            summary.update(part if isinstance(part, bytes) else repr(part).encode())
    return summary.hexdigest()[:16]
