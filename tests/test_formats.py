"""What a release wrote must open in every later one. Each archive holds generated houses and a run on each backbone.

When a format version rises, add an archive for it and keep the old ones.
"""

import shutil
from pathlib import Path

import pytest
import tiny
from formats import read

from vlnlab.experiment.checkpoint import Checkpoint

ARCHIVES = sorted((Path(__file__).parent / "samples").glob("format-*.tar.xz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
@pytest.mark.parametrize("backbone", tiny.BACKBONES)
def test_an_earlier_run_resumes_and_predicts_the_same(archive, backbone, cli, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    run = Path(backbone)
    assert {Checkpoint.load(file).agent().backbone.settings.width for file in run.glob("checkpoints/*")} == {4}
    predicted = read(run / "predictions/val_unseen.json")
    shutil.rmtree(run / "predictions")
    assert "resumed at step 2" in cli("run", run / "config.yaml").err
    assert read(run / "predictions/val_unseen.json") == predicted
