"""The view that an agent expects to walk towards, patch by patch (VLN-SIG, section 5.6 and appendix I)."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.functional import normalize

from vlnlab.agent.evaluate import evaluation_batches
from vlnlab.agent.imitation import future_views
from vlnlab.agent.rollout import teacher_force
from vlnlab.analysis.runs import Run
from vlnlab.core.devices import choose_device
from vlnlab.core.errors import InputError
from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.experiment.predict import set_up
from vlnlab.experiment.stores import open_store
from vlnlab.extract import kmeans
from vlnlab.extract.dvae import DvaeDecoder
from vlnlab.models.backbone import Want
from vlnlab.semantics.head import SemanticHead
from vlnlab.store.lmdb import Store
from vlnlab.store.patches import TokenTable

log = logging.getLogger(__name__)

SHARES = (0.7, 0.8, 0.9)  # of true tokens


class Decoder(Protocol):
    @property
    def embeddings(self) -> Tensor: ...

    def draw(self, tokens: Tensor) -> Tensor: ...


def load_decoder(store: Store, file: Path | None) -> Decoder:
    vocabulary = store.shape("mean")[-1]
    decoder: Decoder
    if file is not None:
        decoder = DvaeDecoder(file)
    elif (store.path / kmeans.FILE).exists():
        decoder = kmeans.PatchCodebook.load(store.path / kmeans.FILE)
    else:
        log.info("%s: has no decoder, so each token is drawn as a colour, and all are equally far apart", store.path)
        colours = torch.rand(vocabulary, 3, 1, 1, generator=torch.Generator().manual_seed(0))
        decoder = kmeans.PatchCodebook(torch.eye(vocabulary), colours, torch.tensor(1.0))
    if len(decoder.embeddings) != vocabulary:
        raise InputError(f"{file}: decodes {len(decoder.embeddings)} tokens, but {store.path} has {vocabulary}.")
    return decoder


@dataclass(frozen=True)
class Imagined:
    true: Tensor  # [n, J] each patch's likeliest token
    predicted: Tensor  # [n, J]
    commonest: int  # the token that a guesser would always name
    decoder: Decoder

    def distances(self) -> dict[str, float]:
        """Between unit-length token embeddings. The paper's baseline is the mean over all other tokens."""
        unit = normalize(self.decoder.embeddings.float())
        tokens, row = self.true.unique(return_inverse=True)
        table = torch.cdist(unit[tokens], unit)
        return {
            "views": len(self.true),
            "distance": float(table[row, self.predicted].mean()),
            "baseline": float((table.sum(1) / (len(unit) - 1))[row].mean()),
            "commonest_token": float(table[row, self.commonest].mean()),
            "accuracy": 100 * float((self.true == self.predicted).float().mean()),
        }

    def figure(self, examples: int = 4) -> Figure:
        """Of views drawn at random. Every column replaces the same patches first."""
        generator = torch.Generator().manual_seed(0)
        rows = torch.randperm(len(self.true), generator=generator)[:examples]
        true, predicted, side = self.true[rows], self.predicted[rows], math.isqrt(self.true.shape[1])
        rank = torch.rand(true.shape, generator=generator).argsort(1) / true.shape[1]
        random = torch.randint(len(self.decoder.embeddings), true.shape, generator=generator)
        columns = {"true tokens": true}
        columns |= {f"{share:.0%} true,\nrest predicted": true.where(rank < share, predicted) for share in SHARES[::-1]}
        columns |= {
            f"{SHARES[0]:.0%} true,\nrest random": true.where(rank < SHARES[0], random),
            "all predicted": predicted,
        }
        figure = Figure((1.5 * len(columns), 1.5 * len(rows) + 0.4), layout="constrained")
        for panels, (title, tokens) in zip(figure.subplots(len(rows), len(columns), squeeze=False).T, columns.items()):
            panels[0].set_title(title, size=9)
            for axes, picture in zip(panels, self.decoder.draw(tokens.view(-1, side, side))):
                axes.imshow(picture.permute(1, 2, 0).clamp(0, 1), interpolation="nearest")
                axes.set_axis_off()
        return figure


@torch.no_grad()
def imagine(
    run: Run, split: str | None = None, episodes: int = 200, decoder: Path | None = None, device: str | None = None
) -> Imagined:
    """At every move of some reference paths. Pretraining's checkpoint is used, as fine-tuning sees only means."""
    checkpoint = Checkpoint.load(run.pretrained if run.pretrained.exists() else run.best)
    agent, whole = checkpoint.agent().to(where := choose_device(device)), run.split(split)
    if not isinstance(head := dict(agent.heads).get("apig"), SemanticHead) or head.mode == "mean":
        raise InputError(f"{checkpoint.path}: cannot predict patches. Train with apig, in any semantics.mode but mean.")
    whole.require_labels("imagining the next view")
    store, views = open_store(run.where, "tokens"), open_store(run.where, "views")
    checkpoint.check_store(store)
    drawn, tokens = load_decoder(store, decoder), TokenTable(store, whole.atlas.keys)
    objects = open_store(run.where, "objects").path if checkpoint.recipe.model.object_width else None
    rows = torch.randperm(len(whole.records), generator=torch.Generator().manual_seed(0))[:episodes]
    some = replace(whole, records=[whole.records[row] for row in rows.tolist()], episodes=whole.episodes[rows])
    backbone, simulator, some = set_up(checkpoint, some, views.path, objects, run.recipe.data.control, device)

    selected, each_patch, true, predicted = head.codebook.selected(), torch.eye(tokens.patches, device=where), [], []
    for batch in evaluation_batches(some.episodes, 16):
        trace = teacher_force(backbone, simulator, batch.to(where), Want(summary=True))
        states, nodes, faced = future_views(simulator.atlas, trace)
        true.append(tokens.likeliest(nodes, faced).cpu())
        predicted += [head.codebook.tokens[selected[head(s, each_patch)[:, selected].argmax(1)]].cpu() for s in states]
    if not predicted:
        raise InputError(f"{whole.file}: none of the chosen paths has a move.")
    commonest = int(head.codebook.tokens[head.codebook.scores.argmax()])
    return Imagined(torch.cat(true), torch.stack(predicted), commonest, drawn)
