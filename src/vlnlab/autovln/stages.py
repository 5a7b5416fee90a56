"""The stages of one building. Each writes its file whole, and is skipped once that exists."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import torch
from PIL import Image

from vlnlab.analysis.figures import save_figure
from vlnlab.autovln.drawing import draw_building
from vlnlab.autovln.fusion import fuse, lift
from vlnlab.autovln.graph import build_graph
from vlnlab.autovln.house_features import house_entries
from vlnlab.autovln.layout import Building
from vlnlab.autovln.mesh import Mesh, load_mesh
from vlnlab.autovln.render import Renderer, in_threads
from vlnlab.autovln.truth import Truth
from vlnlab.core.devices import choose_device
from vlnlab.core.errors import InputError
from vlnlab.core.files import digest, read_arrays, read_mapping, replacing, write_arrays, write_json
from vlnlab.core.geometry import VIEWS
from vlnlab.core.memory import reuse_freed_memory
from vlnlab.data.boxes import box_entries, read_boxes
from vlnlab.extract.images import Viewpoint, as_jpeg
from vlnlab.extract.panorama import Networks
from vlnlab.extract.segment import Segments, load_segmenter
from vlnlab.houses.mesh import labels_file
from vlnlab.houses.plan import CAMERA_HEIGHT
from vlnlab.settings.autovln import HOUSE_FEATURES, TRUTH, GenerationSettings
from vlnlab.settings.extract import ExtractSettings
from vlnlab.store.lmdb import Arrays, check_values
from vlnlab.world.graph import Graph, read_graph, write_graph

_loaded: dict[str, Any] = {}  # a process keeps its networks from one building to the next


def networks_for(stage: str, settings: GenerationSettings, device: str | None) -> Any:
    """The segmenter or the encoders, where that stage uses any."""
    chosen = getattr(settings, stage)
    reuse_freed_memory()
    if (key := digest(asdict(chosen), device)) not in _loaded:
        if stage == "labels":
            _loaded[key] = None if chosen.model == TRUTH else load_segmenter(chosen, choose_device(device))
        elif chosen.encoder != HOUSE_FEATURES:
            _loaded[key] = Networks(
                ExtractSettings(encoder=chosen.encoder, logits=chosen.logits), choose_device(device)
            )
    return _loaded.get(key)


class Stages:
    def __init__(self, building: Building, source: Path, settings: GenerationSettings, device: str | None) -> None:
        self.building, self.source, self.settings, self.device = building, source, settings, device
        self.side = settings.render.side

    def ensure(self, stage: str) -> None:
        if not self.building.result(stage).exists():
            getattr(self, f"_{stage}")(self.building.result(stage))

    @cached_property
    def mesh(self) -> Mesh:
        return load_mesh(self.source, self.settings.mesh)

    @cached_property
    def truth(self) -> Truth:
        return Truth.of(self.mesh)

    @cached_property
    def graph(self) -> Graph:
        self.ensure("graph")
        return read_graph(self.building.connectivity)

    def check_source(self) -> None:
        report = self.building.result("graph")
        if report.exists() and read_mapping(report)["mesh"] != digest(self.source):
            raise InputError(
                f"{self.source}: has changed since {report} was made. Restore it, or remove {self.building.folder} "
                f"and {self.building.result('render').parent} to start this building again."
            )

    def _panoramas(self) -> Iterator[Viewpoint]:
        self.ensure("render")
        return (Viewpoint(self.building.result("render").parent, name, np.eye(3)) for name in self.graph.viewpoints)

    def _graph(self, file: Path) -> None:
        graph, report = build_graph(self.mesh, self.settings.mesh.up, self.settings.graph)
        write_graph(self.building.connectivity, graph, CAMERA_HEIGHT)
        write_json(file, report | {"mesh": digest(self.source)}, indent=2)

    def _render(self, file: Path) -> None:
        graph, renderer = self.graph, Renderer(self.mesh, self.side)

        def images(node: int) -> dict[str, bytes]:
            encoded = {}
            for view in range(VIEWS):
                colour, depth = renderer.view(graph.positions[node], view)
                encoded[f"{graph.viewpoints[node]}/{view}.jpg"] = as_jpeg(colour)
                if self.settings.render.depth:
                    millimetres = Image.fromarray((depth * 1000).round().clip(max=65535).astype(np.uint16))
                    millimetres.save(buffer := BytesIO(), "PNG", compress_level=1)
                    encoded[f"{graph.viewpoints[node]}/{view}_depth.png"] = buffer.getvalue()
            return encoded

        with replacing(file) as scratch, ZipFile(scratch, "w") as archive:
            for encoded in in_threads(images, range(len(graph.viewpoints))):
                for name, raw in encoded.items():
                    archive.writestr(name, raw)

    def _label(self, file: Path) -> None:
        graph, labels = self.graph, self.settings.labels
        segmenter = networks_for("labels", self.settings, self.device)
        panoramas, truth = (list(self._panoramas()), None) if segmenter else ([], self.truth)

        def label(node: int) -> None:
            if not (part := self.building.segments(graph.viewpoints[node])).exists():
                if truth is None:
                    segments = segmenter(panoramas[node].views())
                else:
                    random = np.random.default_rng(int(digest(self.building.scan, node), 16))
                    segments = truth.segments(self.mesh, graph.positions[node], self.side, labels.noise, random)
                write_arrays(part, vars(segments), compress=True)

        for _ in (map if segmenter else in_threads)(label, range(len(graph.viewpoints))):
            pass
        write_json(file, {"classes": (segmenter or self.truth).classes})

    def _objects(self, file: Path) -> None:
        self.ensure("label")
        graph, mesh, classes = self.graph, self.mesh, read_mapping(self.building.result("label"))["classes"]
        truth = self.truth if labels_file(self.source).exists() else None

        def lifted(node: int) -> Any:
            segments = Segments(**read_arrays(self.building.segments(graph.viewpoints[node])))
            return lift(mesh, graph.positions[node], segments, self.settings.fusion, truth.owners if truth else None)

        nodes = list(in_threads(lifted, range(len(graph.viewpoints))))
        fused = fuse(nodes, classes, mesh.low, self.settings.fusion)
        report: dict[str, Any] = {"objects": fused.objects}
        if truth is not None:
            names, alone = np.array([*classes, ""]), np.hstack([node.probabilities.argmax(1) for node in nodes])
            owners = np.hstack([node.owner for node in nodes])
            report["against_truth"] = truth.accuracy(owners, names[alone], names[fused.classes], fused.found)
        keys = [f"{self.building.scan}_{name}" for name in graph.viewpoints]
        write_json(self.building.boxes, dict(zip(keys, map(box_entries, fused.sightings))))
        save_figure(draw_building(self.building.scan, mesh, graph, fused.objects), self.building.plan)
        write_json(file, report)

    @torch.inference_mode()
    def _features(self, file: Path) -> None:
        self.ensure("objects")
        boxes, networks = read_boxes(self.building.boxes), networks_for("features", self.settings, self.device)
        panoramas = self._panoramas() if networks else None
        arrays: dict[str, np.ndarray] = {}
        for name, eye in zip(self.graph.viewpoints, self.graph.positions):
            key = f"{self.building.scan}_{name}"
            entries: dict[str, Arrays]
            if panoramas is None:
                entries = house_entries(self.mesh, self.truth, eye, boxes[key], self.side)
            else:
                entries = networks(key, networks.preparation.of(views := next(panoramas).views()))
                entries |= {"objects": networks.objects(views, boxes[key], (self.side,) * 2)} if boxes[key] else {}
            for kind, fields in entries.items():
                check_values(self.source, key, fields)
                arrays |= {f"{kind}/{name}/{field}": values for field, values in fields.items()}
        write_arrays(file, arrays)
