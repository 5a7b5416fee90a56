"""The speakers: a template, and a trained model with its file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from tqdm import tqdm

from vlnlab.core.devices import choose_device
from vlnlab.core.errors import InputError
from vlnlab.core.files import digest
from vlnlab.core.rows import padded
from vlnlab.experiment.checkpoint import check_encoder, load_tensors, save_tensors
from vlnlab.extract.captions import embed_sentences
from vlnlab.settings.autovln import TEMPLATE, SpeakerSettings
from vlnlab.settings.load import build
from vlnlab.speaker.model import END, Decoder, Gpt2Decoder, LstmDecoder, PromptEncoder
from vlnlab.speaker.scenes import Scenes, Target

FILE = "speaker.ckpt"
FORMAT_VERSION = 1
_VERSION_KEY = "vlnlab_speaker_format"
_RANDOM_NAME_WIDTH = 64
_AT_ONCE = 128


class Speaker(Protocol):
    author: str  # what an instruction is marked with
    identity: str  # changes whenever its words could

    def say(self, scenes: Scenes, targets: Sequence[Target]) -> list[str]: ...


class TemplateSpeaker:
    """Names the target and the two other kinds of object that lie nearest its direction."""

    author = identity = TEMPLATE
    _VERBS = ("Find", "Go to", "Clean", "Check")

    def say(self, scenes: Scenes, targets: Sequence[Target]) -> list[str]:
        return [self._sentence(scenes, target) for target in targets]

    def _sentence(self, scenes: Scenes, target: Target) -> str:
        key, ids = target[0], scenes.around(target)
        directions = scenes.field("directions", key, ids)
        nearest = (directions - directions[0]).cos().sum(1).argsort(descending=True, stable=True).tolist()
        name, *others = dict.fromkeys(scenes.names[key][ids[row]] for row in [0, *nearest])
        place = f" near the {' and the '.join(others[:2])}" if others else ""
        return f"{self._VERBS[int(digest(target), 16) % len(self._VERBS)]} the {name}{place}."


@dataclass
class Blueprint:
    """All that a trained speaker is, but for its weights."""

    settings: SpeakerSettings
    widths: dict[str, int]  # of the views, the objects and the names
    encoders: dict[str, str]
    tokenizer: str  # as JSON
    vocabulary: list[int]  # the tokenizer's ids that occur in training; the model has rows for these alone
    network: dict[str, Any] | None  # GPT-2's configuration


def embed_names(scenes: Scenes, encoder: str | None) -> dict[str, np.ndarray]:
    names = sorted({name for named in scenes.names.values() for name in named.values()})
    if encoder is None:
        return {name: np.random.default_rng(int(digest(name), 16)).normal(size=_RANDOM_NAME_WIDTH) for name in names}
    return dict(zip(names, embed_sentences(names, encoder)))


class TrainedSpeaker(nn.Module):
    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        self.plan, self.settings, self.tokenizer = plan, plan.settings, Tokenizer.from_str(plan.tokenizer)
        self.author, self.identity, self.path = f"model:{plan.settings.decoder}", "", Path()
        self.decoder: Decoder
        if plan.network is None:
            self.decoder = LstmDecoder(len(plan.vocabulary), self.settings.width, self.settings.dropout)
        else:
            from transformers import GPT2Config, GPT2Model

            self.decoder = Gpt2Decoder(GPT2Model(GPT2Config(**plan.network)))
        self.encoder = PromptEncoder(self.settings, plan.widths, self.decoder.words.embedding_dim)

    def tokens(self, texts: Sequence[str]) -> Tensor:
        """[B, L] of training instructions, each closed by END."""
        row = {token: index for index, token in enumerate(self.plan.vocabulary)}
        encoded = self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return padded([[row[i] for i in e.ids[: self.settings.max_tokens - 1]] + [END] for e in encoded])

    @torch.inference_mode()
    def say(self, scenes: Scenes, targets: Sequence[Target]) -> list[str]:
        for kind in ("views", "objects"):
            check_encoder(getattr(scenes, kind), self.plan.encoders[kind], self.plan.widths[kind], self.path)
        names, device, texts = embed_names(scenes, self.settings.names), self.decoder.words.weight.device, []
        self.eval()
        for first in tqdm(range(0, len(targets), _AT_ONCE), desc="writing instructions", unit="batch", delay=1):
            scene = scenes.gather(targets[first : first + _AT_ONCE], names, self.settings.max_objects)
            written = self.decoder.write(self.encoder(scene.to(device)), self.settings.max_tokens).tolist()
            texts += self.tokenizer.decode_batch([[self.plan.vocabulary[i] for i in row if i >= 0] for row in written])
        return [text.strip() for text in texts]

    def save(self, path: Path, **progress: Any) -> None:
        contents = {_VERSION_KEY: FORMAT_VERSION, "plan": asdict(self.plan), "state_dict": self.state_dict()}
        save_tensors(path, contents | progress)

    @classmethod
    def load(cls, path: Path) -> tuple["TrainedSpeaker", dict[str, Any]]:
        """Also returns the file's contents."""
        contents = load_tensors(path)
        if not 0 < contents.get(_VERSION_KEY, 0) <= FORMAT_VERSION:
            raise InputError(f"{path}: not a speaker of this vlnlab or an earlier one. See `vlnlab speaker train`.")
        plan = contents["plan"] | {"settings": build(SpeakerSettings, [(str(path), contents["plan"]["settings"])])}
        speaker = cls(Blueprint(**plan))
        speaker.load_state_dict(contents["state_dict"])
        speaker.path, speaker.identity = path, digest(path)
        return speaker, contents


def load_speaker(name: str, device: str | None = None) -> Speaker:
    """`name` is `template`, or what `vlnlab speaker train` wrote."""
    if name == TEMPLATE:
        return TemplateSpeaker()
    path = Path(name).expanduser()
    return TrainedSpeaker.load(path / FILE if path.is_dir() else path)[0].to(choose_device(device))
