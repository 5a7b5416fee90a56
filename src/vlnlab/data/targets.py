"""Which stored object each episode is after."""

import logging

import torch

from vlnlab.core.rows import grow, padded
from vlnlab.data.records import Record
from vlnlab.data.split import Split
from vlnlab.metrics.grounding import points_inside
from vlnlab.store.table import ObjectTable

log = logging.getLogger(__name__)


def find_targets(split: Split, objects: ObjectTable, limit: int | None) -> torch.Tensor:
    """[B, G]: the target's row among the objects of each goal, or -1. Logs the episodes left without one."""
    pointed: dict[tuple[int, tuple[float, float]], int] = {}

    def row(record: Record, node: int) -> int:
        goal, ids = split.atlas.viewpoints[node], objects.ids[node]
        label = record.detections.get(goal, record.object_id)
        if isinstance(label, int):
            return label if label < len(ids) else -1
        if label is None and not record.detections and goal in record.outlines:
            key = (node, record.outlines[goal].centre)
            if key not in pointed:
                pointed[key] = _nearest_inside(objects, node, record, goal)
            return pointed[key]
        return ids.index(label) if label in ids else -1

    goals = split.episodes.goals
    rows = [[row(record, n) for n in nodes if n >= 0] for record, nodes in zip(split.records, goals.tolist())]
    targets = grow(padded(rows), goals.shape[1])
    if split.labelled:
        absent = (targets < 0).all(1)
        beyond = ~absent & ((targets < 0) | (targets >= (limit or torch.inf))).all(1)
        unseen = sum(record.path[-1] not in record.goals for record in split.records)
        log.info(
            "%s: of %d episodes, %d have no target in %s and %d have it only beyond the object limit; these "
            "train navigation alone. %d annotated paths end out of sight of the target",
            *(split.file, len(targets), int(absent.sum()), objects.store.path, int(beyond.sum()), unseen),
        )
    return targets


def _nearest_inside(objects: ObjectTable, node: int, record: Record, goal: str) -> int:
    """Raw SOON has outlines but no object ids: take the object nearest the centre that would score."""
    seen, outline = objects.gather(torch.tensor([node])), record.outlines[goal]
    directions, centre = seen.directions[0], torch.tensor([outline.centre])
    inside = seen.present[0] & points_inside(directions, centre, torch.tensor([outline.corners]))
    closeness = (directions - centre).cos().sum(1).masked_fill(~inside, -torch.inf)
    return int(closeness.argmax()) if inside.any() else -1
