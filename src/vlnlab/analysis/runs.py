"""Reading runs and prediction files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vlnlab.core.errors import InputError
from vlnlab.core.files import read_mapping, read_records, reading
from vlnlab.data.split import Split
from vlnlab.data.submission import Answers, episode_scores, read_predictions
from vlnlab.experiment.folder import RunFolder
from vlnlab.experiment.locate import Locator
from vlnlab.experiment.splits import evaluation_split
from vlnlab.metrics.navigation import reported
from vlnlab.settings.load import load_recipe


@dataclass(frozen=True)
class Outcome:
    """What one agent did on one split."""

    name: str
    split: Split
    answers: Answers
    file: Path

    @classmethod
    def of_file(cls, file: Path, split: Split, partial: bool = False) -> "Outcome":
        return cls(file.stem, split, dict(sorted(read_predictions(file, split, partial).items())), file)

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """One value for each answer, in the units of `vlnlab score`."""
        scores = episode_scores(self.split, self.answers, self.file)
        return {name: reported(name, values.double()).numpy() for name, values in scores.items()}


class Run(RunFolder):
    def __init__(self, path: Path | str, overrides: Sequence[str] = ()) -> None:
        """`overrides` say where the data is now, if it has moved since the run."""
        super().__init__(path)
        root = self.described().get("root")
        self.recipe = load_recipe(str(self.config), [*[f"data.root={root}"] * bool(root), *overrides])
        self.where = Locator(self.recipe.data)

    def rows(self, stage: str | None = None, split: str | None = None) -> list[dict[str, Any]]:
        """Of the log. The training figures are under the split `train`."""
        return [r for r in read_records(self.log) if stage in (None, r["stage"]) and split in (None, r["split"])]

    def split(self, name: str | None = None) -> Split:
        """By default val_unseen or, if the run has none, the split that picked its checkpoints."""
        self.where.prepare()
        return evaluation_split(self.where, self._named(name))

    def outcome(self, name: str | None = None, split: Split | None = None) -> Outcome:
        """`split` saves reading the annotations again."""
        name = self._named(name)
        if not (file := self.predictions(name)).exists():
            raise InputError(f"{self.path}: has no predictions for {name}. Finish the run, with it in data.evaluate.")
        read = Outcome.of_file(file, split or self.split(name))
        decisions = read_mapping(self.decisions(name)) if self.decisions(name).exists() else {}
        with reading(self.decisions(name), "a decision"):
            for answer in read.answers.values():
                answer.decisions = [(here, dict(options)) for here, options in decisions.get(answer.id, [])]
        return Outcome(self.path.resolve().name, read.split, read.answers, file)

    def comparable(self) -> list["Run"]:
        """This run, and then the finished runs beside it that were scored on the same annotations."""

        def scored_on(run: Run) -> Any:
            return run.described()["data"].get(self._named(None), {}).get("digest"), run.recipe.until

        others = (Run(file.parent) for file in sorted(self.path.resolve().parent.glob("*/run.json")))
        finished = (run for run in others if run.metrics.exists() and not run.path.samefile(self.path))
        return [self, *(run for run in finished if scored_on(run) == scored_on(self))]

    def _named(self, name: str | None) -> str:
        return name or ("val_unseen" if self.predictions("val_unseen").exists() else self.recipe.data.select)
