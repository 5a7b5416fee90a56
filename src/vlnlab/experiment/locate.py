"""Where a recipe's files are."""

import os
from pathlib import Path

from vlnlab.core.errors import InputError
from vlnlab.core.files import build_once, digest, read_mapping
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.registry import benchmark
from vlnlab.data.reverie import find_boxes
from vlnlab.houses.dataset import MARKER, describe_houses, write_houses
from vlnlab.settings.recipe import DataSettings, Source

HOLDOUT = "holdout"


class Locator:
    def __init__(self, data: DataSettings) -> None:
        self.data = data
        self.cache = Path(data.cache or os.environ.get("VLNLAB_CACHE") or "~/.cache/vlnlab").expanduser()
        generated = self.cache / f"houses-{digest(describe_houses(data.houses))}"
        self.root = Path(data.root or (generated if data.houses.train else "data")).expanduser()

    def generate_houses(self) -> None:
        if not self.data.houses.train:
            return
        marker = self.root / MARKER
        if not marker.exists() and not (self.root.exists() and any(self.root.iterdir())):
            build_once(self.root, marker, lambda: write_houses(self.root, self.data.houses))
        if not marker.exists() or read_mapping(marker) != describe_houses(self.data.houses):
            raise InputError(
                f"{self.root}: holds other data than the houses that this recipe generates. "
                "Leave data.root out, or name an empty folder."
            )

    def under_root(self, path: str) -> Path:
        return self.root / Path(path).expanduser()

    @property
    def connectivity(self) -> Path:
        if self.data.connectivity:
            return self.under_root(self.data.connectivity)
        return _first_existing([self.root / "connectivity", self.root / "R2R" / "connectivity"])

    @property
    def boxes(self) -> Path | None:
        return self.under_root(self.data.boxes) if self.data.boxes else None

    def reverie_boxes(self) -> Path:
        return self.boxes or find_boxes(self.root / "REVERIE")

    def annotations(self, source: Source) -> tuple[Benchmark, Path]:
        """A source's benchmark and file. If the file is absent, the first place where it could be."""
        found = benchmark(source.dataset or self.data.dataset)
        named = source.file or (self.data.files.get(source.split) if found.name == self.data.dataset else None)
        places = [named] if named else [pattern.format(split=source.split) for pattern in found.patterns]
        return found, _first_existing([self.under_root(place) for place in places])

    def evaluated(self) -> dict[str, Source]:
        names = dict.fromkeys([*self.data.evaluate, self.data.select])
        return {name: Source(split=name) for name in names if name != HOLDOUT}


def _first_existing(places: list[Path]) -> Path:
    return next((place for place in places if place.exists()), places[0])
