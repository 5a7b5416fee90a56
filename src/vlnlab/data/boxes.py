"""REVERIE's object boxes."""

from dataclasses import dataclass
from pathlib import Path

from vlnlab.core.files import as_id, read_mapping, reading


@dataclass(frozen=True)
class Sighting:
    """An object as seen from one viewpoint."""

    object_id: str
    name: str
    views: list[int]
    boxes: list[list[float]]  # x, y, width, height in each of those views


def box_files(path: Path) -> list[Path]:
    return sorted(path.glob("*.json")) if path.is_dir() else [path]


def read_boxes(path: Path) -> dict[str, list[Sighting]]:
    """Visible objects by `{scan}_{viewpoint}`, from the merged BBoxes.json or the raw BBox folder."""
    sightings = {}
    for file in box_files(path):
        for key, objects in read_mapping(file).items():
            with reading(file, f"entry '{key}'"):
                sightings[file.stem if path.is_dir() else key] = [
                    Sighting(as_id(number), seen["name"].replace("#", " "), seen["visible_pos"], seen["bbox2d"])
                    for number, seen in objects.items()
                    if seen["visible_pos"]
                ]
    return sightings
