"""Where a generated dataset keeps each building's files."""

from dataclasses import dataclass
from pathlib import Path

from vlnlab.extract.images import VIEW_ARCHIVE
from vlnlab.world.graph import graph_file

_RESULTS = {"graph": "graph.json", "label": "classes.json", "objects": "objects.json", "features": "features.npz"}


@dataclass(frozen=True)
class Building:
    root: Path
    scan: str

    @property
    def folder(self) -> Path:
        return self.root / "buildings" / self.scan

    @property
    def connectivity(self) -> Path:
        return graph_file(self.root / "connectivity", self.scan)

    @property
    def boxes(self) -> Path:
        return self.folder / "boxes.json"

    @property
    def plan(self) -> Path:
        return self.folder / "plan.png"

    def segments(self, viewpoint: str) -> Path:
        return self.folder / "segments" / f"{viewpoint}.npz"

    def result(self, stage: str) -> Path:
        """The file that a stage writes last."""
        return self.root / "images" / self.scan / VIEW_ARCHIVE if stage == "render" else self.folder / _RESULTS[stage]


def buildings_in(root: Path, stage: str = "features") -> list[Building]:
    """Those that have finished a stage."""
    found = (Building(root, folder.name) for folder in sorted(root.glob("buildings/*")))
    return [building for building in found if building.result(stage).exists()]
