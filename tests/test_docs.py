"""The examples in the docs run as written."""

import re
from pathlib import Path

import pytest

from vlnlab.settings.load import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "features/README.md",
    ROOT / "experiments/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("code", blocks("python"), ids=range(len(blocks("python"))))
def test_python_examples_write_their_outputs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert any(tmp_path.iterdir())


def test_example_recipes_load(tmp_path):
    for index, text in enumerate(blocks("yaml")):
        (tmp_path / f"{index}.yaml").write_text(text)
    for file in [*tmp_path.iterdir(), *ROOT.glob("experiments/*.yaml")]:
        assert Path(load_recipe(str(file)).out).name == file.stem


def test_links_lead_somewhere():
    for page in [*PAGES, *ROOT.glob("docs/*/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"
