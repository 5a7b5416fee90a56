"""A run folder, and the guard that keeps two different runs from sharing one."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from vlnlab import __version__
from vlnlab.core.errors import InputError
from vlnlab.core.files import digest, exclusive, read_mapping, write_json, write_text
from vlnlab.experiment.inputs import Inputs
from vlnlab.settings.load import differences, load_recipe, to_yaml
from vlnlab.store.lmdb import Store

FORMAT_VERSION = 1
# These may change between a run's start and its resumption.
_FREE = (
    *("out", "until", "wandb.", "data.root", "data.cache", "data.evaluate"),
    *("trainer.accelerator", "trainer.threads", "trainer.workers", "trainer.eval_batch_size", "trainer.log_every"),
    "trainer.recompute",
)


def decisive(key: str) -> bool:
    """Whether a setting can change a run's weights."""
    return not key.startswith(_FREE)


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.config, self.record = self.path / "config.yaml", self.path / "run.json"
        self.metrics, self.log = self.path / "metrics.json", self.path / "log.jsonl"
        self.last, self.best, self.pretrained = (
            self.path / "checkpoints" / f"{name}.ckpt" for name in ("last", "best", "pretrained")
        )

    def predictions(self, split: str) -> Path:
        return self.path / "predictions" / f"{split}.json"

    def decisions(self, split: str) -> Path:
        return self.path / "decisions" / f"{split}.json"

    def described(self) -> dict[str, Any]:
        """The contents of run.json."""
        if not self.record.is_file():
            raise InputError(f"{self.path}: not a run folder, as it has no run.json. Check the path.")
        record = read_mapping(self.record)
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.record}: run format {record['format_version']} needs a newer vlnlab.")
        return record

    def finished(self) -> bool:
        """Whether it has its scores, and the data that it read has not changed since."""
        if not self.metrics.exists():
            return False
        inputs = [(Path(held["file"]), held["digest"]) for held in self.described()["data"].values()]
        return all(then == _fingerprint(path) for path, then in inputs if path.exists())

    def best_of(self, stage: str) -> Path:
        return self.pretrained if stage == "pretrain" else self.best

    @contextmanager
    def claimed(self, inputs: Inputs) -> Iterator[None]:
        """Holds the folder for this process, once it is known to be new or to hold this same run."""
        with exclusive(self.path):
            record = _describe(inputs)
            if self.last.exists() or self.best.exists():
                self._check_same(inputs, record)
            elif self.config.exists() and not self.record.exists():
                raise InputError(f"{self.config}: exists, and is not a run's. Set out= to a new folder.")
            else:
                write_json(self.record, record, indent=2)
            write_text(self.config, to_yaml(inputs.recipe))
            yield

    def _check_same(self, inputs: Inputs, record: dict[str, Any]) -> None:
        earlier = self.described()
        changed = differences(asdict(load_recipe(str(self.config))), asdict(inputs.recipe))
        changes = [clause for key, clause in changed.items() if decisive(key)]
        changes += [
            f"the contents of {name} changed"
            for name, held in record["data"].items()
            if earlier["data"].get(name, held)["digest"] != held["digest"]
        ]
        if changes:
            raise InputError(
                f"{self.path}: holds a run with other settings: {'; '.join(changes)}. "
                "Restore them to resume it, or set out= to a new folder."
            )


def _fingerprint(path: Path) -> str:
    return digest(asdict(Store(path).description) if path.is_dir() else path)


def _describe(inputs: Inputs) -> dict[str, Any]:
    files = {
        f"train.{name}": (read.benchmark, read.file, len(read), read.fingerprint)
        for name, read in inputs.training.items()
    }
    for name, split in inputs.evaluation.items():
        files[name] = (split.benchmark, split.file, len(split.records), _fingerprint(split.file))
    data: dict[str, dict[str, Any]] = {
        name: {
            "file": str(file.resolve()),
            "dataset": benchmark.name,
            "version": benchmark.version(episodes),
            "episodes": episodes,
            "digest": fingerprint,
        }
        for name, (benchmark, file, episodes, fingerprint) in files.items()
    }
    for kind, store in inputs.stores.items():
        for number, part in enumerate(getattr(store, "parts", [store])):
            described = {"file": str(part.path), "encoder": part.description.encoder, "digest": _fingerprint(part.path)}
            data[f"{kind}.{number}" if number else kind] = described
    libraries = {name: version(name) for name in ("torch", "pytorch-lightning", "transformers", "numpy")}
    versions = {"vlnlab": __version__, "python": platform.python_version(), **libraries}
    return {
        "format_version": FORMAT_VERSION,
        "versions": versions,
        "root": str(inputs.where.root.resolve()),
        "data": data,
    }
