"""Graphs, views and objects of meshes."""

import json
import shutil

import numpy as np
import pytest
import torch
import trimesh
from formats import read
from scipy.sparse.csgraph import connected_components

from vlnlab.autovln.mesh import load_mesh
from vlnlab.autovln.render import Renderer
from vlnlab.core.files import write_json
from vlnlab.houses.mesh import STOREY
from vlnlab.houses.plan import draw_house
from vlnlab.settings.autovln import MeshSettings
from vlnlab.world.graph import read_graph


def boxes(*corners):
    return trimesh.util.concatenate([trimesh.creation.box(bounds=np.reshape(box, (2, 3))) for box in corners])


def hall(*more, ceiling=True):
    """14 x 8 m, z up, with no texture."""
    walls = [(0, y, 0, 14, y + 0.1, 3) for y in (-0.1, 8)] + [(x, 0, 0, x + 0.1, 8, 3) for x in (-0.1, 14)]
    return boxes((0, 0, -0.1, 14, 8, 0), *walls, *[(0, 0, 3, 14, 8, 3.1)] * ceiling, *more)


@pytest.fixture
def graph_of(cli, tmp_path):
    def run(mesh, *options):
        if isinstance(mesh, trimesh.Trimesh):
            mesh.export(mesh := tmp_path / "my hall.ply")
        [(name, report)] = json.loads(cli("autovln", "graph", mesh, "--out", tmp_path, "--json", *options).out).items()
        return read_graph(tmp_path / f"{name}_connectivity.json"), report

    return run


def crossings(graph, triangles):
    """Edges that meet a triangle, by Möller and Trumbore's test and not by the ray caster under test."""
    first, one, two, total = triangles[:, 0], triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0], 0
    for start, end in graph.positions[np.argwhere(np.triu(graph.adjacent))]:
        p, q = np.cross(end - start, two), np.cross(start - first, one)
        with np.errstate(all="ignore"):
            u, v, t = np.array([((start - first) * p).sum(1), q @ (end - start), (two * q).sum(1)]) / (one * p).sum(1)
        total += ((u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0) & (t < 1)).any()
    return total


def test_the_golden_house(graph_of, golden):
    graph, report = graph_of(file := golden / "house/small_house.glb")
    assert connected_components(graph.adjacent)[0] == 1 and report["coverage"] >= 95
    assert abs(graph.positions[:, 2] - 1.5).max() < 0.1
    apart = np.linalg.norm(graph.positions[:, None] - graph.positions, axis=2)
    assert apart[np.triu_indices(len(apart), 1)].min() >= 2 - 1e-4 and apart[graph.adjacent].max() < 3
    assert crossings(graph, trimesh.load(file, force="mesh").triangles[..., [0, 2, 1]] * [1, -1, 1]) == 0


@pytest.mark.parametrize("ceiling", [True, False])
def test_no_node_is_on_a_roof_a_table_or_a_lawn_and_no_edge_crosses_a_thin_wall(graph_of, ceiling):
    table, lawn, wall = (1, 2, 0.7, 12, 4.2, 0.8), (-10, -10, -0.3, 24, 18, -0.2), (7, 5, 0, 7.001, 8, 3)
    graph, report = graph_of(mesh := hall(table, lawn, wall, ceiling=ceiling), "--up", "z")
    assert np.allclose(graph.positions[:, 2], 1.5, atol=0.01) and report["coverage"] > 99
    assert ((graph.positions[:, :2] > 0) & (graph.positions[:, :2] < (14, 8))).all()
    assert report["components"] == 1 and crossings(graph, mesh.triangles) == 0


def test_a_room_behind_a_narrow_bend_is_joined(graph_of):
    graph, report = graph_of(
        mesh := hall((6, 0, 0, 6.1, 7.4, 3), (6.6, 0.6, 0, 6.7, 8, 3), (7.2, 0, 0, 7.3, 7.4, 3)), "--up", "z"
    )
    assert report["components"] == 1 and report["coverage"] > 99 and crossings(graph, mesh.triangles) == 0


def test_two_floors_are_connected_across_their_stairs(generated):
    graph = read_graph(generated / "connectivity/house0-0002_connectivity.json")
    heights = graph.positions[:, 2] - 1.5
    assert connected_components(graph.adjacent)[0] == 1 and heights.max() == pytest.approx(STOREY, abs=0.01)
    assert min((heights < 0.01).sum(), (heights > STOREY - 0.01).sum()) > 30


def test_a_bad_mesh_is_refused_with_its_cause(cli, tmp_path, meshes):
    def refusal(name, *options):
        message = cli.fails("autovln", "graph", tmp_path / name, "--out", tmp_path / "out", *options)
        assert name in message and not (tmp_path / "out").exists()
        return message

    for name in ("a.basis.glb", "sideways.glb"):
        shutil.copy(meshes / "house0-0000.glb", tmp_path / name)
    hall().apply_scale(100).export(tmp_path / "large.ply")
    trimesh.PointCloud(np.eye(3)).export(tmp_path / "points.ply")
    (tmp_path / "none.glb").touch()
    (tmp_path / "cut.glb").write_bytes((tmp_path / "sideways.glb").read_bytes()[:5000])
    assert "Basis" in refusal("a.basis.glb")
    assert "Give --up y" in refusal("sideways.glb", "--up", "z")
    assert "centimetres" in refusal("large.ply")
    assert "empty" in refusal("points.ply") and "empty" in refusal("none.glb")
    assert "not readable" in refusal("cut.glb")
    cli("autovln", "graph", tmp_path / "large.ply", "--out", tmp_path / "out", "--up", "z", "mesh.scale=0.01")


def test_views_face_the_right_way_and_depth_is_planar(tmp_path):
    east = boxes((12, 3, 0, 13, 5, 3))
    east.visual.vertex_colors = [255, 0, 0, 255]
    trimesh.Scene([hall(), east]).export(tmp_path / "hall.glb")
    renderer, eye = Renderer(load_mesh(tmp_path / "hall.glb", MeshSettings("z")), 32), np.array([10, 6, 1.5])
    np.testing.assert_allclose(renderer.view(eye, 12)[1], 2, atol=1e-4)
    colour, depth = renderer.view(eye - [0, 2, 0], 15)
    assert depth[16, 16] == pytest.approx(2) and colour[16, 16, 0] > 150 and colour[16, 16, 1] == 0
    assert renderer.view(eye - [5, 5, 0], 0)[1][16, 16] == pytest.approx(3, abs=0.15)  # 30° down, from 1.5 m


def test_fused_objects_lie_where_the_furniture_is(generated):
    pieces, found = (
        draw_house(np.random.default_rng([0, 0])).pieces,
        read(generated / "buildings/house0-0000/objects.json"),
    )
    assert len(found["objects"]) == len(pieces) and found["against_truth"]["recall"] == 100
    for thing in found["objects"]:
        gaps = torch.tensor([np.linalg.norm(piece.box.mean(0) - thing["centre"]) for piece in pieces])
        assert gaps.min() < 0.7 and pieces[gaps.argmin()].name == thing["name"]


def test_fusion_repairs_corrupted_labels(cli, golden, tmp_path):
    things = [
        o for o in read(golden / "house/objects.json") if o["class"] not in ("wall", "floor", "ceiling", "partition")
    ]
    place = {thing["id"]: index for index, thing in enumerate(things)}
    faces = [place.get(owner, -1) for owner in np.load(golden / "house/face_instances.npy").tolist()]
    write_json(tmp_path / "house.labels.json", {"objects": [thing["class"] for thing in things], "faces": faces})
    (tmp_path / "house.glb").symlink_to(golden / "house/small_house.glb")
    noisy = ["labels.model=truth", "labels.noise=0.6", "render.side=64"]
    cli("autovln", "objects", tmp_path / "house.glb", "--out", tmp_path / "out", *noisy)
    scores = read(tmp_path / "out/buildings/house/objects.json")["against_truth"]
    assert 35 < scores["accuracy_2d"] < 45 and scores["accuracy_fused"] > scores["accuracy_2d"] + 21
