"""Ways of picking an action from a policy."""

import torch
from torch import Tensor

from vlnlab.core.rows import first_true
from vlnlab.models.backbone import Policy
from vlnlab.world.expert import next_on_path
from vlnlab.world.types import Episodes, SimState


def greedy(policy: Policy, state: SimState, episodes: Episodes) -> Tensor:
    return policy.logits.argmax(1)


def sample(policy: Policy, state: SimState, episodes: Episodes) -> Tensor:
    # An exponential race, which unlike `multinomial` does not read from the device.
    probabilities = policy.logits.detach().softmax(1)
    race = probabilities / torch.empty_like(probabilities).exponential_()
    return race.masked_fill(~policy.legal, -1).argmax(1)


def follow_path(policy: Policy, state: SimState, episodes: Episodes) -> Tensor:
    return column_of(policy, next_on_path(episodes.path, state))


def column_of(policy: Policy, node: Tensor) -> Tensor:
    match = (policy.options == node[:, None]) & policy.legal
    torch._assert_async(match.any(1).all(), "A reference path makes a move that the policy forbids.")
    return first_true(match)
