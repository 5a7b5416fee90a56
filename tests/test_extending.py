"""The examples of docs/extending/, installed as another package would be."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
import tiny
from formats import read

from vlnlab.core.files import read_records, write_json

PAGES = Path(__file__).parents[1] / "docs/extending"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(page):
        code, project = (
            re.search(rf"```{kind}\n(.*?)```", (PAGES / page).read_text(), re.S)[1] for kind in ("python", "toml")
        )
        [(group, points)] = tomllib.loads(project)["project"]["entry-points"].items()
        [(name, target)] = points.items()
        (site := tmp_path / "site/mine-1.dist-info").mkdir(parents=True)
        (site / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (site / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
        (site.parent / "mine.py").write_text(code)
        monkeypatch.syspath_prepend(site.parent)
        return re.search(r"```sh\nvlnlab (.*?)\n", (PAGES / page).read_text())[1].split()

    yield install
    sys.modules.pop("mine", None)


def test_a_backbone(install, cli, tmp_path):
    cli(*install("backbone.md"), f"out={tmp_path}")
    assert read(tmp_path / "metrics.json")["val_unseen"]["tl"] > 0


def test_a_task(install, cli, tmp_path):
    cli(*install("task.md"), f"out={tmp_path}")
    assert any(row.get("progress/loss") for row in read_records(tmp_path / "log.jsonl"))


def test_a_dataset(install, cli, own_houses, tmp_path):
    for split in ("train", "val_seen", "val_unseen"):
        rows = read(own_houses / f"R2R/R2R_{split}.json")
        walks = [
            {"id": r["path_id"], "building": r["scan"], "nodes": r["path"], "text": r["instructions"][0]} for r in rows
        ]
        write_json(own_houses / f"walks/{split}.json", walks)
    cli(*install("dataset.md"), *tiny.on_houses(own_houses), *tiny.SIZES, *tiny.few_steps(), f"out={tmp_path / 'run'}")
    assert read(tmp_path / "run/metrics.json")["val_unseen"]["episodes"] == 10


def test_a_name_is_never_imported(cli, tmp_path):
    assert "Unknown backbone" in cli.fails("run", "smoke", "backbone=os:abort", f"out={tmp_path}")
