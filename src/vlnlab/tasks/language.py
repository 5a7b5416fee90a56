"""Tasks on the instruction: MLM and ITM."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vlnlab.core.rows import count
from vlnlab.models.backbone import Backbone, Readout, Want
from vlnlab.models.layers import Head, linear
from vlnlab.settings.model import ModelSettings
from vlnlab.tasks.masking import draw_mask
from vlnlab.tasks.task import Batch, Materials, Task
from vlnlab.world.atlas import Atlas
from vlnlab.world.types import Episodes

_NEGATIVES = 2  # of each kind


class WordHead(nn.Module):
    """Its output layer is the word table itself."""

    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        assert model.text.vocabulary is not None
        width = model.text.width or model.width
        self.hidden, self.norm = linear(model.width, width), nn.LayerNorm(width, model.eps)
        self.bias = nn.Parameter(torch.zeros(model.text.vocabulary))

    def forward(self, states: Tensor, words: Tensor) -> Tensor:
        return functional.linear(self.norm(functional.gelu(self.hidden(states))), words, self.bias)


class MaskedLanguage(Task):
    name = "mlm"

    def head(self) -> nn.Module:
        return WordHead(self.model)

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        batch, _ = self.walk(materials, episodes, episodes.path, finished=True)
        tokens, words = episodes.tokens, materials.codec.word_ids
        picked = draw_mask(tokens >= 0, self.settings.mask[self.name], generator)
        fate = torch.rand(tokens.shape, generator=generator)
        random_words = words[torch.randint(len(words), tokens.shape, generator=generator)]
        corrupted = torch.where(fate < 0.8, materials.codec.mask_id, torch.where(fate < 0.9, random_words, tokens))
        return batch.but(
            tokens=torch.where(picked, corrupted, tokens), want=Want(words=picked), labels={"words": tokens[picked]}
        )

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        logits = head(out.words, backbone.text.base.words.weight)
        return {"loss": functional.cross_entropy(logits.float(), batch.labels["words"])}


class TrajectoryMatching(Task):
    """Picks an instruction's own walk from among two others of the batch and two shuffles of it."""

    name = "itm"
    batch_share = 0.5

    def head(self) -> nn.Module:
        return Head(self.model.width, 1)

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        batch, _ = self.walk(materials, episodes, episodes.path, finished=True)
        own = torch.arange(len(episodes))[:, None]
        differs = (batch.at.trail[:, None] != batch.at.trail).any(2)
        # With no other path in the batch, every negative is a shuffle.
        alone = ~differs.any(1, keepdim=True)
        others = torch.multinomial((differs | alone).float(), _NEGATIVES, replacement=True, generator=generator)
        walks = torch.cat([own, torch.where(alone, own, others), own.expand(-1, _NEGATIVES)], 1)  # [B, 5]
        shuffled = (walks == own) & (torch.arange(walks.shape[1]) > 0)

        at = batch.at[walks.flatten()]
        numbers = torch.where(shuffled.flatten()[:, None], _shuffles(at.trail >= 0, generator), at.step_numbers)
        at = at.but(text_row=own.expand_as(walks).flatten(), step_numbers=numbers)
        is_rival = ~shuffled | (count(batch.at.trail) > 1)[:, None]  # one step has no other order
        return batch.but(
            at=at, current=batch.current[walks.flatten()], want=Want(state=True), labels={"counts": is_rival}
        )

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        counts = batch.labels["counts"]
        logits = head(out.state).float().view_as(counts).masked_fill(~counts, -torch.inf)
        return {"loss": -logits.log_softmax(1)[:, 0].mean()}


def _shuffles(real: Tensor, generator: torch.Generator) -> Tensor:
    """An order of each row's real steps [Q, T] that is not their own."""
    steps = torch.arange(real.shape[1])
    order = torch.rand(real.shape, generator=generator).masked_fill(~real, 2).argsort(dim=1, stable=True)
    rotated = torch.where(real, (steps + 1) % real.sum(1, keepdim=True), steps)
    return torch.where((order == steps).all(1, keepdim=True), rotated, order)
