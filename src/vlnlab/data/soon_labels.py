"""SOON has no object boxes: each episode's target is the detected object that overlaps its outline most."""

import logging
from pathlib import Path

import torch

from vlnlab.core.geometry import wrap
from vlnlab.data.records import Outline, Row
from vlnlab.data.soon import Soon, outline_row
from vlnlab.metrics.grounding import points_inside
from vlnlab.store.lmdb import Store

log = logging.getLogger(__name__)

_GRID = torch.cartesian_prod(*[(torch.arange(12) + 0.5) / 12 - 0.5] * 2)
_TANGENT = 2 * 3**-0.5  # the height of a view at a depth of 1


def overlaps(outline: Outline, directions: torch.Tensor, boxes: torch.Tensor, aspect: float) -> torch.Tensor:
    """Intersection over union [O], in heading and elevation, of an outline and each object's box."""
    edges = torch.atan((boxes - 0.5) * _TANGENT * torch.tensor([aspect, 1, aspect, 1]))
    size = edges[:, 2:] - edges[:, :2]
    size[:, 0] /= directions[:, 1].cos().clamp(min=0.2)  # headings crowd together away from the horizon
    points = (directions[:, None] + size[:, None] * _GRID).flatten(0, 1)
    centre, corners = torch.tensor([outline.centre]), torch.tensor([outline.corners])
    shared = points_inside(points, centre, corners).view(len(size), -1).float().mean(1) * size.prod(1)
    x, y = wrap(corners[0, :, 0] - centre[0, 0]), corners[0, :, 1]
    area = (x * y.roll(1) - y * x.roll(1)).sum().abs() / 2
    return shared / (area + size.prod(1) - shared).clamp(min=1e-9)


def label_soon(file: Path, objects: Store) -> list[Row]:
    """One row an episode, in DUET's flavour. The labels fit this store alone."""
    rows, best = [], {}  # type: list[Row], dict[tuple[str, object], str | None]
    for record in Soon().read(file):
        boxes = []
        for goal, outline in record.outlines.items():
            if (known := (key := f"{record.scan}_{goal}", str(outline))) not in best:
                ids, *placed = (objects.read_ragged(name, [key])[0] for name in ("ids", "directions", "boxes"))
                shares = overlaps(outline, *map(torch.from_numpy, placed), 4 / 3) if len(ids) else torch.zeros(1)  # type: ignore[call-arg]
                best[known] = ids[shares.argmax()].decode() if shares.max() > 0 else None
            label = best[known] and {"obj_id": best[known]}
            boxes.append({"image_id": goal, "target": outline_row(outline), "pseudo_label": label})
        text = {"instruction": record.text[0]} if record.text else {}
        text |= {"instr_encoding": record.tokens} if record.tokens else {}  # type: ignore[dict-item]
        rows.append({"instr_id": record.id, "scan": record.scan, "path": record.path, "bboxes": boxes, **text})
    labelled = sum(any(box["pseudo_label"] for box in row["bboxes"]) for row in rows)
    log.info("%s: %d of %d episodes overlap an object of %s", file, labelled, len(rows), objects.path)
    return rows
