"""Trains a speaker on REVERIE."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from vlnlab.core.devices import choose_device
from vlnlab.core.errors import InputError
from vlnlab.core.files import exclusive, write_json
from vlnlab.core.hub import pretrained
from vlnlab.core.memory import reuse_freed_memory
from vlnlab.core.rows import count
from vlnlab.settings.autovln import SpeakerSettings
from vlnlab.settings.load import keep_settings
from vlnlab.settings.recipe import Recipe, TrainerSettings
from vlnlab.speaker.judge import judge
from vlnlab.speaker.scenes import Corpus, Described, Scene, Scenes
from vlnlab.speaker.speakers import FILE, Blueprint, TrainedSpeaker, embed_names
from vlnlab.training.schedule import generator_for, rate_share, seed_for, shuffled_rows
from vlnlab.training.trainer import make_trainer

log = logging.getLogger(__name__)

_SORTED_TOGETHER = 16  # batches; instructions of like length go together, to pad less
_PROMPT = 4


class Batches(Dataset[tuple[Scene, Tensor]]):
    """The batch of any step. Each time that an instruction is drawn, so is the viewpoint that it is said from."""

    def __init__(self, speaker: TrainedSpeaker, scenes: Scenes, described: list[Described], names: Any) -> None:
        self.settings, self.scenes, self.names = speaker.settings, scenes, names
        self.targets = [item.targets for item in described for _ in item.instructions]
        self.tokens = speaker.tokens([text for item in described for text in item.instructions])

    def __getitem__(self, step: int) -> tuple[Scene, Tensor]:
        size, seed, (group, turn) = self.settings.batch_size, self.settings.seed, divmod(step, _SORTED_TOGETHER)
        pool = shuffled_rows(len(self.tokens), group * size * _SORTED_TOGETHER, size * _SORTED_TOGETHER, seed)
        order = torch.randperm(_SORTED_TOGETHER, generator=generator_for(seed, group))
        rows = pool[count(self.tokens[pool]).argsort(stable=True)].view(-1, size)[order[turn]]
        draws = torch.rand(size, generator=generator_for(seed, step, "viewpoint")).tolist()
        targets = [self.targets[row][int(draw * len(self.targets[row]))] for row, draw in zip(rows.tolist(), draws)]
        tokens = self.tokens[rows]
        return self.scenes.gather(targets, self.names, self.settings.max_objects), tokens[:, : count(tokens).max()]


class SpeakerModule(pl.LightningModule):
    def __init__(self, speaker: TrainedSpeaker, progress: dict[str, Any], last: Path) -> None:
        super().__init__()
        self.speaker, self.settings, self.progress, self.last = speaker.train(), speaker.settings, progress, last
        self.step, self.running_loss = progress.get("step", 0), torch.tensor(0.0)
        self.bar = tqdm(desc="speaker", initial=self.step, total=self.settings.steps, unit="step", mininterval=5)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        settings = self.settings
        fresh = settings.fresh_learning_rate or settings.learning_rate
        peaks = fresh, settings.learning_rate if _starts_trained(settings) else fresh
        parts = zip((self.speaker.encoder, self.speaker.decoder), peaks)
        groups = [{"params": part.parameters(), "peak": peak} for part, peak in parts]
        optimizer = torch.optim.AdamW(groups, eps=1e-6, weight_decay=0.0, fused=True)
        if "optimizer" in self.progress:
            optimizer.load_state_dict(self.progress.pop("optimizer"))
        return optimizer

    def training_step(self, batch: tuple[Scene, Tensor], batch_idx: int) -> Tensor:
        settings = self.settings
        torch.manual_seed(seed_for(settings.seed, self.step))
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak"] * rate_share(self.step, settings.warmup, settings.steps, decay=True)
        loss = self.speaker.decoder.loss(self.speaker.encoder(batch[0]), batch[1])
        if not loss.isfinite():
            raise InputError(f"The speaker's loss is not finite at step {self.step + 1}. Lower its learning rates.")
        self.running_loss = loss.detach().lerp(self.running_loss.to(loss), 0.95 * bool(batch_idx))
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        self.step += 1
        self.bar.set_postfix(loss=f"{float(self.running_loss):.2f}", refresh=False)
        self.bar.update()
        if self.step % self.settings.save_every == 0:
            self.speaker.save(self.last, step=self.step, optimizer=self.trainer.optimizers[0].state_dict())

    def on_train_end(self) -> None:
        self.bar.close()


def _starts_trained(settings: SpeakerSettings) -> bool:
    return settings.decoder == "gpt2" and settings.language_model is not None


def _tokenizer(name: str | None, texts: list[str]) -> tuple[Tokenizer, int]:
    """With the id that closes a text."""
    if name is not None:
        loaded = pretrained("AutoTokenizer", name, "language_model")
        return loaded.backend_tokenizer, loaded.eos_token_id
    words = ["", *sorted({word for text in texts for word in text.split()})]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, ""))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer, 0


def new_speaker(settings: SpeakerSettings, scenes: Scenes, texts: list[str], name_width: int) -> TrainedSpeaker:
    if settings.width % settings.heads:
        raise InputError(f"width ({settings.width}) must be a multiple of heads ({settings.heads}).")
    torch.manual_seed(settings.seed)
    tokenizer, end = _tokenizer(settings.language_model, texts)
    used = {i for encoded in tokenizer.encode_batch_fast(texts, add_special_tokens=False) for i in encoded.ids}
    vocabulary, start = [end, *sorted(used - {end})], None
    network = {"n_embd": settings.width, "n_head": settings.heads, "n_layer": settings.layers}
    network["n_positions"] = settings.max_tokens + _PROMPT
    if _starts_trained(settings):
        start = pretrained("GPT2Model", settings.language_model or "", "language_model")
        network = {name: getattr(start.config, name) for name in network}
    network |= dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], settings.dropout)  # type: ignore[arg-type]
    network |= {"vocab_size": len(vocabulary), "bos_token_id": 0, "eos_token_id": 0}
    stores = {"views": scenes.views, "objects": scenes.objects}
    speaker = TrainedSpeaker(
        Blueprint(
            settings,
            {kind: store.shape("features")[-1] for kind, store in stores.items()} | {"names": name_width},
            {kind: store.description.encoder for kind, store in stores.items()},
            tokenizer.to_str(),
            vocabulary,
            network if settings.decoder == "gpt2" else None,
        )
    )
    if start is not None:
        weights = start.state_dict()
        weights["wte.weight"] = weights["wte.weight"][vocabulary]
        speaker.decoder.get_submodule("network").load_state_dict(weights)
    return speaker


def train_speaker(recipe: Recipe, settings: SpeakerSettings, out: Path, device: str | None = None) -> dict[str, Any]:
    """Starts or resumes training in `out`. Returns the scores on val_unseen."""
    corpus, where, last = Corpus(recipe), choose_device(device), out / "last.ckpt"
    described, scenes = corpus.described("train"), corpus.scenes
    texts = [text for item in described for text in item.instructions]
    with exclusive(out):
        data = {"instructions": len(texts), "stores": [str(scenes.views.path), str(scenes.objects.path)]}
        keep_settings(out / "settings.json", asdict(settings) | data, last.exists() or (out / FILE).exists())
        if not (out / FILE).exists():
            reuse_freed_memory()
            names = embed_names(scenes, settings.names)
            if last.exists():
                speaker, progress = TrainedSpeaker.load(last)
                log.info("resumed at step %d", progress["step"])
            else:
                speaker, progress = new_speaker(settings, scenes, texts, len(next(iter(names.values())))), {}
            module = SpeakerModule(speaker, progress, last)
            loader: Any = DataLoader(
                Batches(speaker, scenes, described, names), None, sampler=range(module.step, settings.steps)
            )
            trainer = make_trainer(
                TrainerSettings(accelerator=where.type), devices=[where.index] if where.index else 1, max_epochs=1
            )
            trainer.fit(module, loader)
            speaker.save(out / FILE)
            last.unlink(missing_ok=True)
        scores = judge(TrainedSpeaker.load(out / FILE)[0].to(where), corpus, "val_unseen")
        write_json(out / "metrics.json", scores, indent=2)
    return scores
