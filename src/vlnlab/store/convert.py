"""The authors' feature files, as stores."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from vlnlab.core.errors import InputError
from vlnlab.core.files import as_id, reading
from vlnlab.core.geometry import IMAGE_HEIGHT, IMAGE_WIDTH, VIEWS, nearest_view, view_angles
from vlnlab.store.foreign import read_entries
from vlnlab.store.lmdb import UNKNOWN_ENCODER, Arrays, Description, Store, write_store
from vlnlab.store.patches import PatchTokens, read_frequencies
from vlnlab.store.table import object_arrays

# The files do not say where features end and class logits begin. These are the released layouts.
_RELEASED_WIDTHS = {512 + 1000: 512, 768 + 1000: 768, 2048 + 1601: 2048}
# Nor do they give the size of the images that their boxes lie in.
_MATTERPORT, _DETECTOR, _HABITAT = (IMAGE_WIDTH, IMAGE_HEIGHT), (600, 600), (224, 224)


def import_features(
    source: Path,
    out: Path,
    kind: str = "views",
    width: int | None = None,
    encoder: str = UNKNOWN_ENCODER,
    half: bool = False,
    frequencies: Path | None = None,
) -> Store:
    """Converts view, object or mean-token features. Single precision keeps the authors' results exactly."""
    made: dict[str, Any] = {"imported_from": source.name}
    if frequencies is not None and kind != "tokens":
        raise InputError(f"{frequencies}: frequencies belong to a store of tokens. Give --tokens too.")

    def convert(key: str, values: np.ndarray, attributes: Mapping[str, Any]) -> Arrays:
        if values.ndim != 2 or (kind != "objects" and (len(values) != VIEWS or "obj_ids" in attributes)):
            raise InputError(
                f"{source}: '{key}' has shape {values.shape} and is not a table of {kind}. "
                f"Views have {VIEWS} rows; object features need --objects."
            )
        if kind == "tokens":
            if not (abs(values.sum(1, dtype=np.float64) - 1) < 0.02).all():
                raise InputError(
                    f"{source}: the rows of '{key}' are not probabilities. Give dvae_probs.hdf5, or leave out --tokens."
                )
            if frequencies is not None and "frequencies" not in made:
                made["frequencies"] = read_frequencies(frequencies, values.shape[1]).tolist()
            return PatchTokens(torch.from_numpy(values.astype(np.float32))).arrays()
        split: int = width or _RELEASED_WIDTHS.get(values.shape[1]) or values.shape[1]
        if not 0 < split <= values.shape[1]:
            raise InputError(
                f"{source}: '{key}' has {values.shape[1]} columns, but the feature width asked "
                f"for is {split}. Give the width that this file was made with."
            )
        with np.errstate(over="ignore"):  # the store names the viewpoint that overflows
            values = values.astype(np.float16 if half else np.float32)
        arrays = {"features": values[:, :split]} | ({"logits": values[:, split:]} if split < values.shape[1] else {})
        return _objects(attributes, arrays["features"]) | arrays if kind == "objects" else arrays

    def entries() -> Iterator[tuple[str, Arrays]]:
        for key, values, attributes in tqdm(
            read_entries(source), f"importing {source.name}", unit=" viewpoints", delay=1
        ):
            if len(values):
                with reading(source, f"'{key}'"):
                    arrays = convert(key, values, attributes)
                yield key, arrays

    return write_store(out, Description(kind, encoder, made), entries())


def _objects(attributes: Mapping[str, Any], features: np.ndarray) -> dict[str, np.ndarray]:
    """Each release keeps different attributes; the ones it lacks are derived."""
    ids = [as_id(i.decode() if isinstance(i, bytes) else i) for i in np.asarray(attributes["obj_ids"]).tolist()]
    if len(ids) != len(features):
        raise ValueError(f"{len(ids)} obj_ids for {len(features)} rows")

    def given(*names: str) -> np.ndarray | None:
        return next((np.array(attributes[name], np.float64) for name in names if name in attributes), None)

    views, directions = given("viewindexs", "view_ids"), given("directions", "centers", "2d_centers")
    if "sizes" in attributes:  # DUET on REVERIE: width and height alone, so the box is centred
        half = np.asarray(attributes["sizes"]) / _MATTERPORT / 2
        boxes = np.hstack([0.5 - half, 0.5 + half])
    elif "xyxy_bboxes" in attributes:  # AutoVLN on SOON
        boxes = np.asarray(attributes["xyxy_bboxes"]) / (_HABITAT * 2)
    elif views is None:  # DUET on SOON: two corners
        boxes = np.asarray(attributes["bboxes"]) / (_DETECTOR * 2)
    else:  # HAMT and AutoVLN on REVERIE, and HM3D: a corner and a size
        corner, size = np.split(np.asarray(attributes["bboxes"]), 2, axis=1)
        boxes = np.hstack([corner, corner + size]) / ((_HABITAT if "3d_centers" in attributes else _MATTERPORT) * 2)
    if directions is None:
        directions = view_angles(torch.tensor(attributes["viewindexs"]).long()).numpy()
    if views is None:
        views = nearest_view(torch.from_numpy(directions)).numpy()
    return object_arrays(ids, features, directions, boxes, views)
