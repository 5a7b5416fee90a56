"""Trajectory figures, the HTML page, future views and the notebooks."""

import json
import os
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
import torch
from formats import read
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright

from vlnlab.agent.evaluate import baseline
from vlnlab.analysis.figures import floors_of
from vlnlab.analysis.future import Imagined
from vlnlab.analysis.runs import Outcome
from vlnlab.analysis.trajectories import draw_episode
from vlnlab.core.files import write_json
from vlnlab.data.registry import benchmark
from vlnlab.data.split import load_split
from vlnlab.extract.kmeans import PatchCodebook

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))
HOSTILE = "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'> $\\frac$ <!--"


@pytest.fixture
def hostile(cli, own_houses, tmp_path):
    """The expert's predictions, on annotations whose first instruction is markup."""
    rows = read(file := own_houses / "R2R/R2R_val_unseen.json")
    rows[0]["instructions"][0] = HOSTILE
    write_json(file, rows)
    where = ["--dataset", "r2r", "--annotations", file, "--connectivity", own_houses / "connectivity"]
    cli("baseline", "expert", *where, "--out", tmp_path / "expert.json")
    return [tmp_path / "expert.json", *where]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("VLNLAB_REQUIRE_SHARED") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def view(cli, browser, tmp_path):
    errors = []

    def open_page(*agent):
        cli("view", *agent, "--out", tmp_path / "page.html")
        page = browser.new_page(offline=True)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    assert not errors


def test_the_page_filters_and_steps_through_decisions(view, smoke_run):
    page, scores = view(smoke_run), read(smoke_run / "metrics.json")["val_unseen"]
    decisions = read(smoke_run / "decisions/val_unseen.json")
    name = max(decisions, key=lambda name: len(decisions[name]))
    page.select_option("#outcome", "failure")
    assert page.locator("#episodes option").count() == round(30 * (1 - scores["sr"] / 100))
    page.select_option("#outcome", "all")
    page.fill("#search", name)
    for here, options in decisions[name]:
        assert page.inner_text("#step").endswith(here)
        shown = [float(text.split("%")[0]) for text in page.locator("#options li").all_inner_texts()]
        assert shown == pytest.approx([100 * share for share in options.values()])
        page.locator("#episodes").press("ArrowRight")
    assert page.is_disabled("#next") and page.locator("svg .reference").count() > 0


def test_markup_in_an_instruction_stays_text(view, hostile):
    page = view(*hostile)
    assert page.text_content("#instruction") == HOSTILE and page.evaluate("window.hacked") is None


def test_the_page_lists_all_of_val_unseen(view, cli, data, tmp_path):
    where = [
        "--dataset",
        "r2r",
        "--annotations",
        data / "R2R/R2R_val_unseen.json",
        "--connectivity",
        data / "connectivity",
    ]
    cli("baseline", "random", *where, "--out", tmp_path / "random.json")
    assert view(tmp_path / "random.json", *where).inner_text("#count") == "2349 of 2349 episodes"


@pytest.mark.parametrize(("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_plot_writes_each_format_whatever_the_text(cli, hostile, smoke_run, tmp_path, ending, start):
    cli("plot", smoke_run, *hostile, "--labels", "_$x", "expert", "--out", tmp_path / f"figure.{ending}")
    assert (tmp_path / f"figure.{ending}").read_bytes().startswith(start)


def test_plot_refusals(cli, smoke_run, tmp_path):
    assert "Unknown episode 'x'" in cli.fails("plot", smoke_run, "--episode", "x", "--out", tmp_path / "a.png")
    assert "png, svg, pdf" in cli.fails("plot", smoke_run, "--out", tmp_path / "a.doc")


def test_each_floor_that_is_entered_gets_a_panel(generated):
    split = load_split(
        benchmark("reverie"), generated / "annotations/train_val_unseen.jsonl", generated / "connectivity"
    )
    outcome, graph = Outcome("expert", split, baseline(split, "expert"), split.file), split.atlas.graph("house0-0002")
    floor, levels = floors_of(graph.positions)
    np.testing.assert_allclose(levels, [1.5, 4.4], atol=0.01)
    entered = {len({floor[graph.viewpoints.index(name)] for name in r.path}): r.id for r in split.records}
    assert {total: len(draw_episode([outcome], name).axes) for total, name in entered.items()} == {1: 1, 2: 2}


def test_imagine_draws_and_measures(cli, smoke_run, tmp_path):
    scores = json.loads(cli("imagine", smoke_run, "--out", tmp_path / "future.png", "--json").out)
    assert scores["views"] > 30 and (tmp_path / "future.png").exists()
    assert scores["distance"] == pytest.approx(2**0.5 * (1 - scores["accuracy"] / 100), abs=1e-4)


def test_the_distance_is_between_unit_embeddings_and_mixes_keep_their_share():
    embeddings = torch.tensor([[3.0, 0], [0, 2], [-1, 0]])
    codebook = PatchCodebook(embeddings, torch.tensor([0, 1, 0.5]).view(3, 1, 1, 1).expand(3, 3, 1, 1), torch.tensor(1))
    imagined = Imagined(torch.zeros(1, 100).long(), torch.ones(1, 100).long(), 2, codebook)
    expected = {"views": 1, "distance": 2**0.5, "baseline": (2**0.5 + 2) / 2, "commonest_token": 2, "accuracy": 0}
    assert imagined.distances() == pytest.approx(expected)
    shares = [float(axes.images[0].get_array().mean()) for axes in imagined.figure().axes]
    assert [*shares[:4], shares[5]] == pytest.approx([0, 0.1, 0.2, 0.3, 1])


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_each_notebook_draws_something(file, smoke_run, tmp_path, monkeypatch):
    monkeypatch.setenv("VLNLAB_RUN", str(shutil.copytree(smoke_run, tmp_path / "run")))
    notebook = NotebookClient(nbformat.read(file, 4), resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))
