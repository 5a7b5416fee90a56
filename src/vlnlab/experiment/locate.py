"""Where a recipe's files are."""

import os
from pathlib import Path

from vlnlab.core.errors import InputError
from vlnlab.core.files import build_once, digest, first_existing, read_mapping
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.boxes import boxes_in
from vlnlab.data.registry import benchmark
from vlnlab.houses.dataset import MARKER, describe_houses, write_houses
from vlnlab.settings.recipe import DataSettings, Source
from vlnlab.world.graph import graph_file

HOLDOUT = "holdout"
# Where things lie under a source's own root: as `vlnlab autovln generate` writes them, or as the authors released them.
_RELEASED = "ade20k_pseudo3d_depth2_epoch_94_beam0.jsonl"
_RELEASED_IN = "REVERIE/expr_speakers/2d_gpt2_prefix4_layer2/preds"
_OWN_PLACES = {
    "annotations": ("annotations/train.jsonl", f"annotations/{_RELEASED}", f"../{_RELEASED_IN}/{_RELEASED}"),
    "connectivity": ("connectivity",),
    "views": ("stores/views", "features/view_timm_imagenet_vitb16"),
    "objects": ("stores/objects", "features/obj2d_ade20k_pseudo3d_merged_timm_imagenet_vitb16"),
    "tokens": ("stores/tokens",),
}


class Locator:
    def __init__(self, data: DataSettings) -> None:
        self.data = data
        self.cache = Path(data.cache or os.environ.get("VLNLAB_CACHE") or "~/.cache/vlnlab").expanduser()
        generated = self.cache / f"houses-{digest(describe_houses(data.houses))}"
        self.root = Path(data.root or (generated if data.houses.train else "data")).expanduser()

    def prepare(self) -> None:
        """Checks that the root exists, or generates its houses."""
        if not self.data.houses.train:
            if not self.root.is_dir():
                raise InputError(f"{self.root}: no such folder. Set data.root to the folder that holds your data.")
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
        return first_existing([self.root / "connectivity", self.root / "R2R" / "connectivity"])

    def own(self, source: Source, what: str) -> Path:
        """A source's own annotations, graphs or store, which may not exist."""
        root = self.under_root(source.root or "")
        return first_existing([base / place for base in (root, root / "nav_graphs_v1") for place in _OWN_PLACES[what]])

    def graph(self, source: Source, scan: str) -> Path:
        if source.root and (file := graph_file(self.own(source, "connectivity"), scan)).exists():
            return file
        return graph_file(self.connectivity, scan)

    @property
    def boxes(self) -> Path | None:
        return self.under_root(self.data.boxes) if self.data.boxes else None

    def reverie_boxes(self) -> Path:
        return self.boxes or boxes_in(self.root / "REVERIE")

    def annotations(self, source: Source) -> tuple[Benchmark, Path]:
        """A source's benchmark and file. If the file is absent, the first place where it could be."""
        found = benchmark(source.dataset or self.data.dataset)
        if source.root:
            return found, self.under_root(source.root) / source.file if source.file else self.own(source, "annotations")
        named = source.file or (self.data.files.get(source.split) if found.name == self.data.dataset else None)
        places = [named] if named else [pattern.format(split=source.split) for pattern in found.patterns]
        return found, first_existing([self.under_root(place) for place in places])

    def evaluated(self) -> dict[str, Source]:
        names = dict.fromkeys([*self.data.evaluate, self.data.select])
        return {name: Source(split=name) for name in names if name != HOLDOUT}
