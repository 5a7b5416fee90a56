"""A building's mesh, in metres with z up, and rays cast against it."""

import struct
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from vlnlab.core.errors import InputError
from vlnlab.settings.autovln import MeshSettings

SUFFIXES = (".glb", ".gltf", ".obj", ".ply")
_FROM_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # (X, Y, Z) to (X, -Z, Y)
_LOWEST, _TALLEST, _WIDEST = 2.0, 100.0, 500.0  # metres: a building's longest side, its shortest, and its longest


@dataclass(frozen=True)
class Hits:
    distance: np.ndarray  # [n] in lengths of the ray's direction; infinite for a miss
    face: np.ndarray  # [n], or -1
    u: np.ndarray  # [n] the weights of the face's second and third corners
    v: np.ndarray


class Mesh:
    def __init__(self, path: Path, triangles: np.ndarray, parts: list[Any]) -> None:
        """`triangles` [T, 3, 3] are those of trimesh's `parts`, end to end."""
        self.path, self.parts, self.triangles = path, parts, np.ascontiguousarray(triangles, np.float32)
        self.low, self.high = self.triangles.min((0, 1)), self.triangles.max((0, 1))
        self._scene = EmbreeScene()
        TriangleMesh(self._scene, self.triangles)
        self.cast(self.low, np.ones((1, 3)))  # the first cast builds the index, which threads must not race to do

    @cached_property
    def normals(self) -> np.ndarray:
        """[T + 1, 3], of unit length. The last row, of zeros, is a miss's."""
        first, second, third = self.triangles.transpose(1, 0, 2)
        normals = np.pad(np.cross(second - first, third - first), ((0, 1), (0, 0)))
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-20)

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Origins and directions [..., 3], broadcast against each other and flattened."""
        rays = [np.ascontiguousarray(a, np.float32).reshape(-1, 3) for a in np.broadcast_arrays(origins, directions)]
        found = self._scene.run(*rays, output=1)
        return Hits(np.where(found["primID"] < 0, np.inf, found["tfar"]), found["primID"], found["u"], found["v"])

    def turned(self, up: str) -> "Mesh":
        """As it would be had the other axis than `up` been taken for up."""
        return Mesh(self.path, self.triangles @ (_FROM_Y_UP.T if up == "y" else _FROM_Y_UP), self.parts)


def _has_basis_textures(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(20)
        described = file.read(struct.unpack("<I", head[12:16])[0]) if head[:4] == b"glTF" and len(head) == 20 else b""
    return path.name.lower().endswith(".basis.glb") or b"_texture_basis" in described


def load_mesh(path: Path, settings: MeshSettings) -> Mesh:
    if _has_basis_textures(path):
        raise InputError(f"{path}: its textures are Basis-compressed, and would load blank. Use the plain .glb file.")
    try:
        scene: Any = trimesh.load(path, force="scene", process=False) if path.stat().st_size else trimesh.Scene()
        # In the order of the file's primitives, which labels rely on. The scene graph's own order is another.
        nodes = scene.graph.geometry_nodes
        surfaces = {name: part for name, part in scene.geometry.items() if len(getattr(part, "faces", ()))}
        placed = [(scene.graph[node][0], part) for name, part in surfaces.items() for node in nodes.get(name, ())]
        triangles = [trimesh.transform_points(part.vertices, pose)[part.faces] for pose, part in placed]
    except Exception as error:  # each format's reader fails in its own ways
        raise InputError(
            f"{path}: not readable as a mesh ({type(error).__name__}: {error}). Export it again."
        ) from None
    if not placed:
        raise InputError(f"{path}: the mesh is empty: it has no triangles. Export it again, as surfaces.")
    corners = np.concatenate(triangles) * settings.scale
    if not np.isfinite(corners).all():
        raise InputError(f"{path}: some of its vertices are not finite. Export it again.")
    extent = np.ptp(corners, axis=(0, 1))
    size = " x ".join(f"{side:.3g}" for side in extent)
    if extent.min() > _TALLEST or extent.max() > _WIDEST:
        raise InputError(
            f"{path}: measures {size}, too large for metres. Set mesh.scale=0.01 if it is in centimetres, "
            "or 0.001 for millimetres."
        )
    if extent.max() < _LOWEST:
        raise InputError(f"{path}: measures {size} m, too small for a building. Check its units and mesh.scale.")
    return Mesh(path, corners @ _FROM_Y_UP if settings.up == "y" else corners, [part for _, part in placed])
