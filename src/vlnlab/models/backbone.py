"""The backbone contract. A backbone keeps no episode state, and the rows of every call are independent."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from vlnlab.core.rows import Rows, true_rows
from vlnlab.models.layers import CrossLayer, Projection
from vlnlab.models.packing import Stream
from vlnlab.models.text import TextCode, TextEncoder
from vlnlab.settings.model import ModelSettings
from vlnlab.world.types import Panorama, Situation

# Encoded panoramas: packed tokens, and their layout [S, K + 36 + O].
Sight = Stream | None


@dataclass(frozen=True)
class Want(Rows):
    """The outputs to compute. It changes the cost of a call, never a value."""

    policy: bool = False
    grounding: bool = False
    summary: bool = False
    state: bool = False
    words: Tensor | None = None  # [Q, L] bool
    trail: Tensor | None = None  # [Q, T] bool
    views: Tensor | None = None  # [Q, 36] bool, among the views that have a token
    objects: Tensor | None = None  # [Q, O] bool


@dataclass(frozen=True)
class Policy(Rows):
    options: Tensor  # [Q, A] nodes, the current one first, which stops; or rows of objects
    scores: Tensor  # [Q, A]
    legal: Tensor  # [Q, A] bool

    @property
    def logits(self) -> Tensor:
        return self.scores.float().masked_fill(~self.legal, -torch.inf)


@dataclass(frozen=True)
class Readout(Rows):
    policies: dict[str, Policy] = field(default_factory=dict)  # the first one acts
    grounding: Policy | None = None
    summary: Tensor | None = None  # [Q, D] for SAR and APIG
    state: Tensor | None = None  # [Q, D] for ITM and the critic
    # One row [n, D] for each wanted cell, in row-major order.
    words: Tensor | None = None
    trail: Tensor | None = None
    views: Tensor | None = None
    objects: Tensor | None = None

    @property
    def policy(self) -> Policy:
        return next(iter(self.policies.values()))


class Backbone(nn.Module):
    mapped = False  # does it read the discovered map, and choose among all its nodes?
    revisits = True  # defaults of `navigation.revisit` and `navigation.walk_back`
    walks_back = False

    def __init__(self, model: ModelSettings) -> None:
        super().__init__()
        self.settings = model
        self.text = TextEncoder(model)
        rules = model.navigation
        self.revisit = self.revisits if rules.revisit is None else rules.revisit
        self.walk_back = self.walks_back if rules.walk_back is None else rules.walk_back

    @torch.no_grad()
    def align(self) -> None:
        """Projects features as the text is projected, and makes cross-attention start as their dot product."""
        bridge = self.text.bridge.weight if self.text.bridged else torch.empty(0)
        for module in self.modules():
            if isinstance(module, CrossLayer):
                query = module.cross.query.weight
                module.cross.key_value.weight[: len(query)] = query.normal_(std=1.3 / len(query) ** 0.5)
            elif isinstance(module, Projection) and module.linear.weight.shape == bridge.shape:
                module.linear.weight.copy_(bridge)

    def encode_text(self, tokens: Tensor) -> TextCode:
        return self.text(tokens)

    def see(self, pano: Panorama) -> Sight:
        """Work on S panoramas that both `remember` and `fuse` need."""
        return None

    def remember(self, pano: Panorama, sight: Sight) -> Tensor:
        """[S, ...]: what later steps keep of each panorama."""
        raise NotImplementedError

    def fuse(
        self, text: TextCode, memory: Tensor | None, pano: Panorama, sight: Sight, at: Situation, want: Want
    ) -> Readout:
        """Q decisions, each with its own row of `pano`, `sight` and `at`. No past means no `memory`."""
        raise NotImplementedError

    def forward(self, tokens: Tensor, pano: Panorama, current: Tensor, at: Situation, want: Want) -> Readout:
        """Decisions of known walks, in one pass. `current` [Q] and `at.memory_rows` are rows of `pano`."""
        sight = self.see(pano)
        is_past = torch.zeros(len(pano) + 1, dtype=torch.bool, device=current.device)
        is_past[at.memory_rows] = True
        past = true_rows(is_past[:-1])
        memory = self.remember(pano[past], take_sight(sight, past)) if len(past) else None
        at = at.but(memory_rows=(is_past.cumsum(0) - 1)[at.memory_rows].masked_fill(at.memory_rows < 0, -1))
        return self.fuse(self.encode_text(tokens), memory, pano[current], take_sight(sight, current), at, want)


def take_sight(sight: Sight, rows: Tensor) -> Sight:
    return None if sight is None else (sight[0], sight[1].take(rows))


def is_visited(nodes: Tensor, at: Situation) -> Tensor:
    """Whether each of nodes [Q, n] is on the trail."""
    return ((nodes[:, :, None] == at.trail[:, None]) & (at.trail[:, None] >= 0)).any(2)
