"""The authors' TSV and LMDB files, token frequencies, and joined stores."""

import base64
import gzip
import json

import h5py
import lmdb
import msgpack
import numpy as np
import pytest

from vlnlab.core.errors import InputError
from vlnlab.store.joined import JoinedStore
from vlnlab.store.lmdb import Description, Store, write_store

VALUES = np.random.default_rng(0).normal(size=(2, 36, 10)).astype(np.float32)


def write_lmdb(path, entries):
    def packed(array):
        return {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}

    path.parent.mkdir(parents=True, exist_ok=True)
    with lmdb.open(str(path), map_size=1 << 28) as handle, handle.begin(write=True) as transaction:
        for key, value in entries.items():
            transaction.put(key.encode(), msgpack.packb(value, default=packed))


def tsv(ending="\n"):
    lines = [f"scan\t{name}\t640\t480\t60\t{base64.b64encode(v).decode()}" for name, v in zip("ab", VALUES)]
    return ending.join([*lines, ""])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("views.tsv", lambda path: path.write_text(tsv())),
        ("views.TSV", lambda path: path.write_bytes(tsv("\r\n\r\n").encode("utf-8-sig"))),
        ("views.tsv.gz", lambda path: path.write_bytes(gzip.compress(tsv().encode()))),
        ("views", lambda path: write_lmdb(path, {"scan_a": VALUES[0], "scan_b": VALUES[1]})),
    ],
)
def test_each_view_layout(cli, tmp_path, name, write):
    write(tmp_path / name)
    cli("features", "import", tmp_path / name, "--out", tmp_path / "store", "--width", 6)
    store, keys = Store(tmp_path / "store"), ["scan_a", "scan_b"]
    assert np.array_equal(np.concatenate([store.read(field, keys) for field in ("features", "logits")], 2), VALUES)
    assert "viewpoints: 2" in cli("features", "inspect", tmp_path / "store").out


def test_a_cut_line_is_named(cli, tmp_path):
    (tmp_path / "views.tsv").write_text(tsv()[:-50])
    assert "line 2 ('scan_b')" in cli.fails("features", "import", tmp_path / "views.tsv", "--out", tmp_path / "store")
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"view_ids": [13], "centers": [[0.5, 0.1]], "bboxes": [[64, 48, 320, 240]]},
        {"view_ids": [13], "centers": [[0.5, 0.1]], "bboxes": [[22.4, 22.4, 112, 112]], "3d_centers": [[0, 0, 0]]},
        {"2d_centers": np.array([[0.5, 0.1]]), "xyxy_bboxes": np.array([[22.4, 22.4, 134.4, 134.4]])},
    ],
    ids=["reverie", "hm3d", "soon"],
)
def test_each_object_lmdb(cli, tmp_path, fields):
    write_lmdb(tmp_path / "objects", {"scan_a": {"fts": VALUES[0, :1], "obj_ids": [7], **fields}})
    cli("features", "import", tmp_path / "objects", "--objects", "--out", tmp_path / "store")
    found = {name: Store(tmp_path / "store").read_ragged(name, ["scan_a"])[0][0] for name in ("ids", "boxes", "views")}
    assert (found["ids"], found["views"]) == (b"7", 13) and found["boxes"] == pytest.approx([0.1, 0.1, 0.6, 0.6])


def test_frequencies_go_with_the_tokens(cli, tmp_path):
    with h5py.File(tmp_path / "dvae_probs.hdf5", "w") as file:
        file["scan_a"] = np.full((36, 4), 0.25)
    np.save(counts := tmp_path / "visual_token_count.npy", [1, 1, 2, 4])
    assert "--frequencies" in cli.fails("features", "import", counts, "--out", tmp_path / "store")
    cli(
        "features",
        "import",
        tmp_path / "dvae_probs.hdf5",
        "--tokens",
        "--frequencies",
        counts,
        "--out",
        tmp_path / "store",
    )
    described = json.loads(cli("features", "inspect", tmp_path / "store", "--json").out)
    assert described["preprocessing"]["frequencies"] == [0.125, 0.125, 0.25, 0.5]


def test_inspect_finds_a_value_that_was_damaged_on_disk(cli, tmp_path):
    write_store(tmp_path / "store", Description("views"), [("scan_a", {"features": VALUES[0]})])
    raw = (file := tmp_path / "store/data.mdb").read_bytes()
    file.write_bytes(raw.replace(VALUES[0, 3].tobytes(), b"\xff" * 40))
    assert "viewpoint 'scan_a' holds NaN" in cli.fails("features", "inspect", tmp_path / "store")


def test_joined_stores_read_from_each_part_and_need_one_encoder(tmp_path):
    def part(name, values, encoder="vit"):
        return write_store(tmp_path / name, Description("views", encoder), [(f"{name}_0", {"features": values})])

    first = part("a", VALUES[0])
    joined = JoinedStore([first, part("b", VALUES[1].astype(np.float16))])
    np.testing.assert_allclose(joined.read("features", ["b_0", "a_0"]), VALUES[::-1], atol=2e-3)
    with pytest.raises(InputError, match="one encoder"):
        JoinedStore([first, part("c", VALUES[1], "clip")])
