"""One building's connectivity file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vlnlab.core.errors import InputError
from vlnlab.core.files import as_id, read_records, reading, write_json

_SUFFIX = "_connectivity.json"
MOST_NODES = 10_000  # its tables are square; Matterport's largest has under 400


@dataclass(frozen=True)
class Graph:
    viewpoints: list[str]  # the included ones
    positions: np.ndarray  # [N, 3] metres, z up
    adjacent: np.ndarray  # [N, N] bool
    turned: np.ndarray | None = None  # [N, 3, 3] each camera's rotation

    def rotations(self) -> np.ndarray:
        return np.tile(np.eye(3), (len(self.viewpoints), 1, 1)) if self.turned is None else self.turned


def scans_in(folder: Path) -> list[str]:
    scans = sorted(file.name.removesuffix(_SUFFIX) for file in folder.glob(f"[!.]*{_SUFFIX}"))
    if not scans:
        raise InputError(f"{folder}: holds no {{scan}}{_SUFFIX}. `vlnlab data fetch graphs` downloads Matterport's.")
    return scans


def graph_file(folder: Path, scan: str) -> Path:
    name = scan + _SUFFIX
    if Path(name).name != name:
        raise InputError(f"'{scan}' is not a scan name: it would lead outside {folder}. Repair the record.")
    return folder / name


def read_graph(path: Path) -> Graph:
    if not path.is_file():
        raise InputError(f"{path}: no such file. `vlnlab data fetch graphs` downloads Matterport's graphs.")
    records = read_records(path)
    if len(records) > MOST_NODES:
        raise InputError(
            f"{path}: has {len(records):,} viewpoints, above the limit of {MOST_NODES:,}. Split the building."
        )
    with reading(path, "a viewpoint"):
        included = np.flatnonzero([record["included"] for record in records])
        viewpoints = [as_id(records[i]["image_id"]) for i in included]
        poses = np.array([records[i]["pose"] for i in included], np.float64).reshape(len(included), 4, 4)
        positions = poses[:, :3, 3].copy()
        # Much faster than converting the nested lists.
        flags = b"".join(bytes(records[i]["unobstructed"]) for i in included)
        adjacent = np.frombuffer(flags, np.uint8).reshape(len(included), len(records))[:, included] > 0
    np.fill_diagonal(adjacent, False)
    if not np.isfinite(positions).all() or len(set(viewpoints)) < len(viewpoints):
        raise InputError(f"{path}: a pose is not finite, or an image_id is repeated. Repair the file.")
    for here, there in np.argwhere(adjacent & ~adjacent.T)[:1]:
        raise InputError(
            f"{path}: '{viewpoints[here]}' reaches '{viewpoints[there]}', but not the other way. "
            "Mark the edge as unobstructed in both."
        )
    return Graph(viewpoints, positions, adjacent, poses[:, :3, :3])


def write_graph(path: Path, graph: Graph, height: float) -> None:
    """Matterport's format, with no rotation in the poses. `height` is the camera's above the floor."""
    rows = []
    for viewpoint, position, adjacent in zip(graph.viewpoints, graph.positions, graph.adjacent.tolist()):
        pose = np.eye(4)
        pose[:3, 3] = position
        flags = {"included": True, "unobstructed": adjacent, "visible": adjacent}
        rows.append({"image_id": viewpoint, "pose": pose.ravel().tolist(), "height": height, **flags})
    write_json(path, rows)
