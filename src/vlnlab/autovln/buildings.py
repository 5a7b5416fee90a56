"""Finds the meshes, and runs a job on each so that a bad one fails alone."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from vlnlab.autovln.graph import build_graph
from vlnlab.autovln.mesh import SUFFIXES, load_mesh
from vlnlab.core.errors import InputError, fail_together
from vlnlab.houses.plan import CAMERA_HEIGHT
from vlnlab.settings.autovln import GenerationSettings
from vlnlab.world.graph import graph_file, write_graph

log = logging.getLogger(__name__)

Job = Callable[[str, Path], Any]  # given a scan's name and its mesh
_VARIANTS = (".basis", ".semantic")  # HM3D's other files of a building


def find_meshes(place: Path) -> dict[str, Path]:
    """By scan name: the file's stem, or HM3D's `NNNNN-stem` folder."""
    if not place.exists():
        raise InputError(f"{place}: no such file or folder. Check the path.")
    files = sorted(f for f in place.rglob("[!.]*") if f.suffix.lower() in SUFFIXES) if place.is_dir() else [place]
    if not files:
        raise InputError(f"{place}: holds no mesh ({', '.join(SUFFIXES)}). Check the path.")
    meshes: dict[str, Path] = {}
    for file in files:
        stem = Path(file.stem).stem if file.stem.endswith(_VARIANTS) else file.stem
        if stem != file.stem and place.is_dir() and file.with_stem(stem).exists():
            continue
        scan = file.parent.name if re.fullmatch(rf"\d+-{re.escape(stem)}", file.parent.name) else stem
        if (other := meshes.setdefault(scan, file)) != file and not file.stem.endswith(".semantic"):
            raise InputError(f"{other} and {file} would both be the scan '{scan}'. Rename or move one.")
    return meshes


def _attempt(job: Job, scan: str, mesh: Path) -> Any:
    try:
        return job(scan, mesh)
    except InputError as error:
        return error
    except Exception as error:  # a fault that only this mesh brings out must not stop the other 899
        return InputError(f"{mesh}: failed with {type(error).__name__}: {error}")


def _in_processes(job: Job, meshes: Mapping[str, Path], workers: int) -> Iterator[tuple[str, Any]]:
    lost, threads = [], max(1, torch.get_num_threads() // workers)
    pool = ProcessPoolExecutor(workers, get_context("spawn"), torch.set_num_threads, (threads,))
    try:
        futures = {pool.submit(_attempt, job, scan, mesh): scan for scan, mesh in meshes.items()}
        for future in as_completed(futures):
            try:
                yield futures[future], future.result()
            except BrokenProcessPool:
                lost.append(futures[future])
    finally:
        pool.shutdown(cancel_futures=True)
    if len(meshes) == 1:
        yield from (
            (scan, InputError(f"{meshes[scan]}: its process died, perhaps for lack of memory.")) for scan in lost
        )
    elif lost:  # the culprit was among the first still unfinished, so these go alone
        lost.sort(key=list(meshes).index)
        for group in [*([scan] for scan in lost[:workers]), lost[workers:]]:
            yield from _in_processes(job, {scan: meshes[scan] for scan in group}, min(workers, len(group) or 1))


def run_jobs(job: Job, meshes: Mapping[str, Path], workers: int | None) -> tuple[dict[str, Any], list[InputError]]:
    """The results by scan, and the failures."""
    workers = min(len(meshes), workers or torch.get_num_threads())
    inline = ((scan, _attempt(job, scan, mesh)) for scan, mesh in meshes.items())
    finished = _in_processes(job, meshes, workers) if workers > 1 else inline
    outcomes = dict(sorted(tqdm(finished, total=len(meshes), unit="building", delay=2, disable=len(meshes) < 2)))
    failures = [outcome for outcome in outcomes.values() if isinstance(outcome, InputError)]
    return {scan: outcome for scan, outcome in outcomes.items() if not isinstance(outcome, InputError)}, failures


def _write_graph(out: Path, settings: GenerationSettings, scan: str, mesh: Path) -> dict[str, Any]:
    graph, report = build_graph(load_mesh(mesh, settings.mesh), settings.mesh.up, settings.graph)
    write_graph(graph_file(out, scan), graph, CAMERA_HEIGHT)
    return report


def write_graphs(meshes: Path, out: Path, settings: GenerationSettings) -> dict[str, Any]:
    """Writes `{scan}_connectivity.json` for each mesh. Returns the reports, by scan."""
    reports, failures = run_jobs(partial(_write_graph, out, settings), find_meshes(meshes), None)
    fail_together(failures, "meshes")
    return reports
