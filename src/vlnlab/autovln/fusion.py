"""From 2D segments to 3D objects (section 3.1): lift, fuse in voxels, group, and map each segment to its object."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from vlnlab.autovln.mesh import Mesh
from vlnlab.autovln.render import view_rays
from vlnlab.data.boxes import Sighting
from vlnlab.extract.segment import Segments
from vlnlab.settings.autovln import FusionSettings

_BITS = 16  # of a voxel's index along each axis; the top of a key holds a segment
_AXES = np.array([1 << 2 * _BITS, 1 << _BITS, 1])
_VOXEL = (1 << 3 * _BITS) - 1
_ONWARD = [offset for offset in (int(_AXES @ step) for step in product((-1, 0, 1), repeat=3)) if offset > 0]
_RAYS_ACROSS = 112  # at the farthest depth, these still lie closer than a voxel


@dataclass(frozen=True)
class Lifted:
    """One node's segments that are near enough to use."""

    probabilities: np.ndarray  # [n, classes]
    depth: np.ndarray  # [n] the mean
    boxes: list[tuple[int, list[float]]]  # each one's view, and its box there
    owner: np.ndarray  # [n] the true object that it mostly shows, where that is known, or -1
    segment: np.ndarray  # [votes]: a segment votes once in each voxel that it touches
    voxel: np.ndarray  # [votes] keys


@dataclass(frozen=True)
class Fused:
    objects: list[dict[str, object]]  # each with its class, centre and size
    sightings: list[list[Sighting]]  # by node; an object's id is its place in `objects`
    classes: np.ndarray  # [segments] after fusion, or -1 if dropped
    found: np.ndarray  # [segments] its object, or -1


def lift(
    mesh: Mesh, eye: np.ndarray, segments: Segments, settings: FusionSettings, owners: np.ndarray | None
) -> Lifted:
    side, total = segments.maps.shape[1], len(segments.probabilities)
    stride = max(1, side // _RAYS_ACROSS)
    segment = segments.maps[:, ::stride, ::stride].ravel().astype(np.int64)
    rays = view_rays(side, stride).reshape(-1, 3)[segment >= 0]
    hits = mesh.cast(eye, rays)
    valid = hits.distance < settings.far
    segment, depth = segment[segment >= 0][valid], hits.distance[valid]
    pixels = np.bincount(segment, minlength=total)
    mean = np.bincount(segment, depth, total) / pixels.clip(1)
    used = (pixels > 0) & (mean < settings.near)

    owner = np.full(total, -1)
    if owners is not None and len(segment):
        shown = csr_array((np.ones(len(segment)), (segment, owners[hits.face[valid]] + 1)), (total, owners.max() + 2))
        owner = shown.toarray().argmax(1) - 1
    index = np.rint((eye - mesh.low + rays[valid] * depth[:, None]) / settings.voxel).astype(np.int64) + 1
    keys = ((used.cumsum() - 1)[segment] << 3 * _BITS | index @ _AXES)[used[segment]]
    keys = np.unique(keys[np.diff(keys, prepend=-1) != 0])
    boxes = [box for box, wanted in zip(segments.boxes(), used) if wanted and box]
    return Lifted(segments.probabilities[used], mean[used], boxes, owner[used], keys >> 3 * _BITS, keys & _VOXEL)


def fuse(nodes: Sequence[Lifted], names: Sequence[str], origin: np.ndarray, settings: FusionSettings) -> Fused:
    starts = np.cumsum([0, *(len(node.depth) for node in nodes)])
    segment = np.concatenate([node.segment + start for node, start in zip(nodes, starts)])
    keys, voxel, votes = np.unique(np.hstack([node.voxel for node in nodes]), return_inverse=True, return_counts=True)
    counted = votes >= settings.votes
    keys, segment, voxel = keys[counted], segment[counted[voxel]], (counted.cumsum() - 1)[voxel[counted[voxel]]]
    if not len(keys):
        return Fused([], [[] for _ in nodes], np.full(starts[-1], -1), np.full(starts[-1], -1))

    touches = csr_array((np.ones(len(voxel), np.float32), (segment, voxel)), (starts[-1], len(keys)))
    in_voxels = touches.T @ np.concatenate([node.probabilities for node in nodes], dtype=np.float32)
    in_voxels /= votes[counted, None]
    in_segments = touches @ in_voxels / touches.sum(1).clip(1)[:, None]
    labels, classes = in_voxels.argmax(1), in_segments.argmax(1)

    # A segment belongs to the group, of its own fused class, that holds most of its voxels.
    group = _groups(keys, labels)
    own = (labels[voxel] == classes[segment]) & (in_segments.max(1) >= settings.confidence)[segment]
    shares = csr_array((np.ones(own.sum()), (segment[own], group[voxel[own]] + 1)), (starts[-1], group.max() + 2))
    groups, found = np.unique(np.append(shares.argmax(1) - 1, -1), return_inverse=True)
    found = found[:-1] - 1

    order = group.argsort(kind="stable")
    objects: list[dict[str, object]] = []
    for first, last in np.searchsorted(group[order], groups[1:, None] + [0, 1]):
        places = origin + (keys[order[first:last], None] // _AXES % (1 << _BITS) - 1) * settings.voxel
        low, high = np.percentile(places, (5, 95), axis=0)
        box = {"centre": ((low + high) / 2).round(3).tolist(), "size": (high - low + settings.voxel).round(3).tolist()}
        objects.append({"name": names[labels[order[first]]], **box})
    sightings = [_sightings(node, found[start:], objects) for node, start in zip(nodes, starts)]
    return Fused(objects, sightings, np.where(found >= 0, classes, -1), found)


def _groups(keys: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Joins voxels of one class that touch, even at a corner."""
    pairs = []
    for offset in _ONWARD:
        there = np.searchsorted(keys, keys + offset).clip(max=len(keys) - 1)
        here = np.flatnonzero((keys[there] == keys + offset) & (labels[there] == labels))
        pairs.append(np.stack([here, there[here]]))
    links = np.hstack(pairs)
    return connected_components(csr_array((np.ones(links.shape[1], bool), links), (len(keys),) * 2), directed=False)[1]


def _sightings(node: Lifted, found: np.ndarray, objects: list[dict[str, object]]) -> list[Sighting]:
    """An object keeps its largest box in each view, and the depth of its largest of all."""
    seen: dict[int, Sighting] = {}
    for row in sorted(range(len(node.boxes)), key=lambda row: -node.boxes[row][1][2] * node.boxes[row][1][3]):
        if (number := int(found[row])) >= 0:
            name, (view, box) = str(objects[number]["name"]), node.boxes[row]
            sighting = seen.setdefault(number, Sighting(str(number), name, [], [], round(float(node.depth[row]), 2)))
            if view not in sighting.views:
                sighting.views.append(view)
                sighting.boxes.append(box)
    return list(seen.values())
