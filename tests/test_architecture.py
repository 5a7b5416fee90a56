import ast
import subprocess
import sys
from pathlib import Path

import vlnlab

# A package imports only those before it.
ORDER = [
    *("core", "settings", "store", "world", "metrics", "data", "models", "semantics", "extract", "houses"),
    *("agent", "tasks", "experiment", "analysis", "training", "studies", "speaker", "autovln", "bench", "cli"),
]
SOURCE = Path(vlnlab.__file__).parent


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_packages_import_only_those_before_them():
    for file in SOURCE.glob("*/*.py"):
        allowed = ORDER[: ORDER.index(file.parent.name) + 1]
        for module in imports(file):
            assert not module.startswith("vlnlab.") or module.split(".")[1] in allowed, f"{file} imports {module}"
            assert not module.startswith(("pytorch_lightning", "torchmetrics")) or "training" in allowed, file


def test_tasks_trainers_and_rollouts_name_no_backbone_or_dataset():
    names = {"hamt", "duet", "r2r", "r4r", "rxr", "cvdn", "reverie", "soon"}
    for file in (f for package in ("agent", "tasks", "training", "world") for f in (SOURCE / package).glob("*.py")):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        used = {n.value for n in nodes if isinstance(n, ast.Constant)} | {
            n.attr for n in nodes if isinstance(n, ast.Attribute)
        }
        assert not used & names, file


def loaded_by(*arguments):
    script = "import sys; from vlnlab.cli.main import main\ntry: main(sys.argv[1:])\nfinally: print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


def test_help_imports_no_torch():
    assert "torch" not in loaded_by("--help")


def test_score_imports_no_lightning(houses, cli, tmp_path):
    where = [
        "--dataset",
        "r2r",
        "--annotations",
        houses / "R2R/R2R_val_seen.json",
        "--connectivity",
        houses / "connectivity",
    ]
    cli("baseline", "expert", *where, "--out", tmp_path / "pred.json")
    loaded = loaded_by("score", tmp_path / "pred.json", *where)
    assert "torch" in loaded
    assert not loaded & {"pytorch_lightning", "torchmetrics", "transformers"}
