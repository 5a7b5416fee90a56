"""From a folder of meshes to a dataset."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock

from vlnlab.autovln.buildings import find_meshes, run_jobs
from vlnlab.autovln.layout import Building, buildings_in
from vlnlab.autovln.stages import Stages, networks_for
from vlnlab.autovln.statistics import describe_buildings, describe_instructions
from vlnlab.autovln.triplets import write_triplets
from vlnlab.core.devices import choose_device
from vlnlab.core.errors import InputError, fail_together
from vlnlab.core.files import digest, read_arrays, read_mapping, write_json, write_text
from vlnlab.data.boxes import read_boxes
from vlnlab.houses.perception import ENCODER
from vlnlab.settings.autovln import HOUSE_FEATURES, GenerationSettings
from vlnlab.settings.load import keep_settings
from vlnlab.speaker.scenes import Scenes
from vlnlab.speaker.speakers import load_speaker
from vlnlab.store.lmdb import Arrays, Description, Store, write_store

log = logging.getLogger(__name__)

# The settings that each stage adds to those of the stages before it.
_SECTIONS = {
    "graph": ["mesh", "graph"],
    "render": ["render"],
    "label": ["labels"],
    "objects": ["fusion"],
    "features": ["features"],
}
_FAILED = "failed.txt"
_WORKERS = {"cpu": 8}  # by default at most, as each holds its own networks; on a GPU, 2


def generate(
    meshes: Path,
    out: Path,
    settings: GenerationSettings,
    until: str = "generate",
    shard: tuple[int, int] = (0, 1),
    device: str | None = None,
    workers: int | None = None,
) -> dict[str, Any] | None:
    """Runs the stages up to `until`. `generate` also assembles the dataset, and returns its statistics, unless
    other shards have work left. Buildings that fail are left out, and reported at the end."""
    sources, stage = find_meshes(meshes), "features" if until == "generate" else until
    stages = list(_SECTIONS)[: list(_SECTIONS).index(stage) + 1]
    _keep_settings(out, settings, stages)
    speaker = load_speaker(settings.triplets.speaker, device) if until == "generate" else None
    own = dict(list(sources.items())[shard[0] :: shard[1]])
    workers = min(len(own), workers or min(torch.get_num_threads(), _WORKERS.get(choose_device(device).type, 2)))
    for name, section in (("label", "labels"), ("features", "features")):
        if name in stages and not all(Building(out, scan).result(name).exists() for scan in own):
            networks_for(section, settings, "cpu" if workers > 1 else device)  # a wrong name fails once, and early
    _, failures = run_jobs(partial(_work, out, settings, stage, device), own, workers)

    statistics, buildings = None, [Building(out, scan) for scan in sources]
    left = [b for b in buildings if not (b.result(stage).exists() or (b.folder / _FAILED).exists() or b.scan in own)]
    if speaker is not None and left:
        log.info("%d buildings are left to other shards; the last to finish assembles the dataset", len(left))
    elif speaker is not None and (whole := [b for b in buildings_in(out) if not (b.folder / _FAILED).exists()]):
        with FileLock(out / ".assembling"):
            stores, name = _assemble(out, whole, settings), settings.triplets.name
            boxes = {key: seen for building in whole for key, seen in read_boxes(building.boxes).items()}
            scenes, file = Scenes(stores["views"], stores["objects"], boxes), out / "annotations" / f"{name}.jsonl"
            scans = [building.scan for building in whole]
            splits = write_triplets(file, out / "connectivity", scans, scenes, speaker, settings.triplets)
            _write_recipe(out, name, splits)
            statistics = describe_buildings(whole) | describe_instructions(file)
            write_json(out / f"{name}_statistics.json", statistics, indent=2)
    fail_together(failures, "buildings")
    return statistics


def _keep_settings(out: Path, settings: GenerationSettings, stages: list[str]) -> None:
    for index, stage in enumerate(stages):
        started = any(buildings_in(out, later) for later in list(_SECTIONS)[index:])
        started |= stage == "label" and any(out.glob("buildings/*/segments/*.npz"))
        chosen = {name: asdict(getattr(settings, name)) for name in _SECTIONS[stage]}
        keep_settings(out / "settings" / f"{stage}.json", chosen, started)


def _work(out: Path, settings: GenerationSettings, stage: str, device: str | None, scan: str, mesh: Path) -> None:
    stages = Stages(building := Building(out, scan), mesh, settings, device)
    building.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(building.folder / ".lock"):
        (building.folder / _FAILED).unlink(missing_ok=True)
        try:
            stages.check_source()
            stages.ensure(stage)
        except Exception as error:  # noted, so that other shards do not wait for it
            write_text(building.folder / _FAILED, f"{error}\n")
            raise


def _assemble(out: Path, buildings: list[Building], settings: GenerationSettings) -> dict[str, Store]:
    """The stores are made from the buildings' own files, so they are made again when those change."""

    def entries(kind: str) -> Iterator[tuple[str, Arrays]]:
        for building in buildings:
            nodes: dict[str, dict[str, Any]] = defaultdict(dict)
            for name, values in read_arrays(building.result("features"), f"{kind}/").items():
                nodes[name.split("/")[0]][name.split("/")[1]] = values
            yield from ((f"{building.scan}_{node}", arrays) for node, arrays in nodes.items())

    if not any(read_mapping(building.result("objects"))["objects"] for building in buildings):
        raise InputError(f"{out}: no object was found in any building. Look at its images, or lower labels.threshold.")
    encoder, demo = settings.features.encoder, settings.features.encoder == HOUSE_FEATURES
    made = {"buildings": digest(*(part for b in buildings for part in (b.scan, b.result("graph"), b.boxes)))}
    stores = {}
    for kind in ("views", "objects", *["tokens"] * demo):
        if (path := out / "stores" / kind).exists():
            if "buildings" not in (earlier := Store(path).description.preprocessing):
                raise InputError(f"{path}: is not this dataset's store. Move it, or choose another --out.")
            if earlier != made:
                shutil.rmtree(path)
        description = Description(kind, ENCODER if demo else encoder, made)
        stores[kind] = Store(path) if path.exists() else write_store(path, description, entries(kind))
    return stores


def _write_recipe(out: Path, name: str, splits: dict[str, Path]) -> None:
    if not (file := out / f"{name}.yaml").exists():  # its owner may have edited it
        files = {split: path.relative_to(out).as_posix() for split, path in splits.items()}
        data = {"root": str(out.resolve()), "files": files, "evaluate": [split for split in files if split != "train"]}
        write_text(file, yaml.safe_dump({"extends": "parts/generated", "data": data}, sort_keys=False))
