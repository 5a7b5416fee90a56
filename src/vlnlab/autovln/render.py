"""RGB-D views, one ray a pixel."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch

from vlnlab.autovln.mesh import Hits, Mesh
from vlnlab.core.errors import InputError
from vlnlab.core.geometry import VIEWS, pixel_rays

T = TypeVar("T")
R = TypeVar("R")
_LIGHT = np.array([0.3, 0.5, 0.81], np.float32)


@lru_cache(maxsize=2)
def view_rays(side: int, stride: int = 1) -> np.ndarray:
    """[36, n, 3] through every `stride`th pixel of square views, row by row. A hit's distance is its depth."""
    centres = torch.arange(0, side, stride) + 0.5
    return pixel_rays(
        torch.arange(VIEWS)[:, None], torch.cartesian_prod(centres, centres).flip(1), (side, side)
    ).numpy()


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Casting, NumPy and Pillow all release the interpreter's lock."""
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


class Renderer:
    """A face shows a texture, unlit, as scans have their light baked in; or its corners' colours, shaded."""

    def __init__(self, mesh: Mesh, side: int) -> None:
        self.mesh, self.side = mesh, side
        images: dict[int, tuple[int, np.ndarray]] = {}  # by identity: the first texel, and the texels
        corners, layouts, total = [], [], 1
        for part in mesh.parts:
            try:
                image, values = _appearance(part)
                if image is not None and id(image) not in images:
                    images[id(image)] = total, np.asarray(image.convert("RGBX")).view(np.uint32).ravel()
                    total += len(images[id(image)][1])
            except (OSError, ValueError, IndexError) as error:
                raise InputError(
                    f"{mesh.path}: a texture or colour is unreadable ({error}). Export it again."
                ) from None
            corners.append(values)
            layouts.append((0, 0, 0) if image is None else (images[id(image)][0], *image.size))
        self.texels = np.concatenate([np.zeros(1, np.uint32), *(texels for _, texels in images.values())])
        # One more row, which is black, for rays that hit nothing.
        layout = np.repeat([*layouts, (0, 1, 1)], [*map(len, corners), 1], 0)
        self.first, self.width, self.height = np.ascontiguousarray(layout.T)
        values = np.nan_to_num(np.concatenate([*corners, np.zeros((1, 3, 3))], dtype=np.float32))
        values[self.width == 0] *= 0.6 + 0.4 * abs(mesh.normals[self.width == 0] @ _LIGHT)[:, None, None]
        values[:, 1:] -= values[:, :1]
        self.values = np.ascontiguousarray(values.transpose(2, 1, 0))  # [channel, corner, T]

    def _between(self, channel: int, hits: Hits) -> np.ndarray:
        first, to_second, to_third = (values.take(hits.face) for values in self.values[channel])
        return first + hits.u * to_second + hits.v * to_third

    def view(self, eye: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
        """Colour [H, W, 3] and depth [H, W] in metres, which is 0 where nothing is seen."""
        hits = self.mesh.cast(eye.astype(np.float32), view_rays(self.side)[view])
        across, down = self._between(0, hits), self._between(1, hits)
        width, height = self.width.take(hits.face), self.height.take(hits.face)
        column, row = (((x - np.floor(x)) * 0.99999 * n).astype(int) for x, n in ((across, width), (down, height)))
        colour = self.texels.take(self.first.take(hits.face) + row * width + column).view(np.uint8).reshape(-1, 4)
        if (plain := width == 0).any():
            colour[plain, :3] = np.stack([across, down, self._between(2, hits)], 1)[plain].clip(0, 255)
        shape = self.side, self.side
        return colour[:, :3].reshape(*shape, 3), np.where(hits.face < 0, 0, hits.distance).reshape(shape)


def _appearance(part: Any) -> tuple[Any, np.ndarray]:
    """A part's texture, if any, and what its corners hold [T, 3, 3]: places in that image, or else colours."""
    visual, material = part.visual, getattr(part.visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and visual.uv is not None:
        return image, np.pad(visual.uv[:, :2] * [1, -1], ((0, 0), (0, 1)))[part.faces]
    if visual.kind == "vertex":
        return None, visual.vertex_colors[part.faces, :3]
    colours = (
        visual.face_colors[:, None, :3] if visual.kind == "face" else getattr(material, "main_color", [180] * 3)[:3]
    )
    return None, np.broadcast_to(colours, (len(part.faces), 3, 3))
