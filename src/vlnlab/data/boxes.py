"""REVERIE's object boxes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vlnlab.core.errors import InputError
from vlnlab.core.files import as_id, first_existing, read_mapping, reading
from vlnlab.core.geometry import VIEWS


@dataclass(frozen=True)
class Sighting:
    """An object as seen from one viewpoint."""

    object_id: str
    name: str
    views: list[int]
    boxes: list[list[float]]  # x, y, width, height in each of those views
    distance: float | None = None  # metres, where it is known


def boxes_in(folder: Path) -> Path:
    """Where a folder of annotations has its boxes, or else where it should."""
    return first_existing([folder / "BBoxes.json", folder / "annotations" / "BBoxes.json", folder / "BBox"])


def box_files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(
            f"{path}: no such file. Name the boxes with --boxes or data.boxes, or run `vlnlab data fetch reverie`."
        )
    return sorted(path.glob("*.json")) if path.is_dir() else [path]


def _visible(path: Path) -> Iterator[tuple[Path, str, dict[str, Any]]]:
    """Each `{scan}_{viewpoint}` with its visible objects, from the merged BBoxes.json or the raw BBox folder."""
    for file in box_files(path):
        for key, objects in read_mapping(file).items():
            with reading(file, f"entry '{key}'"):
                visible = {as_id(number): seen for number, seen in objects.items() if seen["visible_pos"]}
            yield file, file.stem if path.is_dir() else key, visible


def read_visibility(path: Path) -> dict[str, list[str]]:
    """The ids of the objects that each viewpoint sees."""
    return {key: list(objects) for _, key, objects in _visible(path)}


def read_boxes(path: Path) -> dict[str, list[Sighting]]:
    sightings = {}
    for file, key, objects in _visible(path):
        with reading(file, f"entry '{key}'"):
            sightings[key] = [_sighting(number, seen) for number, seen in objects.items()]
    return sightings


def _sighting(object_id: str, seen: dict[str, Any]) -> Sighting:
    views = [int(as_id(view)) for view in seen["visible_pos"]]
    boxes = np.array(seen["bbox2d"], float).reshape(len(views), 4)
    if not (np.isfinite(boxes).all() and min(views) >= 0 and max(views) < VIEWS):
        raise ValueError(f"object {object_id} needs views from 0 to {VIEWS - 1} and finite boxes")
    distance = float(seen["distance"]) if "distance" in seen else None
    return Sighting(object_id, seen["name"].replace("#", " "), views, boxes.tolist(), distance)


def box_entries(found: Iterable[Sighting]) -> dict[str, Any]:
    """One viewpoint's entry in BBoxes.json."""
    return {
        seen.object_id: {"name": seen.name, "visible_pos": seen.views, "bbox2d": seen.boxes}
        | ({} if seen.distance is None else {"distance": seen.distance})
        for seen in found
    }
