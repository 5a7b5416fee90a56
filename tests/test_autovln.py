"""Generated datasets: their assembly, the speakers, and training on them."""

import json
import os
import shutil
from zipfile import ZipFile

import numpy as np
import pytest
import tiny
import torch
from formats import read
from test_importers import write_lmdb
from test_meshes import hall

from vlnlab.autovln.buildings import find_meshes, run_jobs
from vlnlab.core.files import read_records, write_records
from vlnlab.data.boxes import read_boxes
from vlnlab.data.registry import benchmark
from vlnlab.data.soon_labels import label_soon
from vlnlab.data.split import load_split
from vlnlab.data.targets import find_targets
from vlnlab.settings.load import load_recipe
from vlnlab.speaker.judge import names_object, rooms_in
from vlnlab.speaker.scenes import Corpus
from vlnlab.speaker.speakers import TrainedSpeaker, load_speaker
from vlnlab.speaker.training import SpeakerModule
from vlnlab.store.lmdb import Store
from vlnlab.store.table import ObjectTable

FEW = ["pretrain.steps=6", "finetune.steps=2", "finetune.batch_size=4", "pretrain.batch_size=4"]


@pytest.fixture
def speak(cli, request):
    def train(out, *overrides, runner=cli):
        settings = request.config.rootpath / "experiments/autovln/speaker-demo.yaml"
        return runner("speaker", "train", "smoke", "--settings", settings, "--out", out, "batch_size=16", *overrides)

    return train


def test_triplets_follow_the_papers_rules(generated):
    split = load_split(benchmark("reverie"), generated / "annotations/train.jsonl", generated / "connectivity")
    episodes, rows = split.episodes, read_records(split.file)
    boxes = {key: seen for file in generated.glob("buildings/*/boxes.json") for key, seen in read_boxes(file).items()}
    ends = episodes.path[torch.arange(len(rows)), (episodes.path >= 0).sum(1) - 1]
    assert torch.equal(split.atlas.shortest_paths(episodes.start, ends), episodes.path)
    for row in rows:
        [seen] = [s for s in boxes[f"{row['scan']}_{row['path'][-1]}"] if s.object_id == row["objid"]]
        assert 4 <= len(row["path"]) - 1 <= 9 and row["path"][0] not in row["pos_vps"] and seen.distance <= 2
        assert seen.name in row["instruction"] and row["written_by"] == "template"
    unseen = {row["scan"] for row in read_records(generated / "annotations/train_val_unseen.jsonl")}
    assert unseen == {"house0-0002"} and not unseen & {row["scan"] for row in rows}
    assert read(generated / "train_statistics.json")["instructions"] == len(rows) > 50


def test_a_longer_reach_needs_its_own_name_and_gives_more(cli, meshes, generated, tmp_path):
    out = shutil.copytree(generated, tmp_path / "out")
    command = ["autovln", "generate", meshes, "--out", out, *tiny.WITH_TRUE_LABELS, "triplets.unseen=1"]
    assert "reach was 2.0 and is now 3.0" in cli.fails(*command, "triplets.reach=3")
    assert "fusion.votes was 2" in cli.fails(*command, "fusion.votes=3")
    sizes = [read(out / "train_statistics.json")["instructions"]]
    for reach in ("3", "null"):
        cli(*command, f"triplets.reach={reach}", f"triplets.name=r{reach}")
        sizes.append(len(read_records(out / f"annotations/r{reach}.jsonl")))
    assert sizes[0] < sizes[1] < sizes[2]


def test_the_written_recipe_trains(cli, generated, tmp_path):
    scores = json.loads(cli("run", generated / "train.yaml", f"out={tmp_path}", *FEW, "--json").out)
    assert set(scores) == {"val_seen", "val_unseen"} and "rgs" in scores["val_unseen"]


@pytest.mark.parametrize("name", ["autovln-reverie", "autovln-soon"])
@pytest.mark.parametrize("backbone", tiny.BACKBONES)
def test_generated_buildings_train_beside_the_downstream_ones(cli, houses, generated, tmp_path, name, backbone):
    source = [f"data.train.generated.{setting}" for setting in (f"root={generated}", "scans=1", "episodes=20")]
    cli("run", name, *tiny.on_houses(houses), *tiny.SIZES, *FEW, *source, f"backbone={backbone}", f"out={tmp_path}")
    recorded = read(tmp_path / "run.json")["data"]
    assert recorded["train.generated"]["episodes"] == 20 and recorded["views.1"]["file"].startswith(str(generated))


def test_the_authors_release_loads_as_it_is(cli, own_houses, generated, tmp_path):
    released, views, objects = (
        own_houses / "HM3D/nav_graphs_v1",
        Store(generated / "stores/views"),
        Store(generated / "stores/objects"),
    )
    shutil.rmtree(own_houses / "HM3D")
    shutil.copytree(generated / "connectivity", released / "connectivity")
    write_lmdb(
        released / "features/view_timm_imagenet_vitb16", {k: views.read("features", [k])[0] for k in views.keys()}
    )

    def entry(key):
        ids, features = (objects.read_ragged(name, [key])[0] for name in ("ids", "features"))
        placed = {"view_ids": [0], "centers": [[0, 0]], "bboxes": [[0, 0, 9, 9]], "3d_centers": [[0, 0, 0]]}
        return {"fts": features, "obj_ids": ids.astype(str).tolist()} | {k: v * len(ids) for k, v in placed.items()}

    write_lmdb(
        released / "features/obj2d_ade20k_pseudo3d_merged_timm_imagenet_vitb16", {k: entry(k) for k in objects.keys()}
    )
    folder = own_houses / "REVERIE/expr_speakers/2d_gpt2_prefix4_layer2/preds"
    (own_houses / "HM3D/annotations").mkdir()
    write_records(
        folder / "ade20k_pseudo3d_depth2_epoch_94_beam0.jsonl", read_records(generated / "annotations/train.jsonl")
    )
    done = cli("run", "autovln-reverie", *tiny.on_houses(own_houses), *tiny.SIZES, *FEW, f"out={tmp_path / 'run'}")
    assert "beam0.jsonl: of " in done.err and ", 0 have no target" in done.err


def test_networks_shards_and_a_bad_mesh(cli, networks, tmp_path):
    """DETR's tiny copy is sure of nothing, so its threshold is 0."""
    (tmp_path / "in").mkdir()
    for name in "abc":
        hall((3, 3, 0, 4, 4, 1)).export(tmp_path / f"in/{name}.ply")
    whole = (tmp_path / "in/b.ply").read_bytes()
    (tmp_path / "in/b.ply").write_bytes(b"")
    classes = "labels.classes=[wall,chair,sofa,bed]"
    settings = [
        f"labels.model={networks / 'detr'}",
        "labels.threshold=0",
        classes,
        f"features.encoder={networks / 'vit'}",
    ]
    settings += ["fusion.confidence=0", "render.side=32", "render.depth=true", "graph.spacing=5", "graph.reach=7"]
    command = ["autovln", "generate", tmp_path / "in", "--out", tmp_path / "out", "--up", "z", *settings]
    command += ["triplets.min_steps=1", "triplets.reach=null", "fusion.near=2.5", "--workers", 1]
    assert "b.ply: the mesh is empty" in cli.fails(*command, "--shard", "1/2")
    assert not (tmp_path / "out/stores").exists()
    assert "buildings: 2" in cli(*command, "--shard", "0/2").out
    made = (archive := tmp_path / "out/images/a/views.zip").stat().st_mtime_ns
    assert {"000000/35.jpg", "000000/35_depth.png"} <= set(ZipFile(archive).namelist())
    (tmp_path / "in/b.ply").write_bytes(whole)
    assert "buildings: 3" in cli(*command).out
    assert archive.stat().st_mtime_ns == made and "b_000000" in Store(tmp_path / "out/stores/views").keys()
    hall().export(tmp_path / "in/a.ply")
    assert "a.ply: has changed" in cli.fails(*command)


def job_that_may_die(scan, mesh):
    return os._exit(9) if scan == "b" else scan


def test_a_process_that_dies_takes_only_its_own_mesh_along(tmp_path):
    results, [failure] = run_jobs(job_that_may_die, {name: tmp_path / name for name in "abc"}, workers=2)
    assert results == {"a": "a", "c": "c"} and "b: its process died" in str(failure)


def test_hm3d_folders_name_their_scans(tmp_path):
    (folder := tmp_path / "train/00007-abc").mkdir(parents=True)
    for name in ("abc.glb", "abc.basis.glb", "abc.semantic.glb", "._abc.glb"):
        (folder / name).touch()
    assert find_meshes(tmp_path) == {"00007-abc": folder / "abc.glb"}


@pytest.mark.parametrize("decoder", ["gpt2", "lstm"])
def test_a_speaker_learns_to_name_its_target_in_any_batch(speak, cli, tmp_path, decoder):
    speak(tmp_path, f"decoder={decoder}", "steps=300", "dropout=0", "learning_rate=5e-3")
    assert json.loads(cli("speaker", "score", tmp_path, "smoke", "--split", "train", "--json").out)["object_named"] > 70
    corpus, speaker = Corpus(load_recipe("smoke")), load_speaker(str(tmp_path))
    targets = [item.targets[0] for item in corpus.described("train")][:8]
    assert speaker.say(corpus.scenes, targets) == [speaker.say(corpus.scenes, [target])[0] for target in targets]
    cli("autovln", "augment", "smoke", f"speaker={tmp_path}", "--out", tmp_path / "own.jsonl")
    rows = read_records(tmp_path / "own.jsonl")
    assert {row["written_by"] for row in rows} == {f"model:{decoder}"} and all("train" in row["scan"] for row in rows)


def test_a_speaker_resumes_exactly(speak, cli, tmp_path, monkeypatch):
    short, step = ["steps=9", "save_every=4", "max_tokens=8"], SpeakerModule.training_step
    speak(tmp_path / "whole", *short)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SpeakerModule, "training_step", lambda m, *batch: 1 / 0 if m.step == 6 else step(m, *batch))
        speak(tmp_path / "broken", *short)
    assert "seed was 0" in speak(tmp_path / "broken", *short, "seed=1", runner=cli.fails)
    assert "resumed at step 4" in speak(tmp_path / "broken", *short).err
    whole, broken = (
        TrainedSpeaker.load(tmp_path / name / "speaker.ckpt")[0].state_dict() for name in ("whole", "broken")
    )
    torch.testing.assert_close(whole, broken, atol=0, rtol=0)


def test_what_counts_as_naming():
    assert names_object("Water the plants.", "potted plant") and not names_object("Go to the bedroom", "bed")
    assert rooms_in("the rest room and the Restroom") == rooms_in("Bathroom") != rooms_in("a barrel") == set()


def test_soon_labels_pick_the_object_under_the_outline(houses, tmp_path):
    objects = Store(houses / "stores/objects")
    write_records(tmp_path / "train.jsonl", label_soon(houses / "SOON/train.json", objects))
    split = load_split(benchmark("soon"), tmp_path / "train.jsonl", houses / "connectivity")
    table = ObjectTable(objects, split.atlas.keys)
    chosen = zip(split.episodes.goals[:, 0].tolist(), find_targets(split, table, None)[:, 0].tolist())
    wanted = np.repeat([str(row["objId"]) for row in read(houses / "REVERIE/REVERIE_train.json")], 2)
    assert [table.ids[node][row] for node, row in chosen] == wanted.tolist()
