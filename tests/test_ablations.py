"""Ablation tables and sweeps."""

import json
import re
import socket
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from unittest.mock import Mock

import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from vlnlab.core.files import write_text
from vlnlab.experiment.jobs import fingerprint
from vlnlab.settings.load import flatten
from vlnlab.settings.table import arms_of, load_table
from vlnlab.studies.ablate import jobs_of
from vlnlab.studies.sweep import load_sweep, trial_recipe, trials_of
from vlnlab.tasks.registry import pretraining_tasks

ROOT = Path(__file__).parents[1]
TABLES = sorted([*ROOT.glob("experiments/*/table*.yaml"), *ROOT.glob("experiments/*/figure*.yaml")])
SWEEPS = sorted(ROOT.glob("experiments/sweeps/*.yaml"))
QUICK = ["pretrain.steps=10", "finetune.steps=2", "data.evaluate=[val_unseen]"]


def facts(recipe):
    """What a recipe would train, in the words of the tables' labels."""
    tasks, sources = pretraining_tasks(recipe), recipe.data.train
    generated = sources.get("generated")
    return {
        "sig": {name.upper() for name in ("mtm", "mpm", "apig") if name in tasks},
        "selection": {recipe.semantics.selection[name] for name in ("mtm", "mpm", "apig") if name in tasks},
        "mode": recipe.semantics.mode,
        "auxiliary": recipe.finetune.apig_weight > 0,
        "backbone": recipe.backbone.upper(),
        "dataset": recipe.data.dataset.upper(),
        "file": Path(generated.file or "train").stem if generated and generated.pretrain else None,
        "joint": bool(generated and generated.weight),
        "supervised": (sources["main"].scans or "all") if recipe.finetune.steps else "none",
        "size": ((generated or sources["main"]).scans or "all", (generated or sources["main"]).episodes),
    }


def claims(table, label):
    """What a label says, read without looking at the row's settings."""
    words, said = re.findall(r"\w+", label.upper()), {}
    for fact, names in {"backbone": ("HAMT", "DUET"), "dataset": ("R2R", "R4R", "RXR", "CVDN")}.items():
        said |= [(fact, word) for word in words if word in names]
    if table.startswith("vln-sig"):
        if label in ("mean", "sample", "weighted", "block"):
            return {"mode": label, "sig": {"MTM", "MPM", "APIG"}}
        said["sig"] = {word for word in words if word in ("MTM", "MPM", "APIG")}
        said["sig"] |= {"MPM", "APIG", *["MTM"] * ("HAMT" in words)} if "+ SIG" in label else set()
        kinds = {"all tokens": "none", "static": "static", "dynamic": "dynamic"}
        said |= [("selection", {kind}) for name, kind in kinds.items() if name in label]
        return said | {"auxiliary": "auxiliary" in label if table.endswith("5") else "APIG" in said["sig"]}
    if table.endswith("figure4"):
        scans, *episodes = re.findall(r"all|\d+", re.sub(r"(?<=\d),(?=\d)", "", label))
        return {"size": (scans if scans == "all" else int(scans), int(episodes[0]) if episodes else None)}
    if table.endswith("3"):
        amount = re.match(r"\w+", label)[0]
        return {
            "supervised": int(amount) if amount.isdigit() else amount,
            "file": None if "no gen" in label else "train",
        }
    if table.endswith(("4", "5")):
        return {"file": {"2 m": "train", "GPT-2": "train"}.get(label, label.lower().replace(" ", "")), "joint": True}
    own = "speaker" in label or (table.endswith("6") and label == "DUET")
    said["file"] = "train" if "generated" in label else "own" if own else None
    return said | {"joint": "fine-tuned" in label or (table.endswith("6") and "generated" in label)}


@pytest.mark.parametrize("file", TABLES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_each_row_is_what_its_label_says(file):
    table = load_table(file)
    for scale in table.offered_scales():
        arms = arms_of(file, scale, [0])
        for arm in arms:
            said, found = claims(f"{file.parent.name}/{file.stem}", arm.row.label), facts(arm.recipes[0])
            assert said and said == {name: found[name] for name in said}, (scale, arm.row.label)
        assert len({(fingerprint(arm.recipes[0]), arm.row.split) for arm in arms}) == len(arms)


def test_every_table_of_both_papers_is_there():
    expected = {f"vln-sig/table{n}" for n in range(1, 9)} | {f"autovln/table{n}" for n in range(2, 8)}
    assert {f"{file.parent.name}/{file.stem}" for file in TABLES} == expected | {"autovln/figure4"}


def test_rows_share_their_pretraining_and_shards_share_nothing(tmp_path):
    arms = arms_of(ROOT / "experiments/vln-sig/table5.yaml", "smoke", [0, 1])
    jobs = [job for _, job in jobs_of(arms, tmp_path)]
    assert (len(jobs), len({job.after.folder.path for job in jobs})) == (10, 6)
    sharded = [job.folder.path for index in range(3) for _, job in jobs_of(arms, tmp_path, (index, 3))]
    assert sorted(sharded) == sorted(job.folder.path for job in jobs)


def test_an_ablation_skips_resumes_and_never_reuses_a_stale_run(cli, tmp_path):
    table = [ROOT / "experiments/vln-sig/table5.yaml", "--scale", "smoke", "--rows", "4,5", "--seeds", "0,1"]
    table += ["--runs", tmp_path, *QUICK]

    def statuses(*more):
        return [line.split()[0] for line in cli("ablate", *table, *more, "--dry-run").out.splitlines()]

    assert statuses() == ["new"] * 4 and not any(tmp_path.iterdir())
    assert not cli("ablate", *table, "--shard", "0/2").out
    assert "unfinished" in cli("report", *table).out
    printed = cli("ablate", *table).out
    assert re.search(r"APIG, dynamic, auxiliary loss +\| 2 .* ± .*\[", printed) and "(" not in printed.split("\n\n")[1]
    assert printed == cli("report", *table).out == (tmp_path / "tables/vln-sig-table5-smoke.md").read_text()
    assert len(list(tmp_path.glob("*/metrics.json"))) == 6 and statuses("finetune.clip=1") == ["new"] * 4

    folders = [Path(line.split()[1].rstrip(",")) for line in cli("ablate", *table, "--dry-run").out.splitlines()]
    assert [row["seeds"] for row in json.loads(cli("report", *folders, "--json").out) if row["score"] == "sr"] == [2, 2]
    (folders[0] / "metrics.json").unlink()
    assert statuses() == ["started", "finished", "finished", "finished"]
    assert cli("ablate", *table).err.count("resumed at step") == 1


def test_published_figures_stand_beside_ours_at_paper_scale_alone(cli, tmp_path):
    table = {"scales": {"smoke": "smoke", "paper": "smoke"}, "rows": [{"label": "ours", "published": {"sr": 68.125}}]}
    write_text(tmp_path / "table.yaml", yaml.safe_dump(table))
    command = ["ablate", tmp_path / "table.yaml", "--seeds", "0", "--runs", tmp_path, *QUICK, "--scale"]
    assert "(68.125)" in cli(*command, "paper").out and "68.125" not in cli(*command, "smoke").out
    assert "Unknown scale" in cli.fails(*command, "lite")


@pytest.mark.parametrize("file", SWEEPS, ids=lambda file: file.stem)
def test_wandbs_own_arguments_set_each_parameter(file, monkeypatch):
    monkeypatch.chdir(ROOT)
    sweep, seen = load_sweep(file), set()
    assert (
        sweep["command"] == ["${env}", "vlnlab", "trial", "${args_no_hyphens}"] and sweep["metric"]["name"] == "score"
    )
    for trial in (trials := trials_of(file, sweep, None)):
        words = create_sweep_command_args({"args": {key: {"value": value} for key, value in trial.items()}})
        recipe = trial_recipe(words["args_no_hyphens"])
        del trial["recipe"]
        assert flatten(trial).items() <= flatten(asdict(recipe)).items()
        seen.add(fingerprint(recipe))
    assert len(seen) == len(trials) > 8


def test_a_local_sweep_ends_with_a_ranking_and_opens_no_socket(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    command = ["sweep", ROOT / "experiments/sweeps/dynamic.yaml", "recipe=smoke", f"out={tmp_path}", *QUICK, "--json"]
    rows = [row for row in json.loads(cli(*command, "--count", 2).out) if row["score"] == "sr"]
    assert len(rows) == 2 and rows[0]["mean"] >= rows[1]["mean"] and "semantics.momentum=" in rows[0]["label"]


def test_wandb_is_used_when_asked_and_its_trial_trains_both_stages(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(wandb, "sweep", create := Mock(return_value="id"))
    monkeypatch.setattr(wandb, "agent", agent := Mock())
    cli("sweep", SWEEPS[0], "--wandb", "--count", 3, "recipe=smoke")
    assert create.call_args.args[0]["parameters"]["recipe"] == {"value": "smoke"}
    agent.assert_called_once_with("id", count=3)

    monkeypatch.setenv("WANDB_SWEEP_ID", "id")
    monkeypatch.setattr(wandb, "init", start := Mock())
    cli("trial", "recipe=smoke", f"out={tmp_path}", *QUICK)
    summary, logged = start.return_value.summary.update.call_args.args[0], str(start.return_value.log.call_args_list)
    assert start.call_args.kwargs["mode"] == "online" and summary["score"] == summary["val_seen/sr"]
    assert all(name in logged for name in ("pretrain/train/mtm/loss", "mpm/retained_mass", "finetune/train/loss"))


@pytest.mark.slow
def test_a_tables_runs_may_each_take_several_devices(cli, tmp_path):
    table = [ROOT / "experiments/vln-sig/table2.yaml", "--scale", "smoke", "--rows", "5", "--seeds", "0"]
    assert (
        "MTM, MPM, APIG"
        in cli("ablate", *table, "--runs", tmp_path, "trainer.devices=2", "trainer.accelerator=cpu").out
    )


@pytest.mark.slow
@pytest.mark.parametrize("target", ["tasks", "codebook", "semantics", "aux", "autovln"])
def test_each_make_target_ends_with_a_table(target, tmp_path_factory):
    options = [
        "SCALE=smoke",
        "SEEDS=0",
        f"RUNS={tmp_path_factory.getbasetemp() / 'made'}",
        f"VENV={sys.prefix}",
        "READY=",
    ]
    done = subprocess.run(
        ["make", "-s", f"ablate-{target}", *options], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True
    )
    table = done.stdout.split("\n\n")[-2]
    assert table.startswith("| Row ") and "unfinished" not in done.stdout
