"""`data check`, and `data fetch` against a server on this machine."""

import io
import json
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import tiny

from vlnlab.data import fetch

BOX = {"7": {"name": "lamp", "visible_pos": [3], "bbox2d": [[0, 0, 5, 5]]}}
WANTED = {
    "tasks/REVERIE/data/REVERIE_train.json": b"[]",
    "tasks/REVERIE/data/BBox/scan_a.json": json.dumps({"a": BOX}).encode(),
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a made-up REVERIE repository, whose checksum is the pinned one for this test."""
    hosted = replace(fetch.HOSTED["reverie"], checksum=fetch.checksum(WANTED))
    monkeypatch.setitem(fetch.HOSTED, "reverie", hosted)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    archive = tmp_path / "site" / hosted.repository / "archive" / f"{hosted.commit}.tar.gz"
    archive.parent.mkdir(parents=True)

    def publish(members):
        with tarfile.open(archive, "w:gz") as file:
            for name, content in (members | {"README.md": b"not wanted"}).items():
                member = tarfile.TarInfo(f"REVERIE-{hosted.commit}/{name}")
                member.size = len(content)
                file.addfile(member, io.BytesIO(content))

    publish(WANTED)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        site.publish, site.archive, site.root = publish, archive, tmp_path / "data"
        site.command = [
            "data",
            "fetch",
            "reverie",
            "--root",
            site.root,
            "--mirror",
            f"http://127.0.0.1:{site.server_port}",
        ]
        yield site
        site.shutdown()


def test_fetch_needs_the_terms_accepted(server, cli):
    assert "Terms of Use" in cli.fails(*server.command)
    assert not server.root.exists()


def test_fetch_merges_the_boxes_and_replaces_nothing(server, cli):
    assert "2 files" in cli(*server.command, "--accept-terms").out
    assert sorted(path.name for path in server.root.rglob("*.*")) == ["BBoxes.json", "REVERIE_train.json"]
    assert json.loads((server.root / "REVERIE/BBoxes.json").read_text()) == {"scan_a": BOX}
    assert "0 files" in cli(*server.command, "--accept-terms").out
    (server.root / "REVERIE/REVERIE_train.json").write_text("mine")
    assert "differs from the official file" in cli.fails(*server.command, "--accept-terms")
    assert (server.root / "REVERIE/REVERIE_train.json").read_text() == "mine"


def test_a_changed_cut_or_absent_download_keeps_nothing(server, cli):
    server.publish(WANTED | {"tasks/REVERIE/data/REVERIE_train.json": b"[1]"})
    assert "checksum" in cli.fails(*server.command, "--accept-terms")
    server.archive.write_bytes(server.archive.read_bytes()[:60])
    assert "could not be downloaded" in cli.fails(*server.command, "--accept-terms")
    server.archive.unlink()
    assert "404" in cli.fails(*server.command, "--accept-terms")
    assert not server.root.exists()


def test_the_pinned_checksum_is_that_of_the_real_graphs(data):
    members = {f"connectivity/{file.name}": file.read_bytes() for file in (data / "connectivity").iterdir()}
    assert fetch.checksum(members) == fetch.HOSTED["graphs"].checksum


def test_other_data_gets_instructions(cli):
    assert "github.com/mmurray/cvdn" in cli("data", "fetch", "cvdn").out
    assert "Did you mean 'graphs'" in cli.fails("data", "fetch", "graph")


def test_check_lists_what_is_present_and_missing(cli, houses, capsys):
    assert "missing" not in cli("data", "check", "sig-hamt-r2r", *tiny.on_houses(houses)).out
    with pytest.raises(SystemExit):
        cli("data", "check", "duet-reverie", f"data.root={houses}")
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines if line.startswith("missing")] == [
        "missing views",
        "missing objects",
        "missing LXMERT",
    ]
    assert sum("get it:" in line for line in lines) == 3
