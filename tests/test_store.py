import os
import pickle
import shutil

import h5py
import numpy as np
import pytest
import torch

from vlnlab.core.errors import InputError
from vlnlab.core.files import write_json
from vlnlab.data.boxes import read_boxes
from vlnlab.extract.captions import PATCH_SIDE, build_word_tokens, read_captions
from vlnlab.store.lmdb import Store
from vlnlab.store.patches import TokenTable
from vlnlab.store.table import ObjectTable, ViewTable

KEYS = ["scan_a", "scan_b"]
VALUES = np.random.default_rng(0).standard_normal((2, 36, 7))


def write_hdf5(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        for key, values in zip(KEYS, arrays):
            file.create_dataset(key, data=values).attrs.update(attributes)
    return path


@pytest.fixture
def views(cli, tmp_path):
    cli(
        "features",
        "import",
        write_hdf5(tmp_path / "v.hdf5", VALUES),
        "--out",
        tmp_path / "views",
        "--width",
        4,
        "--encoder",
        "clip",
    )
    return tmp_path / "views"


def test_an_import_keeps_single_precision_and_describes_itself(views):
    store = Store(views)
    assert (store.description.encoder, store.description.viewpoints, store.description.format_version) == ("clip", 2, 1)
    assert np.array_equal(store.read("features", KEYS), VALUES[..., :4].astype(np.float32))
    assert np.array_equal(store.read("logits", KEYS[::-1], [3, 5]), VALUES[[1, 0], [3, 5], 4:].astype(np.float32))


def test_streamed_and_resident_tables_agree_and_can_be_pickled(views):
    table, nodes = pickle.loads(pickle.dumps(ViewTable(Store(views), KEYS))), torch.tensor([1, 1, 0])
    assert torch.equal(table.gather(nodes), table.resident("cpu").gather(nodes))
    assert torch.equal(table.gather(nodes, nodes + 7), table.resident("cpu").gather(nodes, nodes + 7))


def test_a_released_layout_needs_no_width(cli, tmp_path):
    cli("features", "import", write_hdf5(tmp_path / "v.hdf5", np.zeros((2, 36, 1768))), "--out", tmp_path / "views")
    assert [Store(tmp_path / "views").shape(name) for name in ("features", "logits")] == [(36, 768), (36, 1000)]


def test_a_cut_store_is_refused(views, tmp_path):
    cut = shutil.copytree(views, tmp_path / "cut")
    os.truncate(cut / "data.mdb", (cut / "data.mdb").stat().st_size - 1000)
    with pytest.raises(InputError, match="cut short"):
        Store(cut)


def test_an_existing_store_is_kept(views, cli, tmp_path):
    assert "already exists" in cli.fails("features", "import", tmp_path / "v.hdf5", "--out", views)
    assert Store(views).shape("features") == (36, 4)


@pytest.mark.parametrize(
    ("second", "options", "cause"),
    [
        (VALUES[1] * np.nan, [], "NaN"),
        (VALUES[1] * 1e6, ["--half"], "too large"),
        (VALUES[1, :, :5], [], "one encoder"),
        (VALUES[1, :9], [], "--objects"),
        (VALUES[1, :, :5], ["--width", 6], "5 columns"),
    ],
)
def test_a_bad_entry_is_named_and_leaves_no_store(cli, tmp_path, second, options, cause):
    message = cli.fails(
        "features", "import", write_hdf5(tmp_path / "v.hdf5", [VALUES[0], second]), "--out", tmp_path / "out", *options
    )
    assert "scan_b" in message and cause in message
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(
    ("attributes", "direction", "box"),
    [
        ({"viewindexs": [15], "bboxes": [[64, 48, 320, 240]]}, [np.pi / 2, 0], [0.1, 0.1, 0.6, 0.6]),
        ({"directions": [[1.5, 0.1]], "sizes": [[320, 120]]}, [1.5, 0.1], [0.25, 0.375, 0.75, 0.625]),
        ({"directions": [[1.5, 0.1]], "bboxes": [[60, 120, 300, 600]]}, [1.5, 0.1], [0.1, 0.2, 0.5, 1]),
    ],
)
def test_each_object_layout(cli, tmp_path, attributes, direction, box):
    cli(
        "features",
        "import",
        write_hdf5(tmp_path / "o.hdf5", VALUES[:1, :1], obj_ids=[7], **attributes),
        "--out",
        tmp_path / "o",
        "--objects",
    )
    table = ObjectTable(Store(tmp_path / "o"), KEYS)
    objects = table.gather(torch.tensor([0, 1]))
    assert (table.ids, objects.present.tolist(), int(objects.views[0, 0])) == ([["7"], []], [[True], [False]], 15)
    assert objects.directions[0, 0].tolist() == pytest.approx(direction) and objects.boxes[
        0, 0
    ].tolist() == pytest.approx(box)


def test_a_file_of_mean_tokens(cli, tmp_path):
    means = torch.from_numpy(VALUES).softmax(2)
    cli("features", "import", write_hdf5(tmp_path / "t.hdf5", means.numpy()), "--out", tmp_path / "t", "--tokens")
    frequencies = TokenTable(Store(tmp_path / "t"), KEYS).frequencies(torch.tensor([1]))
    assert torch.allclose(frequencies, means[1].mean(0).float())


def test_caption_views_and_tokens(tmp_path):
    headings = [f"down: rug {'i' * (n + 2)}\nmiddle: a sofa and a lamp\ntop: ceiling" for n in range(8)]
    write_json(tmp_path / "captions/scan.json", {"a": headings})
    write_json(
        tmp_path / "boxes.json",
        {"scan_a": {"5": {"name": "tv#stand", "visible_pos": [12], "bbox2d": [[0, 0, 320, 480]]}}},
    )
    captions = read_captions(tmp_path / "captions")["scan_a"]
    assert [len(text) - 6 for text in captions[:12]] == [0, 1, 1, 2, 3, 3, 4, 5, 5, 6, 7, 7] and captions[
        24
    ] == "ceiling"

    store = build_word_tokens(tmp_path / "captions", tmp_path / "boxes.json", tmp_path / "tokens")
    view, words = (
        TokenTable(store, KEYS).gather(torch.tensor([0, 0]), torch.tensor([12, 12])),
        store.description.preprocessing["vocabulary"],
    )
    corners = view.weighted(torch.eye(PATCH_SIDE**2)[[0, PATCH_SIDE - 1]]).tolist()
    left, right = ({word: round(share, 2) for word, share in zip(words, row) if share > 0.01} for row in corners)
    assert (left, right) == ({"tv stand": 1}, {"sofa": 0.5, "lamp": 0.5})


@pytest.mark.parametrize("damage", [{"visible_pos": [36]}, {"bbox2d": [[0, 0, None, 5]]}, {"bbox2d": []}])
def test_a_bad_box_is_named(tmp_path, damage):
    seen = {"name": "lamp", "visible_pos": [3], "bbox2d": [[0, 0, 5, 5]]}
    write_json(tmp_path / "boxes.json", {"scan_a": {"5": seen | damage}})
    with pytest.raises(InputError, match=r"boxes\.json: entry 'scan_a' is malformed"):
        read_boxes(tmp_path / "boxes.json")
