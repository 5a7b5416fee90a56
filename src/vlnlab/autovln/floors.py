"""Tells a building's floors from its roofs, lawns and table tops, and a right up axis from a wrong one."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from vlnlab.autovln.mesh import Mesh
from vlnlab.autovln.surface import CELL, UP, Surface, find_surface
from vlnlab.core.errors import InputError
from vlnlab.houses.plan import CAMERA_HEIGHT

_SMALLEST = 3.0  # square metres
_AROUND = np.array([[np.sin(turn), np.cos(turn), 0] for turn in np.linspace(0, 2 * np.pi, 12, endpoint=False) + 0.1])
_STOREY = (2.1, 4.5)  # usual heights of a ceiling


@dataclass(frozen=True)
class Floors:
    surface: Surface
    samples: list[np.ndarray]  # random indoor cells of each connected part, the largest first
    areas: list[float]  # square metres
    ceiling: float  # the largest part's median headroom


def find_floors(mesh: Mesh, up: str, samples: int, seed: int) -> Floors:
    floors, extent = _floors(mesh, samples, seed), mesh.high - mesh.low
    # On its side, a building has walls for floors, and these are far smaller.
    if not floors.areas or extent[2] > extent[:2].min():
        other = _floors(mesh.turned(up), samples, seed)
        plausible = _STOREY[0] < other.ceiling < _STOREY[1] or other.ceiling == np.inf
        if plausible and max(other.areas, default=0) > 2 * max(floors.areas, default=0):
            right = "z" if up == "y" else "y"
            raise InputError(
                f"{mesh.path}: the up axis seems wrong. With {up} up its largest floor has "
                f"{max(floors.areas, default=0):.0f} square metres, and with {right} up {other.areas[0]:.0f}. "
                f"Give --up {right}."
            )
    if not floors.areas:
        raise InputError(
            f"{mesh.path}: has no walkable floor between walls. Check that it is a building, its up axis (--up) "
            "and its units (mesh.scale)."
        )
    return floors


def _floors(mesh: Mesh, samples: int, seed: int) -> Floors:
    surface, random = find_surface(mesh), np.random.default_rng(seed)
    part = surface.parts()
    cells = random.permutation(np.flatnonzero(np.bincount(part)[part] * CELL**2 >= _SMALLEST))
    # Outdoor cells are drawn too, so drawing goes on until there are enough indoors.
    inside, headroom = np.zeros(0, bool), np.zeros(0)
    while inside.sum() < samples and len(inside) < len(cells):
        more = _indoors(mesh, surface.points[cells[len(inside) : len(inside) + samples]])
        inside, headroom = np.append(inside, more[0]), np.append(headroom, more[1])
    drawn = cells[: np.searchsorted(inside.cumsum(), samples) + 1]
    inside, headroom, share = inside[: len(drawn)], headroom[: len(drawn)], len(cells) / max(1, len(drawn)) * CELL**2

    groups = [np.flatnonzero(inside & (part[drawn] == number)) for number in np.unique(part[drawn[inside]])]
    kept: list[np.ndarray] = []
    for rows in sorted((rows for rows in groups if len(rows) * share >= _SMALLEST), key=len, reverse=True):
        mostly_indoors = inside[part[drawn] == part[drawn[rows[0]]]].mean() > 0.5
        if not kept or (mostly_indoors and not _perched(*(surface.points[drawn[r]] for r in (rows, np.hstack(kept))))):
            kept.append(rows)
    ceiling = float(np.median(headroom[kept[0]])) if kept else 0.0
    return Floors(surface, [drawn[rows] for rows in kept], [len(rows) * share for rows in kept], ceiling)


def _indoors(mesh: Mesh, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether walls surround each place; fewer will do under a flat ceiling. Also its headroom."""
    eyes = points + CAMERA_HEIGHT * UP
    sides, above = mesh.cast(eyes[:, None], _AROUND), mesh.cast(eyes, UP)
    walled = ((sides.face >= 0) & (abs(mesh.normals[sides.face, 2]) < 0.4)).reshape(len(eyes), -1).mean(1)
    return walled > np.where(abs(mesh.normals[above.face, 2]) > 0.95, 0.3, 0.6), above.distance + CAMERA_HEIGHT


def _perched(points: np.ndarray, floor: np.ndarray) -> bool:
    """Whether most of a part lies beside a larger floor and a little above it, as furniture does."""
    distance, nearest = KDTree(floor).query(points)
    return bool(((distance < 2) & (points[:, 2] - floor[nearest, 2] > 0.2)).mean() > 0.5)
