"""The demo's features, for the meshes of generated houses: they need no network and no rendering."""

import numpy as np
import torch

from vlnlab.autovln.mesh import Mesh
from vlnlab.autovln.truth import Truth
from vlnlab.core.errors import InputError
from vlnlab.core.geometry import IMAGE_HEIGHT, IMAGE_WIDTH, VIEWS, patch_centres, pixel_rays
from vlnlab.data.boxes import Sighting
from vlnlab.extract.boxes import describe_objects, largest_box
from vlnlab.houses.perception import PATCH_SIDE, as_patches, encode
from vlnlab.store.lmdb import Arrays


def house_entries(mesh: Mesh, truth: Truth, eye: np.ndarray, seen: list[Sighting], side: int) -> dict[str, Arrays]:
    if (tokens := truth.tokens) is None:
        raise InputError(f"{mesh.path}: not a house of `vlnlab autovln houses`. Set features.encoder to a model.")

    def shown(rays: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(tokens[mesh.cast(eye, rays.numpy()).face]).view(rays.shape[:2])

    centres = patch_centres(PATCH_SIDE)
    views = as_patches(shown(pixel_rays(torch.arange(VIEWS)[:, None], centres)))
    entries: dict[str, Arrays] = {"views": encode(views.mean), "tokens": views.arrays()}
    if seen:
        view, box = (torch.tensor(values)[:, None] for values in zip(*map(largest_box, seen)))
        pixels = box[..., :2] + box[..., 2:] * centres / torch.tensor([IMAGE_WIDTH, IMAGE_HEIGHT])
        commonest = shown(pixel_rays(view, pixels, (side, side))).mode(1, keepdim=True).values
        entries["objects"] = describe_objects(seen, encode(as_patches(commonest).mean), (side, side))
    return entries
