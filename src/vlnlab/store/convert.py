"""The authors' HDF5 feature files, as stores."""

from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import torch
from tqdm import tqdm

from vlnlab.core.errors import InputError
from vlnlab.core.files import as_id, reading
from vlnlab.core.geometry import IMAGE_HEIGHT, IMAGE_WIDTH, VIEWS, nearest_view, view_angles
from vlnlab.store.lmdb import UNKNOWN_ENCODER, Arrays, Description, Store, write_store
from vlnlab.store.patches import PatchTokens
from vlnlab.store.table import object_arrays

# The files do not say where features end and class logits begin. These are the released layouts.
_RELEASED_WIDTHS = {512 + 1000: 512, 768 + 1000: 768, 2048 + 1601: 2048}
_DETECTOR_IMAGE_SIDE = 600


def import_features(
    source: Path,
    out: Path,
    kind: str = "views",
    width: int | None = None,
    encoder: str = UNKNOWN_ENCODER,
    half: bool = False,
) -> Store:
    """Converts view, object or mean-token features. Single precision keeps the authors' results exactly."""
    dtype = np.float16 if half else np.float32

    def columns(dataset: h5py.Dataset) -> dict[str, np.ndarray]:
        with np.errstate(over="ignore"):  # the store names the viewpoint that overflows
            values = dataset[()].astype(dtype)
        split = width or _RELEASED_WIDTHS.get(values.shape[1], values.shape[1])
        if not 0 < split <= values.shape[1]:
            raise InputError(
                f"{source}: '{dataset.name[1:]}' has {values.shape[1]} columns, but the feature width asked "
                f"for is {split}. Give the width that this file was made with."
            )
        logits = {"logits": values[:, split:]} if split < values.shape[1] else {}
        return {"features": values[:, :split], **logits}

    def convert(dataset: h5py.Dataset) -> Arrays:
        if dataset.ndim != 2 or (kind != "objects" and (len(dataset) != VIEWS or "obj_ids" in dataset.attrs)):
            raise InputError(
                f"{source}: '{dataset.name[1:]}' has shape {dataset.shape} and is not a table of {kind}. "
                f"Views have {VIEWS} rows; object features need --objects."
            )
        if kind == "tokens":
            return PatchTokens(torch.from_numpy(dataset[()]).float()).arrays()
        if kind == "objects":
            arrays = columns(dataset)
            return _objects(dataset.attrs, arrays["features"]) | arrays
        return columns(dataset)

    description = Description(kind, encoder, {"imported_from": source.name})
    return write_store(out, description, _entries(source, convert))


def _entries(source: Path, convert: Callable[[h5py.Dataset], Arrays]) -> Iterator[tuple[str, Arrays]]:
    if not source.is_file():
        raise InputError(f"{source}: no such file. Check the path.")
    try:
        with h5py.File(source, "r") as file:
            for key in tqdm(file, desc=f"importing {source.name}", unit="viewpoint", delay=1):
                with reading(source, f"'{key}'"):
                    arrays = convert(file[key]) if len(file[key]) else None
                if arrays is not None:
                    yield key, arrays
    except OSError as error:
        raise InputError(f"{source}: not readable as HDF5 ({error}). Download it again.") from None


def _objects(attributes: h5py.AttributeManager, features: np.ndarray) -> dict[str, np.ndarray]:
    """Each release keeps different attributes; the ones it lacks are derived."""
    ids = [as_id(i.decode() if isinstance(i, bytes) else i) for i in np.asarray(attributes["obj_ids"]).tolist()]
    if len(ids) != len(features):
        raise ValueError(f"{len(ids)} obj_ids for {len(features)} rows")
    image = np.array([IMAGE_WIDTH, IMAGE_HEIGHT] * 2)
    if "viewindexs" in attributes:  # HAMT on REVERIE: x, y, width, height within a view
        views = np.asarray(attributes["viewindexs"], np.int64)
        corner, size = np.split(np.asarray(attributes["bboxes"]), 2, axis=1)
        directions = view_angles(torch.from_numpy(views)).numpy()
        return object_arrays(ids, features, directions, np.hstack([corner, corner + size]) / image, views)
    directions = np.asarray(attributes["directions"], np.float64)
    views = nearest_view(torch.from_numpy(directions)).numpy()
    if "sizes" in attributes:  # DUET on REVERIE: width and height alone, so the box is centred
        half = np.asarray(attributes["sizes"]) / image[:2] / 2
        return object_arrays(ids, features, directions, np.hstack([0.5 - half, 0.5 + half]), views)
    return object_arrays(ids, features, directions, attributes["bboxes"] / _DETECTOR_IMAGE_SIDE, views)
