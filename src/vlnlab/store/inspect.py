"""Describes a store, and reads all of it to check it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from vlnlab.core.errors import InputError
from vlnlab.core.files import reading
from vlnlab.store.lmdb import Store, check_values


def inspect_store(path: Path) -> dict[str, Any]:
    """The description with a few totals. Raises at the first entry that is missing, malformed or not finite."""
    store = Store(path)
    described, keys, rows = store.description, store.keys(), 0
    if len(keys) != described.viewpoints:
        raise InputError(
            f"{path}: holds {len(keys)} viewpoints, not the {described.viewpoints} it should. Build it again."
        )
    for key in tqdm(keys, desc="verifying", unit="viewpoint", delay=1):
        with reading(path, f"viewpoint '{key}'"):
            arrays = {name: store.read_ragged(name, [key])[0] for name in described.fields}
            check_values(path, key, arrays)
            if described.kind == "objects" and len({len(values) for values in arrays.values()}) > 1:
                raise ValueError("its fields differ in their number of objects")
            if "mean" in arrays and not np.allclose(arrays["mean"].sum(1, dtype=np.float32), 1, atol=0.03):
                raise ValueError("its token probabilities do not sum to 1")
            if "codes" in arrays and not 0 <= arrays["codes"].min() <= arrays["codes"].max() < store.shape("mean")[1]:
                raise ValueError("a code lies outside the codebook")
        rows += len(arrays.get("ids", ()))
    totals = {
        "scans": len({key.rpartition("_")[0] for key in keys}),
        "gigabytes": (store.path / "data.mdb").stat().st_size / 1e9,
    }
    return asdict(described) | totals | ({"objects": rows} if described.kind == "objects" else {})
