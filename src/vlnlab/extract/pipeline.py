"""From images to stores. Each viewpoint is saved as it is finished, and the stores are assembled last."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch.utils.data import DataLoader
from tqdm import tqdm

from vlnlab.core.devices import choose_device
from vlnlab.core.errors import InputError, fail_together
from vlnlab.core.files import build_once, digest, read_arrays, replacing, write_arrays
from vlnlab.core.geometry import VIEWS
from vlnlab.core.memory import reuse_freed_memory
from vlnlab.data.boxes import box_files
from vlnlab.extract import kmeans
from vlnlab.extract.images import Viewpoint, as_jpeg, find_viewpoints
from vlnlab.extract.panorama import Networks, Prepared
from vlnlab.settings.extract import ExtractSettings
from vlnlab.settings.load import keep_settings
from vlnlab.store.lmdb import Arrays, Description, Store, check_values, write_store

log = logging.getLogger(__name__)

Shard = tuple[int, int]  # this one's index, and how many there are
_FITTED_PATCHES = 200_000


def _share(scans: dict[str, list[Viewpoint]], shard: Shard) -> list[Viewpoint]:
    """Scans are dealt out largest first, so that shards take about as long as each other."""
    by_size = sorted(scans.values(), key=len, reverse=True)
    return [viewpoint for scan in by_size[shard[0] :: shard[1]] for viewpoint in scan]


def _each(viewpoints: Sequence[Viewpoint], results: Iterator[Any], save: Callable[[Viewpoint, Any], None]) -> None:
    """A bad viewpoint does not hold up the others. A failed write stops them all."""
    failures = []
    for viewpoint, result in zip(tqdm(viewpoints, unit="viewpoint", delay=1, smoothing=0.05), results):
        try:
            if isinstance(result, InputError):
                raise result
            save(viewpoint, result)
        except InputError as error:
            failures.append(error)
        except OSError as error:
            raise InputError(
                f"Viewpoint '{viewpoint.key}' could not be saved ({error}). Those before it are kept: free some "
                "space and run the command again."
            ) from None
    fail_together(failures, "viewpoints")


def write_views(root: Path, connectivity: Path, out: Path, shard: Shard = (0, 1), device: str | None = None) -> int:
    """Writes `{scan}/{viewpoint}/{0..35}.jpg`, but for viewpoints that are already there. Returns how many."""
    where = choose_device(device)

    def files(viewpoint: Viewpoint) -> list[Path]:
        return [out / viewpoint.scan / viewpoint.name / f"{view}.jpg" for view in range(VIEWS)]

    def save(viewpoint: Viewpoint, _: None) -> None:
        # The first view goes last: where it exists, readers take the viewpoint for ready-cut.
        for file, view in reversed(list(zip(files(viewpoint), viewpoint.views(where)))):
            with replacing(file, durable=False) as scratch:
                scratch.write_bytes(as_jpeg(view))

    reuse_freed_memory()
    waiting = [v for v in _share(find_viewpoints(root, connectivity), shard) if not all(map(Path.exists, files(v)))]
    _each(waiting, iter([None] * len(waiting)), save)
    return len(waiting)


def extract(
    root: Path,
    connectivity: Path,
    out: Path,
    settings: ExtractSettings,
    shard: Shard = (0, 1),
    device: str | None = None,
    workers: int | None = None,
) -> dict[str, Store]:
    """Writes `out`/views, tokens and objects. Returns none of them while another shard has work left."""
    scans, descriptions = find_viewpoints(root, connectivity, settings.scans), _descriptions(settings)
    everything, parts = _share(scans, (0, 1)), out / "parts"

    def part(viewpoint: Viewpoint) -> Path:
        return parts / viewpoint.scan / f"{viewpoint.name}.npz"

    def is_whole() -> bool:
        return all((out / kind).exists() for kind in descriptions)

    def save(viewpoint: Viewpoint, panorama: Prepared) -> None:
        entries = networks(viewpoint.key, panorama)
        for arrays in entries.values():
            check_values(out, viewpoint.key, arrays)
        write_arrays(part(viewpoint), {f"{kind}.{n}": a for kind, arrays in entries.items() for n, a in arrays.items()})

    boxes = digest(*box_files(Path(settings.boxes).expanduser())) if settings.boxes else None
    started = any(parts.glob("*")) or any((out / kind).exists() for kind in ("views", "tokens", "objects"))
    keep_settings(out / "extraction.json", asdict(settings) | {"scans": list(scans), "boxes": boxes}, started)
    if not is_whole() and (waiting := [v for v in _share(scans, shard) if not part(v).exists()]):
        reuse_freed_memory()
        networks = Networks(settings, choose_device(device))
        workers = workers or (0 if networks.device.type == "cpu" else min(8, torch.get_num_threads()))
        if settings.tokens.kind == "kmeans":
            file = parts / kmeans.FILE
            build_once(out / kmeans.FILE, file, lambda: _fit(networks, everything).save(file))
            networks.codebook = kmeans.PatchCodebook.load(file).to(networks.device)
        loader: Any = DataLoader(waiting, None, num_workers=workers, collate_fn=networks.preparation)  # type: ignore[arg-type]
        _each(waiting, iter(loader), save)

    with FileLock(out / ".assembling"):
        if not is_whole():
            if left := sum(not part(viewpoint).exists() for viewpoint in everything):
                log.info("%d viewpoints are left to other shards; the last to finish assembles the stores", left)
                return {}
            files = {viewpoint.key: part(viewpoint) for viewpoint in everything}
            for description in descriptions.values():
                _assemble(out, description, files)
        shutil.rmtree(parts, ignore_errors=True)
    return {kind: Store(out / kind) for kind in descriptions}


def _descriptions(settings: ExtractSettings) -> dict[str, Description]:
    encoder, tokens, segmenter = settings.encoder_name, settings.tokens, settings.segmenter
    if settings.boxes and segmenter.model:
        raise InputError("Objects come from `boxes` or from `segmenter.model`. Set only one.")
    made, found = {"logits": settings.logits}, []
    if settings.views:
        found.append(Description("views", encoder, made))
    if tokens.kind != "none":
        name = f"dvae:{Path(tokens.dvae).name}" if tokens.kind == "dvae" else f"kmeans:{encoder}"
        found.append(Description("tokens", name, {"kept": tokens.kept}))
    if settings.boxes or segmenter.model:
        found.append(Description("objects", encoder, made | {"segmenter": segmenter.model}))
    if not found:
        raise InputError("There is nothing to extract. Set views=true, tokens.kind or boxes.")
    return {description.kind: description for description in found}


@torch.inference_mode()
def _fit(networks: Networks, viewpoints: list[Viewpoint]) -> kmeans.PatchCodebook:
    settings, generator, points, tiles = networks.settings.tokens, torch.Generator().manual_seed(0), [], []
    chosen = torch.randperm(len(viewpoints), generator=generator)[: settings.sample].tolist()
    for index in tqdm(chosen, desc="fitting the codebook", unit="viewpoint", delay=1):
        if isinstance(panorama := networks.preparation(viewpoints[index]), InputError):
            raise panorama
        patches = networks.encode(panorama.pixels).patches
        pictures = networks.encoders["encoder"].picture(panorama.pixels["encoder"]).to(patches.device)
        check_values(viewpoints[index].folder, viewpoints[index].key, {"patches": patches.cpu().numpy()})
        rows = torch.randperm(patches.shape[:2].numel(), generator=generator)[: _FITTED_PATCHES // len(chosen) + 1]
        points.append(patches.flatten(0, 1)[rows])
        tiles.append(kmeans.tiles_of(pictures, patches.shape[1]).flatten(0, 1)[rows])
    return kmeans.fit_codebook(torch.cat(points), torch.cat(tiles), settings.codes)


def _assemble(out: Path, description: Description, files: dict[str, Path]) -> None:
    def entries(kind: str) -> Iterator[tuple[str, Arrays]]:
        for key, file in tqdm(files.items(), desc=f"assembling {kind}", unit="viewpoint", delay=1):
            if arrays := read_arrays(file, f"{kind}."):
                yield key, arrays

    kind, attachments = description.kind, []
    if (out / kind).exists():
        return
    if kind == "tokens":
        rows = [arrays for _, arrays in entries("measured")]
        description.preprocessing.update({name: float(np.mean([row[name] for row in rows])) for name in rows[0]})
        attachments = list((out / "parts").glob(kmeans.FILE))
        if attachments:  # two fits number their codes differently, so a checkpoint must tell them apart
            description = Description(
                kind, f"{description.encoder}#{digest(*attachments)[:8]}", description.preprocessing
            )
    write_store(out / kind, description, entries(kind), attachments)
