"""What a camera sees in a generated house: one ray a patch, turned into tokens, features and boxes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from vlnlab.core.geometry import IMAGE_HEIGHT, IMAGE_WIDTH, VIEWS, patch_centres, pixel_rays
from vlnlab.data.boxes import Sighting
from vlnlab.houses.plan import CAMERA_HEIGHT, CEILING, CLASSES, COLOURS, ROOMS, House
from vlnlab.store.patches import PatchTokens

ENCODER = "generated houses"
PATCH_SIDE = 6
FEATURE_WIDTH = 64
_BOX_METRES = 3.0  # as in REVERIE

# Tokens: each room's walls, each room's floor, the ceiling, then each class in each colour.
CEILING_TOKEN = 2 * len(ROOMS)
FIRST_PIECE = CEILING_TOKEN + 1
TOKENS = FIRST_PIECE + len(CLASSES) * len(COLOURS)


def _traits() -> Tensor:
    """[TOKENS, traits]: a surface is itself; a piece is its class and its colour."""
    piece = torch.arange(TOKENS - FIRST_PIECE)
    described = torch.cat([one_hot(piece // len(COLOURS)), one_hot(piece % len(COLOURS))], 1)
    return torch.block_diag(torch.eye(FIRST_PIECE), described.float())


_TRAITS = _traits()
_LOOKS = torch.randn(_TRAITS.shape[1], FEATURE_WIDTH, generator=torch.Generator().manual_seed(0))


def piece_tokens(house: House) -> Tensor:
    kinds = [CLASSES.index(piece.name) * len(COLOURS) + COLOURS.index(piece.colour) for piece in house.pieces]
    return FIRST_PIECE + torch.tensor(kinds)


def look_around(house: House) -> tuple[Tensor, Tensor]:
    """[N, 36, J]: the token that each patch of each viewpoint shows, and its piece of furniture or -1."""
    rays = pixel_rays(torch.arange(VIEWS)[:, None], patch_centres(PATCH_SIDE)).flatten(0, 1)
    rays = torch.where(rays == 0, 1e-9, rays / rays.norm(dim=1, keepdim=True))
    boxes = torch.from_numpy(np.concatenate([[piece.box for piece in house.pieces], house.walls])).float()
    eyes = torch.from_numpy(house.graph.positions).float()

    enter, leave = torch.tensor(0.0), torch.tensor(torch.inf)  # [N, rays, boxes]
    for axis in range(3):
        low, high = ((boxes[:, side, axis] - eyes[:, None, None, axis]) / rays[:, None, axis] for side in (0, 1))
        enter, leave = enter.maximum(low.minimum(high)), leave.minimum(low.maximum(high))
    reach, box = enter.masked_fill_(enter > leave, torch.inf).min(2)

    upward = rays[:, 2] > 0
    to_plane = torch.where(upward, CEILING - CAMERA_HEIGHT, -CAMERA_HEIGHT) / rays[:, 2]
    hits = eyes[:, None] + rays * reach.minimum(to_plane)[..., None]
    room = torch.tensor([ROOMS.index(name) for name in house.rooms])[house.cell_at(hits.numpy())]
    piece = box.masked_fill((box >= len(house.pieces)) | (reach > to_plane), -1)
    surface = torch.where(reach <= to_plane, room, torch.where(upward, CEILING_TOKEN, len(ROOMS) + room))
    tokens = torch.where(piece >= 0, piece_tokens(house)[piece], surface)
    return tokens.unflatten(1, (VIEWS, -1)), piece.unflatten(1, (VIEWS, -1))


def as_patches(codes: Tensor) -> PatchTokens:
    """Of images whose patches show these tokens [n, J] for certain."""
    certain = torch.ones(codes.shape)
    mean = torch.zeros(len(codes), TOKENS).scatter_add_(1, codes.long(), certain / codes.shape[1])
    return PatchTokens(mean, codes[..., None], certain[..., None])


def encode(shares: Tensor) -> dict[str, np.ndarray]:
    """Features and class logits of images in which each token covers `shares` [n, TOKENS]."""
    traits = shares @ _TRAITS
    logits = (traits[:, : -len(COLOURS)] + 0.01).log()
    return {"features": (traits.sqrt() @ _LOOKS).half().numpy(), "logits": logits.half().numpy()}


def sightings(house: House, node: int, pieces: np.ndarray) -> list[Sighting]:
    """The boxes of nearby furniture, from the piece that each patch shows [36, J]."""
    patch = np.array([IMAGE_WIDTH, IMAGE_HEIGHT]) / PATCH_SIDE
    corners = patch_centres(PATCH_SIDE).numpy() - patch / 2
    found = []
    for index, piece in enumerate(house.pieces):
        eye, shown = house.graph.positions[node], pieces == index
        if shown.any() and np.linalg.norm(eye - eye.clip(*piece.box)) < _BOX_METRES:
            views = np.flatnonzero(shown.any(1)).tolist()
            covered = [corners[shown[view]] for view in views]
            boxes = [np.rint([*c.min(0), *(np.ptp(c, axis=0) + patch)]).astype(int).tolist() for c in covered]
            found.append(Sighting(str(index), piece.name, views, boxes))
    return found
