"""From pixels to stores."""

import errno
import json
import shutil
from zipfile import ZipFile

import numpy as np
import pytest
import torch
import transformers as hub
from networks import CODES
from PIL import Image

from vlnlab.core.files import write_json
from vlnlab.extract import pipeline
from vlnlab.extract.dvae import DvaeDecoder
from vlnlab.extract.images import find_viewpoints
from vlnlab.extract.segment import load_segmenter
from vlnlab.settings.extract import ExtractSettings, SegmenterSettings
from vlnlab.settings.load import load_settings
from vlnlab.store.lmdb import Store
from vlnlab.store.patches import TokenTable
from vlnlab.world.graph import Graph, write_graph

KEYS = ["one_a", "one_b", "two_a"]


@pytest.fixture
def root(tmp_path):
    """Ready-cut views of three viewpoints in two scans."""
    random = np.random.default_rng(0)
    for scan, names in {"one": ["a", "b"], "two": ["a"]}.items():
        graph = Graph(names, np.eye(3)[: len(names)], ~np.eye(len(names), dtype=bool))
        write_graph(tmp_path / f"connectivity/{scan}_connectivity.json", graph, 1.5)
        for name in names:
            (folder := tmp_path / "images" / scan / name).mkdir(parents=True)
            for view in range(36):
                Image.fromarray(random.integers(0, 255, (6, 8, 3), np.uint8)).resize((64, 48)).save(
                    folder / f"{view}.jpg"
                )
    return tmp_path


@pytest.fixture
def extract(cli, root):
    def run(*settings, runner=cli, out="out"):
        where = [root / "images", "--connectivity", root / "connectivity", "--out", root / out]
        return runner("features", "extract", *where, *settings)

    return run


def images(root, key):
    return [Image.open(root / "images" / key.replace("_", "/") / f"{view}.jpg") for view in range(36)]


def stored(root, kind, name, key="one_b", out="out"):
    return torch.from_numpy(Store(root / out / kind).read_ragged(name, [key])[0]).float()


def assert_within_half_precision(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("source", "floor"), [("strips", 45), ("faces", 41), ("zip", 45)])
def test_views_match_the_simulators(cli, golden, tmp_path, source, floor):
    folder = tmp_path / "in/17DRP5sb8fy/matterport_skybox_images"
    shutil.copytree(golden / "skybox/17DRP5sb8fy/matterport_skybox_images", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    for strip in folder.glob("*_small.jpg") if source == "faces" else ():
        strip.unlink()
    if source == "zip":
        with ZipFile(folder.with_suffix(".zip"), "w") as archive:
            for file in folder.iterdir():
                archive.write(file, file.relative_to(tmp_path / "in"))
        shutil.rmtree(folder)
    cli(
        "features",
        "views",
        tmp_path / "in",
        "--connectivity",
        golden / "skybox/connectivity",
        "--out",
        tmp_path / "out",
    )
    viewpoints = list((golden / "skybox/views/17DRP5sb8fy").iterdir())
    assert len(viewpoints) == 2
    for viewpoint in viewpoints:
        ratios = []
        for file in viewpoint.iterdir():
            ours = np.asarray(
                Image.open(tmp_path / "out/17DRP5sb8fy" / viewpoint.name / f"{int(file.stem)}.jpg"), float
            )
            ratios.append(10 * np.log10(255**2 / np.mean((ours - np.asarray(Image.open(file))) ** 2)))
        assert np.mean(ratios) >= floor


@torch.no_grad()
def test_features_are_each_models_own(extract, root, networks):
    def pixels(name):
        return hub.AutoImageProcessor.from_pretrained(networks / name)(images(root, "one_b"), return_tensors="pt")

    clip, vit = (
        hub.CLIPModel.from_pretrained(networks / "clip"),
        hub.ViTForImageClassification.from_pretrained(networks / "vit"),
    )
    extract(f"encoder={networks / 'clip'}", f"logits={networks / 'vit'}")
    assert_within_half_precision(
        stored(root, "views", "features"), clip.get_image_features(**pixels("clip")).pooler_output
    )
    assert_within_half_precision(stored(root, "views", "logits"), vit(**pixels("vit")).logits)
    extract(f"encoder={networks / 'vit'}", "--workers", 1, out="vit")
    expected = vit.vit(**pixels("vit")).last_hidden_state[:, 0]
    assert_within_half_precision(stored(root, "views", "features", out="vit"), expected)
    extract(f"encoder={networks / 'dinov2'}", out="dino")
    expected = hub.AutoModel.from_pretrained(networks / "dinov2")(**pixels("dinov2")).pooler_output
    assert_within_half_precision(stored(root, "views", "features", out="dino"), expected)


def test_both_forms_of_the_dvae_give_the_same_tokens(extract, root, networks, cli):
    for out, name in {"hub": "flava", "pickle": "encoder.pkl"}.items():
        extract("views=false", "tokens.kind=dvae", f"tokens.dvae={networks / name}", "scans=[two]", out=out)
    assert stored(root, "tokens", "codes", "two_a", "hub").shape == (36, 196, 16)
    for field in ("mean", "codes", "probabilities"):
        assert torch.equal(*(stored(root, "tokens", field, "two_a", out) for out in ("hub", "pickle")))
    made = json.loads(cli("features", "inspect", root / "hub/tokens", "--json").out)["preprocessing"]
    assert 0 < made["kept_mass"] < 1 and 0 < made["weighted_error"] < made["sample_error"]
    wrong = extract("tokens.kind=dvae", "encoder=pixels", f"tokens.dvae={networks / 'decoder.pkl'}", runner=cli.fails)
    assert "other half" in wrong


def test_the_decoder_draws_eight_pixels_a_token(networks):
    tokens = torch.randint(CODES, (2, 14, 14), generator=torch.Generator().manual_seed(0))
    pictures = DvaeDecoder(networks / "decoder.pkl").draw(tokens)
    assert pictures.shape == (2, 3, 112, 112) and 0 <= pictures.min() < pictures.max() <= 1


def test_a_pickle_runs_no_code(extract, cli, root):
    class Trap:
        def __reduce__(self):
            return open, (str(root / "ran"), "w")

    torch.save(Trap(), root / "encoder.pkl")
    assert "never loaded" in extract(
        "views=false", "tokens.kind=dvae", f"tokens.dvae={root / 'encoder.pkl'}", runner=cli.fails
    )
    assert not (root / "ran").exists()


def test_kmeans_tokens_keep_the_exact_mean_and_more_codes_err_less(extract, root):
    for kept in (2, 16):
        extract("encoder=pixels", "tokens.kind=kmeans", "tokens.codes=32", f"tokens.kept={kept}", out=str(kept))
    few, many = (Store(root / f"{kept}/tokens") for kept in (2, 16))
    assert few.description.preprocessing["block_error"] > many.description.preprocessing["block_error"]
    view = TokenTable(few, KEYS).gather(torch.arange(3), torch.arange(3))
    torch.testing.assert_close(view.weighted(torch.full((3, 196), 1 / 196)), view.mean, atol=1e-4, rtol=0)


def test_an_objects_feature_is_that_of_its_largest_box(extract, root):
    seen = {"name": "bed", "visible_pos": [3, 14], "bbox2d": [[0, 0, 50, 50], [0, 0, 640, 480]]}
    write_json(root / "boxes.json", {"one_b": {"7": seen}})
    extract("encoder=pixels", f"boxes={root / 'boxes.json'}")
    assert torch.equal(stored(root, "objects", "features")[0], stored(root, "views", "features")[14])
    assert stored(root, "objects", "directions")[0].tolist() == pytest.approx([np.pi / 3, 0], abs=1e-6)


@pytest.mark.parametrize("name", ["mask2former", "detr"])
def test_a_segmenter_keeps_indoor_classes_with_their_probabilities(networks, root, name):
    segmenter = load_segmenter(SegmenterSettings(str(networks / name), threshold=0), torch.device("cpu"))
    assert segmenter.classes == ["chair", "sofa", "bed"]
    head = segmenter.model.class_predictor if name == "mask2former" else segmenter.model.class_labels_classifier
    head.weight.data.zero_()
    views = find_viewpoints(root / "images", root / "connectivity")["two"][0].views()[:2]
    head.bias.data = torch.tensor([0.1, 0.2, 0.6, 0.05, 0.05]).log()
    sofas = segmenter(views)
    assert sofas.maps.shape == (2, 48, 64) and sofas.maps.max() < len(sofas.probabilities) == 8
    np.testing.assert_allclose(sofas.probabilities, [[0.2, 0.6, 0.05]] * 8, atol=1e-5)
    head.bias.data = torch.tensor([5.0, 0, 0, 0, 0])
    assert (segmenter(views).maps == -1).all()


def test_each_pixel_goes_to_its_surest_mask_and_a_mostly_hidden_mask_is_dropped(networks):
    segmenter = load_segmenter(SegmenterSettings(str(networks / "mask2former")), torch.device("cpu"))
    masks = torch.tensor([[9.0, 9, -9, -9, -9], [-9, 9, 9, -9, -9], [-9, -9, -9, 9, -9]])
    outputs = type("Outputs", (), {"masks_queries_logits": masks[None, :, None]})
    owners = segmenter.cover(outputs, 0, torch.arange(3), torch.tensor([0.99, 0.9, 0.9]), (1, 5))
    assert owners.tolist() == [[0, 0, -1, 2, -1]]


@pytest.mark.parametrize("damage", [lambda file: file.write_bytes(file.read_bytes()[:300]), lambda file: file.unlink()])
def test_a_bad_image_is_named_and_finished_work_is_kept(extract, cli, root, damage, monkeypatch):
    file = root / "images/one/a/7.jpg"
    whole = file.read_bytes()
    damage(file)
    assert "viewpoint 'a'" in extract("encoder=pixels", runner=cli.fails)
    assert "no store here" in cli.fails("features", "inspect", root / "out/views")
    file.write_bytes(whole)
    written, write = [], pipeline.write_arrays
    monkeypatch.setattr(pipeline, "write_arrays", lambda path, arrays: written.append(path) or write(path, arrays))
    extract("encoder=pixels")
    assert len(written) == 1 and Store(root / "out/views").keys() == KEYS


def test_a_missing_face_is_named(cli, root):
    (folder := root / "faces/two/matterport_skybox_images").mkdir(parents=True)
    for face in (0, 1, 2, 4, 5):
        Image.new("RGB", (8, 8)).save(folder / f"a_skybox{face}_sami.jpg")
    message = cli.fails(
        "features", "views", root / "faces", "--connectivity", root / "connectivity", "--out", root / "o"
    )
    assert "viewpoint 'a' lacks the image a_skybox3_sami.jpg" in message


@pytest.mark.parametrize("value", [torch.nan, 1e6])
def test_a_value_that_half_precision_cannot_hold_is_named(extract, cli, root, networks, value):
    model = hub.ViTForImageClassification.from_pretrained(shutil.copytree(networks / "vit", root / "vit"))
    model.classifier.bias.data[0] = value
    model.save_pretrained(root / "vit")
    assert "'logits' of viewpoint 'one_a'" in extract(f"encoder={root / 'vit'}", runner=cli.fails)
    assert not (root / "out/views").exists()


def test_a_full_disk_names_the_viewpoint(extract, cli, root, monkeypatch):
    def full(path, arrays, write=pipeline.write_arrays):
        if path.stem == "b":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, arrays)

    monkeypatch.setattr(pipeline, "write_arrays", full)
    assert "'one_b' could not be saved" in extract("encoder=pixels", runner=cli.fails)
    assert (root / "out/parts/one/a.npz").exists()


def test_shards_make_the_same_stores_and_other_settings_are_refused(extract, cli, root):
    settings = ["encoder=pixels", "tokens.kind=kmeans", "tokens.codes=32"]
    extract(*settings, out="whole")
    extract(*settings, "--shard", "1/2")
    assert not (root / "out/views").exists()
    assert "tokens.kept was 16 and is now 4" in extract(*settings, "tokens.kept=4", runner=cli.fails)
    extract(*settings, "--shard", "0/2")
    for key in KEYS:
        assert torch.equal(*(stored(root, "tokens", "mean", key, out) for out in ("out", "whole")))


def test_the_extraction_recipes_load(request):
    files = sorted(request.config.rootpath.glob("features/*.yaml"))
    assert len({str(load_settings(ExtractSettings, file)) for file in files}) == len(files) > 3
