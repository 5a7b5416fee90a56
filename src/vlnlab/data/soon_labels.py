"""SOON has no object boxes: each episode's target is the detected object that overlaps its outline most."""

import logging
import math
from pathlib import Path

import torch

from vlnlab.core.geometry import HALF_FIELD, IMAGE_HEIGHT, IMAGE_WIDTH, wrap
from vlnlab.data.records import Outline, Row
from vlnlab.data.soon import Soon, outline_row
from vlnlab.metrics.grounding import points_inside
from vlnlab.store.lmdb import Store

log = logging.getLogger(__name__)

_GRID = torch.cartesian_prod(*[(torch.arange(12) + 0.5) / 12 - 0.5] * 2)
# The width and height of a Matterport view, at a depth of 1.
_PLANE = 2 * math.tan(HALF_FIELD) * torch.tensor([IMAGE_WIDTH / IMAGE_HEIGHT, 1])


def overlaps(outline: Outline, directions: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
    """Intersection over union [O], in heading and elevation, of an outline and each object's box."""
    edges = torch.atan((boxes - 0.5) * _PLANE.repeat(2))
    size = edges[:, 2:] - edges[:, :2]
    size[:, 0] /= directions[:, 1].cos().clamp(min=0.2)  # headings crowd together away from the horizon
    points = (directions[:, None] + size[:, None] * _GRID).flatten(0, 1)
    centre, corners = torch.tensor([outline.centre]), torch.tensor([outline.corners])
    shared = points_inside(points, centre, corners).view(len(size), -1).float().mean(1) * size.prod(1)
    x, y = wrap(corners[0, :, 0] - centre[0, 0]), corners[0, :, 1]
    area = (x * y.roll(1) - y * x.roll(1)).sum().abs() / 2
    return shared / (area + size.prod(1) - shared).clamp(min=1e-9)


def _best_object(objects: Store, key: str, outline: Outline) -> Row | None:
    ids, directions, boxes = (objects.read_ragged(name, [key])[0] for name in ("ids", "directions", "boxes"))
    shares = overlaps(outline, torch.from_numpy(directions), torch.from_numpy(boxes)) if len(ids) else torch.zeros(1)
    return {"obj_id": ids[shares.argmax()].decode()} if shares.max() > 0 else None


def label_soon(file: Path, objects: Store) -> list[Row]:
    """One row an episode, in DUET's flavour. The labels fit this store alone."""
    rows: list[Row] = []
    labelled_boxes: dict[str, list[Row]] = {}  # many episodes share their target
    for record in Soon().read(file):
        if (target := f"{record.scan} {record.outlines}") not in labelled_boxes:
            labelled_boxes[target] = [
                {
                    "image_id": goal,
                    "target": outline_row(outline),
                    "pseudo_label": _best_object(objects, f"{record.scan}_{goal}", outline),
                }
                for goal, outline in record.outlines.items()
            ]
        row: Row = {"instr_id": record.id, "scan": record.scan, "path": record.path, "bboxes": labelled_boxes[target]}
        row |= {"instruction": record.text[0]} if record.text else {}
        rows.append(row | ({"instr_encoding": record.tokens} if record.tokens else {}))
    labelled = sum(any(box["pseudo_label"] for box in row["bboxes"]) for row in rows)
    log.info("%s: %d of %d episodes overlap an object of %s", file, labelled, len(rows), objects.path)
    return rows
