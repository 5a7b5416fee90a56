"""True labels, for meshes that have them: as a segmenter, and to judge fusion by."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vlnlab.autovln.mesh import Mesh
from vlnlab.autovln.render import view_rays
from vlnlab.core.errors import InputError
from vlnlab.core.files import read_mapping, reading
from vlnlab.core.geometry import VIEWS
from vlnlab.extract.segment import Segments
from vlnlab.houses.mesh import labels_file

_SMALLEST = 0.002  # of a view


@dataclass(frozen=True)
class Truth:
    names: list[str]  # the class of each object
    owners: np.ndarray  # [T + 1] the object of each face, or -1, as for a miss
    tokens: np.ndarray | None  # [T + 1] what each face of a generated house shows

    @classmethod
    def of(cls, mesh: Mesh) -> "Truth":
        if not (file := labels_file(mesh.path)).exists():
            raise InputError(f"{file}: no such file, and these settings read the mesh's true labels from it.")
        return cls.read(file, len(mesh.triangles))

    @classmethod
    def read(cls, file: Path, faces: int) -> "Truth":
        labels = read_mapping(file)
        with reading(file, "its contents"):
            names, owners = [str(name) for name in labels["objects"]], np.array([*labels["faces"], -1], int)
            if len(owners) != faces + 1 or not -1 <= owners.min() <= owners.max() < len(names):
                raise ValueError(f"`faces` must give each of the {faces} triangles a place in `objects`, or -1")
            tokens = np.array([*labels["tokens"], 0], int).reshape(faces + 1) if "tokens" in labels else None
        return cls(names, owners, tokens)

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.names))

    def segments(self, mesh: Mesh, eye: np.ndarray, side: int, noise: float, random: np.random.Generator) -> Segments:
        """A segment for each object in each view. With probability `noise` it gets another class."""
        owner = self.owners[mesh.cast(eye, view_rays(side)).face].reshape(VIEWS, -1)
        pair = owner + 1 + np.arange(VIEWS)[:, None] * (slots := len(self.names) + 1)
        large = np.bincount(pair.ravel(), minlength=VIEWS * slots) >= _SMALLEST * side**2
        large[::slots] = False
        classes = np.searchsorted(self.classes, self.names)[np.flatnonzero(large) % slots - 1]
        wrong = random.integers(1, max(2, len(self.classes)), len(classes)) * (random.random(len(classes)) < noise)
        maps = np.where(large, large.cumsum() - 1, -1).astype(np.int16)[pair].reshape(VIEWS, side, side)
        return Segments(maps, np.eye(len(self.classes), dtype=np.float32)[(classes + wrong) % len(self.classes)])

    def accuracy(self, owner: np.ndarray, alone: np.ndarray, fused: np.ndarray, found: np.ndarray) -> dict[str, float]:
        """For each segment: its true object, its class in 2D and after fusion, and its 3D object. -1 or '' is none."""
        true = np.array([*self.names, "?"])[owner]
        right, kept = fused == true, found >= 0
        # A 3D object stands for the true one that most of its segments show. A second claim on that is wrong.
        claims = [np.bincount(owner[found == n] + 1).argmax() - 1 for n in np.unique(found[kept])]
        named = [fused[found == n][0] for n in np.unique(found[kept])]
        matched = {claim for claim, name in zip(claims, named) if claim >= 0 and self.names[claim] == name}
        return {
            "segments": len(owner),
            "accuracy_2d": 100 * float(np.sum(alone == true)) / max(1, len(owner)),
            "accuracy_fused": 100 * float(right.sum()) / max(1, len(owner)),
            "accuracy_kept": 100 * float(right.sum()) / max(1, int(kept.sum())),
            "precision": 100 * len(matched) / max(1, len(claims)),
            "recall": 100 * len(matched) / max(1, len(self.names)),
        }
