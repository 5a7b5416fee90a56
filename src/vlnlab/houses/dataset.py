"""Writes generated houses as a data root in the real formats."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import one_hot
from tqdm import tqdm

from vlnlab.core.files import write_json
from vlnlab.data.boxes import Sighting, box_entries
from vlnlab.extract.boxes import describe_objects
from vlnlab.houses.perception import (
    ENCODER,
    PATCH_SIDE,
    TOKENS,
    as_patches,
    encode,
    look_around,
    piece_tokens,
    sightings,
)
from vlnlab.houses.plan import CAMERA_HEIGHT, House, draw_house
from vlnlab.houses.routes import draw_routes
from vlnlab.settings.recipe import HouseSettings
from vlnlab.store.lmdb import Arrays, Description, building, write_store
from vlnlab.world.graph import graph_file, write_graph

# Part of the cache's key: raise it when the same settings would give other houses.
GENERATOR_VERSION = 1
MARKER = "houses.json"
_SEEN_SHARE = 10  # one route in this many of a training house goes to val_seen


def describe_houses(settings: HouseSettings) -> dict[str, Any]:
    return {"generator": GENERATOR_VERSION, "instructions": "written from templates", **asdict(settings)}


def write_houses(root: Path, settings: HouseSettings) -> None:
    counts = {"train": settings.train, "val_unseen": settings.unseen, "test": settings.unseen}
    houses: dict[str, House] = {}
    routes: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for kind, (split, total) in enumerate(counts.items()):
        for index in range(total):
            # A house depends on its own place alone, so more training houses leave the unseen ones as they are.
            random = np.random.default_rng([settings.seed, kind, index])
            scan = f"{split.removeprefix('val_')}{index:04d}"
            houses[scan] = draw_house(random)
            rows = draw_routes(scan, houses[scan], settings.routes, len(houses) * settings.routes, random)
            held = max(1, len(rows) // _SEEN_SHARE) if split == "train" else 0
            routes["val_seen"] += rows[:held]
            routes[split] += rows[held:]

    with building(root) as scratch:
        for scan, house in houses.items():
            write_graph(graph_file(scratch / "connectivity", scan), house.graph, CAMERA_HEIGHT)
        for split, rows in routes.items():
            write_json(scratch / "R2R" / f"R2R_{split}.json", [_r2r_row(row, split) for row in rows])
            write_json(scratch / "REVERIE" / f"REVERIE_{split}.json", [_reverie_row(row, split) for row in rows])
        _write_perception(scratch, houses)
        write_json(scratch / MARKER, describe_houses(settings), indent=2)


def _r2r_row(row: dict[str, Any], split: str) -> dict[str, Any]:
    kept = {key: row[key] for key in ("scan", "path_id", "heading", "instructions")}
    return kept | ({"path": row["path"][:1]} if split == "test" else {"path": row["path"], "distance": row["distance"]})


def _reverie_row(row: dict[str, Any], split: str) -> dict[str, Any]:
    label = (
        {"id": str(row["path_id"])}
        if split == "test"
        else {"id": f"{row['path_id']}_{row['objId']}", "objId": row["objId"]}
    )
    return _r2r_row(row, split) | label | {"instructions": row["errands"]}


def _write_perception(root: Path, houses: dict[str, House]) -> None:
    tokens: dict[str, torch.Tensor] = {}
    seen: dict[str, list[Sighting]] = {}
    objects = []
    for scan, house in tqdm(houses.items(), desc="generating houses", unit="house", delay=1):
        shown, pieces = look_around(house)
        looks = one_hot(piece_tokens(house), TOKENS).float()
        for node, viewpoint in enumerate(house.graph.viewpoints):
            key = f"{scan}_{viewpoint}"
            tokens[key], seen[key] = shown[node].short(), sightings(house, node, pieces[node].numpy())
            if seen[key]:
                objects.append((key, describe_objects(seen[key], encode(looks[[int(s.object_id) for s in seen[key]]]))))

    entries: dict[str, Iterator[tuple[str, Arrays]]] = {
        "views": ((key, encode(as_patches(codes).mean)) for key, codes in tokens.items()),
        "tokens": ((key, as_patches(codes).arrays()) for key, codes in tokens.items()),
        "objects": iter(objects),
    }
    for kind, arrays in entries.items():
        write_store(root / "stores" / kind, Description(kind, ENCODER, {"rays": PATCH_SIDE**2}), arrays)
    write_json(root / "REVERIE" / "BBoxes.json", {key: box_entries(found) for key, found in seen.items()})
