"""The 36-view panorama. Heading 0 faces +y and grows clockwise; view index = 12 * row + column."""

import math

import torch
from torch import Tensor

VIEWS = 36
COLUMNS = 12
VIEW_STEP = math.radians(30)
IMAGE_WIDTH, IMAGE_HEIGHT = 640, 480
HALF_FIELD = math.radians(30)  # from a view's centre to its top


def view_angles(view: Tensor) -> Tensor:
    """View indices [...] to the (heading, elevation) of their centres [..., 2]."""
    return torch.stack([view % COLUMNS, view // COLUMNS - 1], -1) * VIEW_STEP


def bearing(offset: Tensor) -> Tensor:
    """Offsets [..., 3] to (heading, elevation) [..., 2]."""
    x, y, z = offset.unbind(-1)
    return torch.stack([torch.atan2(x, y), torch.atan2(z, torch.hypot(x, y))], -1)


def nearest_view(angles: Tensor) -> Tensor:
    """(heading, elevation) [..., 2] to the view whose centre is nearest. Halves round up, as in MatterSim."""
    heading, elevation = angles.unbind(-1)
    column = torch.floor(heading % math.tau / VIEW_STEP + 0.5).long() % COLUMNS
    row = (elevation > -VIEW_STEP / 2).long() + (elevation > VIEW_STEP / 2).long()
    return COLUMNS * row + column


def start_view(heading: Tensor) -> Tensor:
    return nearest_view(torch.stack([heading, torch.zeros_like(heading)], -1))


def angle_code(angles: Tensor) -> Tensor:
    """(heading, elevation) [..., 2] to (sin h, cos h, sin e, cos e) [..., 4]."""
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


def wrap(angle: Tensor) -> Tensor:
    """Into [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


def pixel_rays(view: Tensor, pixel: Tensor, image: tuple[int, int] = (IMAGE_WIDTH, IMAGE_HEIGHT)) -> Tensor:
    """World directions [..., 3] through (x, y) pixels [..., 2] of views [...]. Each reaches a depth of 1."""
    heading, elevation = view_angles(view).to(pixel.dtype).unbind(-1)
    forward = torch.stack([heading.sin() * elevation.cos(), heading.cos() * elevation.cos(), elevation.sin()], -1)
    right = torch.stack([heading.cos(), -heading.sin(), torch.zeros_like(heading)], -1)
    down = torch.linalg.cross(forward, right)
    x, y = pixel[..., :1] - image[0] / 2, pixel[..., 1:] - image[1] / 2
    return forward + (x * right + y * down) * (math.tan(HALF_FIELD) / (image[1] / 2))


def patch_centres(side: int) -> Tensor:
    """The (x, y) pixel at the centre of each of side x side patches [J, 2], row by row."""
    centres = (torch.arange(side) + 0.5) / side
    return torch.cartesian_prod(centres * IMAGE_HEIGHT, centres * IMAGE_WIDTH).flip(1)
