"""Cuts a panorama's 36 views from the six faces of its skybox, as MatterSim renders them."""

import torch
from torch import Tensor
from torch.nn import functional

from vlnlab.core.geometry import IMAGE_HEIGHT, IMAGE_WIDTH, VIEWS, pixel_rays

# The faces go into one column of seven slots, at 3 + (±1 for x, ±2 for y, ±3 for z); the middle one is unused.
# Each is flipped so that right and down are (z, y) on the x faces, (x, z) on the y faces and (x, y) on the z faces.
_SLOTS: tuple[tuple[int, list[int]], ...] = ((1, [-1]), (0, [-1, -2]), (2, []), (0, []), (4, [-1]), (5, [-1]), (3, []))


def cut_views(faces: Tensor, rotation: Tensor) -> Tensor:
    """Faces [6, N, N, 3] and the pose's rotation [3, 3] to views [36, 480, 640, 3], both uint8."""
    side, device = faces.shape[1], faces.device
    upright = torch.stack([faces[face].permute(2, 0, 1).flip(axes) for face, axes in _SLOTS], 1)
    # A border of repeated pixels keeps each sample within its own face.
    column = functional.pad(upright.float(), (1, 1, 1, 1), mode="replicate").flatten(1, 2)

    # A ray is linear in its pixel, so three of each view's give all the others.
    corners = torch.tensor([[0.5, 0.5], [1.5, 0.5], [0.5, 1.5]], dtype=torch.float64)
    first, across, down = (pixel_rays(torch.arange(VIEWS)[:, None], corners) @ rotation.double()).unbind(1)
    rows = (first[..., None] + (down - first)[..., None] * torch.arange(IMAGE_HEIGHT)).to(device, torch.float32)
    columns = ((across - first)[..., None] * torch.arange(IMAGE_WIDTH)).to(device, torch.float32)

    views = faces.new_empty(VIEWS, IMAGE_HEIGHT, IMAGE_WIDTH, 3)
    # On a CPU, bands that fit its cache; grid_sample gives each thread one view.
    together, band = (torch.get_num_threads(), 80) if faces.is_cpu else (VIEWS, IMAGE_HEIGHT)
    for start in range(0, VIEWS, together):
        some = slice(start, start + together)
        for top in range(0, IMAGE_HEIGHT, band):
            grid = _on_the_column(rows[some, :, top : top + band, None] + columns[some, :, None], side)
            sampled = functional.grid_sample(column.expand(len(grid), -1, -1, -1), grid, align_corners=False)
            for channel, values in enumerate(sampled.add_(0.5).unbind(1)):
                views[some, top : top + band, :, channel] = values
    return views


def _on_the_column(rays: Tensor, side: int) -> Tensor:
    """Rays [n, 3, H, W] to where they meet the column of faces [n, H, W, 2], in grid_sample's coordinates."""
    x, y, z = rays.div_(rays.abs().amax(1, keepdim=True)).unbind(1)
    on_x = x.abs().floor_()
    on_y = y.abs().floor_().mul_(1 - on_x)
    slot = (3 * z).lerp_(x, on_x).lerp_(2 * y, on_y)
    inner, slots = side / (side + 2), len(_SLOTS)
    return torch.stack(
        [x.lerp(z, on_x).mul_(inner), slot.mul_(2 / slots).add_(y.lerp(z, on_y), alpha=inner / slots)], -1
    )
