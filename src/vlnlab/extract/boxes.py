"""From an object's boxes in several views to its row in an object store."""

import math

import numpy as np
import torch

from vlnlab.core.geometry import IMAGE_HEIGHT, IMAGE_WIDTH, bearing, pixel_rays
from vlnlab.data.boxes import Sighting
from vlnlab.store.table import object_arrays


def largest_box(seen: Sighting) -> tuple[int, list[float]]:
    return max(zip(seen.views, seen.boxes), key=lambda pair: pair[1][2] * pair[1][3])


def describe_objects(
    objects: list[Sighting], encoded: dict[str, np.ndarray], image: tuple[int, int] = (IMAGE_WIDTH, IMAGE_HEIGHT)
) -> dict[str, np.ndarray]:
    """Each object is placed by its largest box. The largest come first, so a limit cuts the smallest."""
    largest = [largest_box(seen) for seen in objects]
    views = torch.tensor([view for view, _ in largest])
    corner, size = torch.tensor([box for _, box in largest], dtype=torch.float32).split(2, dim=1)
    directions = bearing(pixel_rays(views, corner + size / 2, image))
    directions[:, 0] %= math.tau
    boxes = torch.cat([corner, corner + size], 1) / torch.tensor(image * 2)
    ids = [seen.object_id for seen in objects]
    arrays = object_arrays(ids, encoded["features"], directions.numpy(), boxes.numpy(), views.numpy()) | encoded
    order = size.prod(1).argsort(descending=True, stable=True).numpy()
    return {name: values[order] for name, values in arrays.items()}
