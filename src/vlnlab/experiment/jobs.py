"""Run folders named after their settings, so that equal runs are made once and a changed one is never reused."""

from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vlnlab.core.files import digest
from vlnlab.experiment.folder import RunFolder, decisive
from vlnlab.experiment.locate import Locator
from vlnlab.settings.load import flatten
from vlnlab.settings.recipe import FinetuneSettings, Recipe


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    after: "Job | None" = None  # the pretraining that it starts from

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.recipe.out or "")

    @property
    def status(self) -> str:
        return "finished" if self.folder.finished() else "started" if self.folder.last.exists() else "new"


def fingerprint(recipe: Recipe) -> str:
    # Unset keys are left out, so that a release which adds one keeps the names of earlier runs.
    settings = {key: value for key, value in flatten(asdict(recipe)).items() if decisive(key) and value is not None}
    root = None if recipe.data.houses.train and not recipe.data.root else Locator(recipe.data).root.resolve()
    init = Path(recipe.init).expanduser() if recipe.init else None
    saved = init.stat().st_mtime_ns if init and init.exists() else None
    return digest(sorted(settings.items()), sorted(recipe.data.evaluate), str(root), saved)


def whole_job(recipe: Recipe, out: Path) -> Job:
    return Job(replace(recipe, out=str(out / fingerprint(recipe))))


def staged_job(recipe: Recipe, out: Path) -> Job:
    """Pretraining is a job of its own, which recipes share if they differ only in fine-tuning."""
    if not recipe.pretrain.steps:
        return whole_job(recipe, out)
    first = deepcopy(recipe)
    first.until, first.finetune = "pretrain", FinetuneSettings(steps=1)
    # Fine-tuning's sources stay named, because a vocabulary of the data's own words must cover them.
    for source in first.data.train.values():
        source.weight = float(source.pretrain or source.weight > 0)
        if not source.pretrain:
            source.scans = source.episodes = None
    pretraining = whole_job(first, out)
    if recipe.until == "pretrain" or not recipe.finetune.steps:
        return pretraining
    second = deepcopy(whole_job(recipe, out).recipe)
    second.init, second.pretrain.steps = str(pretraining.folder.pretrained), 0
    return Job(second, pretraining)
