"""Checkpoints: plain values and tensors only, so that loading one can run no code."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch

from vlnlab.core.errors import InputError
from vlnlab.core.files import reading, replacing
from vlnlab.experiment.agent import Agent
from vlnlab.models.foreign import Weights
from vlnlab.settings.load import build
from vlnlab.settings.recipe import Recipe
from vlnlab.store.lmdb import UNKNOWN_ENCODER, Store

FORMAT_VERSION = 1
_VERSION_KEY = "vlnlab_format"


@dataclass
class Checkpoint:
    recipe: Recipe  # resolved: every size is filled in
    stage: str
    step: int
    state_dict: Weights
    encoders: dict[str, str] = field(default_factory=dict)  # by kind of store
    tokenizer: str | None = None  # as JSON
    best: float | None = None  # the monitored score's best so far in this stage
    optimizer: dict[str, Any] | None = None
    path: Path = field(default=Path(), compare=False)  # where it was read, for messages

    def save(self, path: Path) -> None:
        contents = vars(self) | {"recipe": asdict(self.recipe), _VERSION_KEY: FORMAT_VERSION}
        del contents["path"]
        save_tensors(path, contents)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        contents = load_tensors(path)
        if _VERSION_KEY not in contents:
            raise InputError(f"{path}: not a vlnlab checkpoint. Convert it with `vlnlab checkpoint import`.")
        with reading(path, "the checkpoint"):
            if (version := contents.pop(_VERSION_KEY)) > FORMAT_VERSION:
                raise InputError(f"{path}: checkpoint format {version} needs a newer vlnlab.")
            contents["recipe"] = build(Recipe, [(str(path), contents["recipe"])])
            return cls(**contents, path=path)

    def agent(self) -> Agent:
        try:
            agent = Agent(self.recipe, self.stage)
            agent.load_state_dict(self.state_dict)
        except RuntimeError as error:
            cause = shorten(str(error), 300)
            raise InputError(
                f"{self.path}: its weights do not fit its own settings ({cause}). Copy it again."
            ) from None
        return agent.eval()

    def check_store(self, store: Store) -> None:
        """Refuses features other than those the weights were trained on."""
        kind, model = store.description.kind, self.recipe.model
        width = {"views": model.view_width, "objects": model.object_width}.get(kind)
        check_encoder(store, self.encoders.get(kind, UNKNOWN_ENCODER), width, self.path)


def check_encoder(store: Store, trained: str, expected: int | None, weights: Path) -> None:
    kind, given = store.description.kind, store.description.encoder
    if UNKNOWN_ENCODER not in (trained, given) and trained != given:
        raise InputError(
            f"{store.path}: its {kind} come from '{given}', but {weights} was trained on '{trained}'. "
            "Give a store from that encoder."
        )
    if expected is not None and (width := store.shape("features")[-1]) != expected:
        raise InputError(
            f"{store.path}: its features are {width} wide, but {weights} reads {expected}. Give the "
            f"matching store, or import the file again with --width {expected} if it also holds logits."
        )


def save_tensors(path: Path, contents: dict[str, Any]) -> None:
    try:
        with replacing(path) as scratch:
            torch.save(contents, scratch)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"{path}: could not be saved ({error}). Any earlier checkpoint is intact. "
            "Check the free disk space and the folder's permissions."
        ) from None


def load_tensors(path: Path, mapped: bool = False) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except Exception as error:  # a damaged file fails in any of the unpickler's ways
        raise InputError(
            f"{path}: not readable as a file of tensors ({type(error).__name__}). It is cut short, or holds "
            "other objects, which are never loaded. Download or save it again."
        ) from None
    if not isinstance(contents, dict):
        raise InputError(f"{path}: holds a {type(contents).__name__}, not a checkpoint. Check the path.")
    return contents
