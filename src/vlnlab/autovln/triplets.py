"""Object, path and instruction (section 3.2), in the format of REVERIE's pretraining files."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vlnlab.autovln.statistics import describe_instructions
from vlnlab.core.errors import InputError
from vlnlab.core.files import digest, read_mapping, write_json, write_records
from vlnlab.core.rows import count
from vlnlab.experiment.source import Annotations
from vlnlab.settings.autovln import TripletSettings
from vlnlab.settings.load import keep_settings
from vlnlab.settings.recipe import Recipe, Source
from vlnlab.speaker.scenes import Corpus, Scenes, Target
from vlnlab.speaker.speakers import Speaker, load_speaker
from vlnlab.world.atlas import Atlas

log = logging.getLogger(__name__)

_SEEN_SHARE = 20  # val_seen has one more path for every so many of training's
_CACHED_TOGETHER = 8192


def draw_triplets(atlas: Atlas, scenes: Scenes, settings: TripletSettings, draw: int) -> Iterator[dict[str, Any]]:
    """In an atlas of one scan: a row for each object and each node that sees it from within reach.

    Its `path` is empty if no start lies in range. Each `draw` has other starts.
    """
    [scan], goals = atlas.nodes, defaultdict(list)
    for node, key in enumerate(atlas.keys):
        for seen in scenes.boxes.get(key, ()):
            near = settings.reach is None or (seen.distance or 0) <= settings.reach
            if near and scenes.has((key, seen.object_id)):
                goals[seen.object_id].append(node)
    every, random = torch.arange(len(atlas.keys)), np.random.default_rng(int(digest(settings.seed, scan, draw), 16))
    paths = {
        goal: atlas.shortest_paths(every, torch.full_like(every, goal))
        for goal in {node for nodes in goals.values() for node in nodes}
    }
    for object_id, nodes in goals.items():
        for goal in nodes:
            steps = count(paths[goal]).numpy() - 1
            steps[nodes] = 0  # a start must not already be a goal
            starts = np.flatnonzero((settings.min_steps <= steps) & (steps <= settings.max_steps))
            path = paths[goal][random.choice(starts)].tolist() if len(starts) else []
            yield {
                "instr_id": f"{scan.replace('_', '-')}-{atlas.viewpoints[goal]}_{object_id}_{draw}",
                "scan": scan,
                "path": [atlas.viewpoints[node] for node in path if node >= 0],
                "pos_vps": [atlas.viewpoints[node] for node in nodes],
                "objid": object_id,
            }


def _say(speaker: Speaker, scenes: Scenes, targets: list[Target], cache: Path) -> list[str]:
    """The cache is saved as it grows, so a killed job loses little."""
    stores = [asdict(store.description) for store in (scenes.views, scenes.objects)]
    file = cache / f"{digest(speaker.identity, stores)}.json"
    said = read_mapping(file) if file.exists() else {}
    waiting = [target for target in dict.fromkeys(targets) if "_".join(target) not in said]
    for first in range(0, len(waiting), _CACHED_TOGETHER):
        some = waiting[first : first + _CACHED_TOGETHER]
        said |= dict(zip(map("_".join, some), speaker.say(scenes, some)))
        write_json(file, said)
    return [said["_".join(target)] for target in targets]


def write_triplets(
    file: Path, connectivity: Path, scans: Sequence[str], scenes: Scenes, speaker: Speaker, settings: TripletSettings
) -> dict[str, Path]:
    """Writes the training file and, beside it, val_seen and any val_unseen. Returns them by split."""
    if settings.unseen >= len(scans):
        raise InputError(f"{file}: there are {len(scans)} buildings, so `unseen` must be below that.")
    chosen = asdict(settings) | {"speaker": speaker.identity}
    keep_settings(file.with_suffix(".settings.json"), chosen, file.exists(), "give the annotations another name")
    splits: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for index, scan in enumerate(scans):
        atlas, trained = Atlas.load(connectivity, [scan]), index < len(scans) - settings.unseen
        for draw in range(settings.starts if trained else 1):
            splits["train" if trained else "val_unseen"] += draw_triplets(atlas, scenes, settings, draw)
        if trained:
            splits["val_seen"] += list(draw_triplets(atlas, scenes, settings, settings.starts))[::_SEEN_SHARE]

    files = {split: file.with_stem(f"{file.stem}_{split}") for split in splits} | {"train": file}
    for split, drawn in splits.items():
        rows = [row for row in drawn if row["path"]]
        targets = [(f"{row['scan']}_{row['path'][-1]}", row["objid"]) for row in rows]
        texts = _say(speaker, scenes, targets, file.parent / "captions")
        rows = [row | {"instruction": text, "written_by": speaker.author} for row, text in zip(rows, texts) if text]
        log.info(
            "%s: %d triplets; %d more had no start in range, and %d an empty instruction",
            *(files[split], len(rows), len(drawn) - len(texts), len(texts) - len(rows)),
        )
        if not rows:
            raise InputError(
                f"{files[split]}: none of its {len(drawn)} sightings within reach has both an instruction and a start "
                f"{settings.min_steps} to {settings.max_steps} steps away. Lower min_steps, or raise reach."
            )
        write_records(files[split], rows)
    return files


def augment(recipe: Recipe, file: Path, settings: TripletSettings, device: str | None = None) -> dict[str, Any]:
    """Triplets for the true objects of REVERIE's training scans (table 2, row 2). Returns their statistics."""
    corpus, speaker = Corpus(recipe), load_speaker(settings.speaker, device)
    scans = Annotations(corpus.where, Source("reverie")).scans
    write_triplets(file, corpus.where.connectivity, scans, corpus.scenes, speaker, settings)
    return describe_instructions(file)
