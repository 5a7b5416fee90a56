"""What a release wrote must open in every later one. Each archive holds generated houses and a run on each backbone.

When a format version rises, add an archive for it, with that release's `logits_of`, and keep the old ones.
"""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import torch
from formats import read

from vlnlab.agent.rollout import teacher_force
from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.experiment.inputs import open_inputs
from vlnlab.models.backbone import Want
from vlnlab.settings.load import load_recipe

SAMPLES = Path(__file__).parent / "samples"
ARCHIVES = sorted(SAMPLES.glob("format-*.tar.xz"))


@torch.no_grad()
def logits_of(run):
    """Along the reference paths. Trajectories would not do: these tiny agents' options tie to the last bit."""
    inputs = open_inputs(load_recipe(str(run / "config.yaml")))
    backbone = Checkpoint.load(run / "checkpoints/best.ckpt").agent().backbone
    episodes = inputs.tables.ready(inputs.evaluation["val_unseen"], backbone.settings, inputs.tokenizer).episodes
    readout = teacher_force(backbone, inputs.tables.simulator(backbone), episodes, Want(True, True)).readout
    return torch.cat([policy.scores[policy.legal] for policy in (readout.policy, readout.grounding)]).tolist()


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
@pytest.mark.parametrize("backbone", tiny.BACKBONES)
def test_an_earlier_run_resumes_and_decides_the_same(archive, backbone, cli, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    run = Path(backbone)
    assert {Checkpoint.load(file).agent().backbone.settings.width for file in run.glob("checkpoints/*")} == {4}
    predicted = [row["instr_id"] for row in read(run / "predictions/val_unseen.json")]
    shutil.rmtree(run / "predictions")
    assert "resumed at step 2" in cli("run", run / "config.yaml").err
    assert [row["instr_id"] for row in read(run / "predictions/val_unseen.json")] == predicted
    then = read(SAMPLES / archive.name.replace(".tar.xz", "-logits.json"))[backbone]
    assert logits_of(run) == pytest.approx(then, abs=1e-5)


@pytest.mark.parametrize("file", sorted(SAMPLES.glob("speaker-*.ckpt")), ids=lambda path: path.name)
def test_an_earlier_speaker_says_the_same(file, cli):
    scores = json.loads(cli("speaker", "score", file, "smoke", "--json").out)
    assert [sample["said"] for sample in scores["samples"]] == read(file.with_suffix(".json"))
