"""One annotation file of a recipe. A large one is read in chunks, and what training needs of it is cached."""

import inspect
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from vlnlab import __version__
from vlnlab.core.errors import InputError
from vlnlab.core.files import build_once, digest
from vlnlab.data.boxes import box_files, boxes_in
from vlnlab.data.records import Record
from vlnlab.data.split import Split, check_ids, make_split
from vlnlab.experiment.checkpoint import load_tensors, save_tensors
from vlnlab.experiment.locate import Locator
from vlnlab.settings.recipe import Source
from vlnlab.world.atlas import Atlas

log = logging.getLogger(__name__)

LARGE_BYTES = 32 << 20
CHUNK = 100_000  # records


class Annotations:
    """The labelled records of a source that are in the recipe's languages, and among those that it keeps."""

    def __init__(self, where: Locator, source: Source) -> None:
        self.where = where
        self.benchmark, self.file = where.annotations(source)
        if not self.file.is_file():
            raise InputError(
                f"{self.file}: no such file. `vlnlab data check` lists what a recipe needs and where to get it."
            )
        self.large = self.file.stat().st_size * (8 if self.file.suffix.lower() == ".gz" else 1) > LARGE_BYTES
        self._held = None if self.large else list(self._read())
        survey = self._cached("scans", self._survey)
        self._scans, self._scan_of = np.array(survey["scans"]), survey["scan_of"].numpy()
        self._kept = np.ones(len(self._scan_of), bool)
        if source.scans:
            self.keep_scans(np.sort(self._scans)[self._choose(len(self._scans), source.scans, "scans")].tolist())
        if source.episodes:
            rows = np.flatnonzero(self._kept)[self._choose(len(self), source.episodes, "episodes")]
            self._kept = np.isin(np.arange(len(self._kept)), rows)

    def __len__(self) -> int:
        return int(self._kept.sum())

    @property
    def scans(self) -> list[str]:
        return sorted(self._scans[np.bincount(self._scan_of, self._kept) > 0].tolist())

    def keep_scans(self, scans: Collection[str]) -> None:
        self._kept = self._kept & np.isin(self._scans, list(scans))[self._scan_of]
        if not len(self):
            raise InputError(f"{self.file}: every scan of it is held out. Lower data.holdout_scans.")

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.file)

    def records(self) -> list[Record]:
        return [record for chunk in self._chunks() for record in chunk]

    def splits(self, atlas: Atlas) -> Iterator[Split]:
        """For training, a chunk at a time."""
        for records in self._chunks():
            split = make_split(self.benchmark, self.file, records, atlas)
            split.require_labels("training")
            yield split

    def words(self) -> list[str]:
        """The distinct runs of text between spaces."""

        def gather() -> dict[str, Any]:
            texts = (str(text) for chunk in self._chunks() for record in chunk for text in record.text)
            return {"words": sorted({word for text in texts for word in text.split()})}

        return self.derived("words", gather)["words"]

    def derived(self, what: str, build: Callable[[], dict[str, Any]], *inputs: object) -> dict[str, Any]:
        """Tensors and plain values made from the kept records. `inputs` is all else that they depend on."""
        return self._cached(what, build, self._kept.tobytes(), *inputs)

    def _cached(self, what: str, build: Callable[[], dict[str, Any]], *inputs: object) -> dict[str, Any]:
        if not self.large:
            return build()
        file = self.where.cache / f"{what}-{digest(self._reader, *inputs)}.pt"

        def save() -> None:
            log.info("%s: building %s, once", self.file, file)
            save_tensors(file, build())

        build_once(file, file, save)
        return load_tensors(file, mapped=True)

    @cached_property
    def _reader(self) -> str:
        """All that decides the records. The benchmark's code is part of it, as a user may be editing their own."""
        code = [Path(inspect.getfile(kind)) for kind in type(self.benchmark).__mro__[:-1]]
        boxes = self.where.boxes or boxes_in(self.file.parent)
        labels = box_files(boxes) if boxes.exists() else []
        languages = self.where.data.languages
        return digest(__version__, self.fingerprint, self.file.name, self.benchmark.name, languages, *code, *labels)

    def _read(self) -> Iterator[list[Record]]:
        languages, total, kept = tuple(self.where.data.languages), 0, 0
        for records in _in_chunks(self.benchmark.read(self.file), self.file.name):
            self.benchmark.label(records, self.file, self.where.boxes)
            total += len(records)
            if languages:
                records = [r for r in records if r.language is None or r.language.startswith(languages)]
            kept += len(records)
            yield records
        if languages and not kept:
            raise InputError(f"{self.file}: has no instruction in {', '.join(languages)}. Change data.languages.")
        if languages:
            log.info("%s: kept %d of %d instructions, in %s", self.file, kept, total, ", ".join(languages))

    def _survey(self) -> dict[str, Any]:
        ids: Counter[str] = Counter()
        numbers: dict[str, int] = {}
        scan_of: list[int] = []
        for records in self._held or self._read():
            ids.update(record.id for record in records)
            scan_of += (numbers.setdefault(record.scan, len(numbers)) for record in records)
        check_ids(self.file, ids)
        return {"scans": list(numbers), "scan_of": torch.tensor(scan_of, dtype=torch.int32)}

    def _chunks(self) -> Iterator[list[Record]]:
        first = 0
        for records in self._held or self._read():
            if kept := list(compress(records, self._kept[first : first + len(records)].tolist())):
                yield kept
            first += len(records)

    def _choose(self, total: int, wanted: int, what: str) -> np.ndarray:
        """The same choice for every seed, so that seeds differ in training alone."""
        if wanted > total:
            raise InputError(
                f"{self.file}: has {total} {what} to choose from, not {wanted}. Lower this source's `{what}`."
            )
        log.info("%s: kept %d of %d %s", self.file, wanted, total, what)
        return np.random.RandomState(0).permutation(total)[:wanted]


def _in_chunks(records: Iterator[Record], name: str) -> Iterator[list[Record]]:
    """The last takes in the remainder: a benchmark tells a test split by its records, and a few could mislead it."""
    records = (record for record in tqdm(records, desc=name, unit="episode", unit_scale=True, delay=2))
    chunk = list(islice(records, CHUNK))
    while len(following := list(islice(records, CHUNK))) == CHUNK:
        yield chunk
        chunk = following
    yield chunk + following
