import logging
import os
import shutil
from pathlib import Path

import pytest
import tiny
import torch
from formats import write_all_formats
from networks import save_networks

from vlnlab.cli.main import main
from vlnlab.houses.dataset import write_houses
from vlnlab.houses.mesh import write_meshes
from vlnlab.settings.recipe import HouseSettings

SHARED = "VLNLAB_SHARED"


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Keeps generated houses and derived stores out of the user's own cache."""
    os.environ["VLNLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    torch.set_num_threads(1)  # the tests' models are too small to gain from more
    return Path(os.environ["VLNLAB_CACHE"])


@pytest.fixture(scope="session")
def shared():
    """The folder with real data (data/) and reference outputs (golden/)."""
    if not os.environ.get(SHARED):
        if os.environ.get("VLNLAB_REQUIRE_SHARED"):
            pytest.fail(f"{SHARED} is not set, and these tests may not be skipped here")
        pytest.skip(f"set {SHARED} to run the tests on real data")
    return Path(os.environ[SHARED]).resolve()


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"


@pytest.fixture(scope="session")
def golden(shared):
    return shared / "golden"


@pytest.fixture
def cli(capsys):
    """Runs a command that must succeed, and returns its output. `cli.fails` returns a failure's message."""

    def run(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr()

    def fails(*arguments):
        with pytest.raises(SystemExit) as stopped:
            run(*arguments)
        assert stopped.value.code
        return capsys.readouterr().err

    run.fails = fails
    return run


@pytest.fixture(scope="session")
def houses(tmp_path_factory):
    """A data root of generated houses, with every benchmark's files."""
    root = tmp_path_factory.mktemp("houses") / "root"
    write_houses(root, HouseSettings(train=3, unseen=1, routes=10))
    write_all_formats(root)
    return root


@pytest.fixture
def own_houses(houses, tmp_path):
    """A copy that a test may damage."""
    return Path(shutil.copytree(houses, tmp_path / "données copy"))


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory, cache):
    out = tmp_path_factory.mktemp("smoke")
    main(["run", "smoke", f"out={out}"])
    return out


@pytest.fixture(autouse=True)
def fresh_log_handlers():
    """A command binds its log to the standard error of the test that ran it."""
    yield
    logging.getLogger("vlnlab").handlers.clear()


@pytest.fixture(scope="session")
def networks(tmp_path_factory):
    """Tiny models with random weights, in the files that the real ones come in."""
    return save_networks(tmp_path_factory.mktemp("networks"))


@pytest.fixture(scope="session")
def meshes(tmp_path_factory):
    """Three generated houses; the last has two floors."""
    write_meshes(out := tmp_path_factory.mktemp("meshes"), 3)
    return out


@pytest.fixture(scope="session")
def generated(tmp_path_factory, meshes):
    out = tmp_path_factory.mktemp("generated")
    main(["autovln", "generate", str(meshes), "--out", str(out), *tiny.WITH_TRUE_LABELS, "triplets.unseen=1"])
    return out
