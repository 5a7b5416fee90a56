"""What a speaker is shown: the goal's panorama and its objects, the target first."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.core.geometry import VIEWS, angle_code, view_angles
from vlnlab.core.rows import Rows
from vlnlab.data.boxes import Sighting, read_boxes
from vlnlab.experiment.locate import Locator
from vlnlab.experiment.source import Annotations
from vlnlab.experiment.stores import open_store
from vlnlab.settings.recipe import Recipe, Source
from vlnlab.store.lmdb import Store

log = logging.getLogger(__name__)

Target = tuple[str, str]  # `{scan}_{viewpoint}`, and an object's id


@dataclass(frozen=True)
class Scene(Rows):
    views: Tensor  # [B, 36, F], the one that holds the target first
    view_angles: Tensor  # [B, 36, 4]
    present: Tensor  # [B, O] bool
    objects: Tensor  # [B, O, F]
    names: Tensor  # [B, O, E]
    angles: Tensor  # [B, O, 4]
    sizes: Tensor  # [B, O, 3] width, height and area, as fractions of the image


class Scenes:
    def __init__(self, views: Store, objects: Store, boxes: Mapping[str, Sequence[Sighting]]) -> None:
        """Objects count only if both the store and `boxes`, which has their names, know them."""
        self.views, self.objects, self.boxes = views, objects, boxes
        self.rows: dict[str, dict[str, int]] = {}  # by viewpoint and object id
        self.names = {key: {seen.object_id: seen.name for seen in found} for key, found in boxes.items()}
        for key, ids in zip(boxes, objects.read_ragged("ids", list(boxes))):
            self.rows[key] = {name: row for row, raw in enumerate(ids) if (name := raw.decode()) in self.names[key]}

    def has(self, target: Target) -> bool:
        return target[1] in self.rows.get(target[0], ())

    def around(self, target: Target) -> list[str]:
        """The ids of the target and then of the other objects."""
        return sorted(self.rows[target[0]], key=lambda name: name != target[1])

    def field(self, name: str, key: str, ids: Sequence[str]) -> Tensor:
        return torch.from_numpy(self.objects.read_ragged(name, [key])[0][[self.rows[key][i] for i in ids]])

    def gather(self, targets: Sequence[Target], embedded: Mapping[str, np.ndarray], limit: int) -> Scene:
        return Scene.cat([self._scene(target, embedded, limit) for target in targets])

    def _scene(self, target: Target, embedded: Mapping[str, np.ndarray], limit: int) -> Scene:
        key, ids = target[0], self.around(target)[:limit]
        order = (torch.arange(VIEWS) != self.field("views", key, ids[:1])).byte().argsort(stable=True)
        boxes = self.field("boxes", key, ids)
        size = boxes[:, 2:] - boxes[:, :2]
        return Scene(
            views=torch.from_numpy(self.views.read("features", [key])[0])[order].float(),
            view_angles=angle_code(view_angles(order)),
            present=torch.ones(len(ids), dtype=torch.bool),
            objects=self.field("features", key, ids).float(),
            names=torch.from_numpy(np.stack([embedded[self.names[key][i]] for i in ids])).float(),
            angles=angle_code(self.field("directions", key, ids)),
            sizes=torch.cat([size, size.prod(1, keepdim=True)], 1),
        ).each(lambda values: values[None])


@dataclass(frozen=True)
class Described:
    """An object, the viewpoints that see it, and every instruction about it."""

    targets: list[Target]
    instructions: list[str]


class Corpus:
    """A recipe's REVERIE annotations, boxes and stores."""

    def __init__(self, recipe: Recipe) -> None:
        self.where = Locator(recipe.data)
        self.where.prepare()
        views, objects = (open_store(self.where, kind) for kind in ("views", "objects"))
        self.scenes = Scenes(views, objects, read_boxes(self.where.reverie_boxes()))

    def described(self, split: str) -> list[Described]:
        annotations = Annotations(self.where, Source("reverie", split))
        file, records = annotations.file, annotations.records()
        grouped = defaultdict(list)
        for record in records:
            grouped[record.scan, record.object_id or ""].append(record)
        found = []
        for (scan, object_id), same in grouped.items():
            targets = [(f"{scan}_{goal}", object_id) for goal in dict.fromkeys([same[0].path[-1], *same[0].goals])]
            texts = list(dict.fromkeys(text.strip() for record in same for text in record.text))
            if texts and (targets := list(filter(self.scenes.has, targets))):
                found.append(Described(targets, texts))
        if not found:
            raise InputError(f"{file}: has no instruction whose target is in {self.scenes.objects.path}.")
        log.info("%s: %d of its %d objects have text and features", file, len(found), len(grouped))
        return found
