"""The authors' agents, under the same weights."""

import json

import pytest
import torch

from vlnlab.agent.choosers import greedy
from vlnlab.agent.imitation import teacher_loss
from vlnlab.agent.rollout import rollout, teacher_force
from vlnlab.data.registry import benchmark
from vlnlab.data.split import load_split
from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.experiment.predict import set_up
from vlnlab.models.backbone import Want
from vlnlab.semantics.weighting import uniform_weights

RECIPES = {
    "hamt_r2r": "hamt-r2r",
    "sig_r2r": "sig-hamt-r2r",
    "hamt_cvdn": "hamt-cvdn",
    "duet_r2r": "duet-r2r",
    "duet_reverie": "duet-reverie",
}
TOLERANCE = 1e-4


class Case:
    def __init__(self, name, golden, data, out, cli):
        self.folder, self.connectivity = golden / "parity" / name, data / "connectivity"
        settings = json.loads((self.folder / "settings.json").read_text())
        self.expected = json.loads((self.folder / "expected.json").read_text())
        self.dataset, self.checkpoint, self.views = settings["dataset"], out / "agent.ckpt", out / "views"
        self.objects = out / "objects" if "obj_feat_size" in settings else None
        self.annotations = self.folder / "annotations.json"
        sizes = ["--heads", settings["num_attention_heads"], "--max-tokens", settings["max_instr_len"]]
        cli(
            "checkpoint",
            "import",
            self.folder / "checkpoint.pt",
            "--recipe",
            RECIPES[name],
            "--out",
            self.checkpoint,
            *sizes,
        )
        cli(
            "features",
            "import",
            self.folder / "views.hdf5",
            "--out",
            self.views,
            "--width",
            settings["image_feat_size"],
        )
        if self.objects:
            cli(
                "features",
                "import",
                self.folder / "objects.hdf5",
                "--out",
                self.objects,
                "--objects",
                "--width",
                settings["obj_feat_size"],
            )

    def load(self):
        split = load_split(benchmark(self.dataset), self.annotations, self.connectivity)
        return set_up(Checkpoint.load(self.checkpoint), split, self.views, self.objects, device="cpu")


@pytest.fixture
def case(request, golden, data, tmp_path, cli):
    return Case(request.param, golden, data, tmp_path, cli)


@pytest.mark.parametrize("case", RECIPES, indirect=True)
def test_predict_gives_the_authors_trajectories_and_scores(case, cli, tmp_path):
    where = ["--annotations", case.annotations, "--connectivity", case.connectivity]
    objects = ["--objects", case.objects] if case.objects else []
    cli("predict", case.checkpoint, *where, "--views", case.views, *objects, "--out", tmp_path / "pred.json")

    rows = {str(row["instr_id"]): row for row in json.loads((tmp_path / "pred.json").read_text())}
    assert rows.keys() == case.expected["episodes"].keys()
    for name, expected in case.expected["episodes"].items():
        assert [step[0] for step in rows[name]["trajectory"]] == expected["trajectory"]
        if "object" in expected:
            assert rows[name]["predObjId"] == int(expected["object"] or -1)

    scores = json.loads(cli("score", tmp_path / "pred.json", "--dataset", case.dataset, *where, "--json").out)
    theirs = {
        "lengths": "tl",
        "sr": "sr",
        "oracle_sr": "osr",
        "spl": "spl_path",
        "gp": "gp",
        "nDTW": "ndtw",
        "rgs": "rgs",
    }
    for name, value in case.expected["metrics"].items():
        assert name not in theirs or scores[theirs[name]] == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("case", RECIPES, indirect=True)
@torch.no_grad()
def test_logits(case):
    backbone, simulator, split = case.load()
    run = rollout(backbone, simulator, split.episodes, greedy, Want(policy=True, grounding=bool(case.objects)))
    policy, names = run.readout.policy, split.atlas.viewpoints
    assert len(policy) == sum(len(episode["logits"]) for episode in case.expected["episodes"].values())
    for row, (episode, step) in enumerate(zip(run.states.episode.tolist(), run.states.step.tolist())):
        options = ["stop", *(names[node] for node in policy.options[row, 1:])]
        ours = {name: float(x) for name, x, legal in zip(options, policy.scores[row], policy.legal[row]) if legal}
        expected = case.expected["episodes"][split.records[episode].id]["logits"][step]
        assert ours == pytest.approx(expected, abs=TOLERANCE)
    for record, row in zip(split.records, run.answers.tolist()) if case.objects else ():
        ours = dict(zip(simulator.objects.ids[run.states.node[row]], run.readout.grounding.scores[row].tolist()))
        assert ours == pytest.approx(case.expected["episodes"][record.id]["object_logits"] or {}, abs=TOLERANCE)


@pytest.mark.parametrize("case", ["hamt_r2r", "sig_r2r", "duet_r2r"], indirect=True)
@torch.no_grad()
def test_teacher_loss(case):
    backbone, simulator, split = case.load()
    for row, record in enumerate(split.records):
        trace = teacher_force(backbone, simulator, split.episodes[row : row + 1], Want(policy=True))
        assert float(teacher_loss(trace)) == pytest.approx(
            case.expected["episodes"][record.id]["teacher_ce"], abs=TOLERANCE
        )


@pytest.mark.parametrize("case", ["sig_r2r"], indirect=True)
@torch.no_grad()
def test_future_view_logits(case):
    backbone, simulator, split = case.load()
    first = teacher_force(backbone, simulator, split.episodes, Want(summary=True)).readout.summary[: len(split.records)]
    logits = Checkpoint.load(case.checkpoint).agent().heads["apig"](first, uniform_weights(len(first), 196))
    expected = [case.expected["episodes"][record.id].get("apig_logits") for record in split.records]
    assert sum(values is not None for values in expected) == 3
    for ours, theirs in zip(logits.tolist(), expected):
        assert theirs is None or ours == pytest.approx(theirs, abs=TOLERANCE)
