"""Advantage actor-critic on a sampled rollout."""

import torch
from torch import Tensor, nn

from vlnlab.agent.rollout import Rollout
from vlnlab.core.rows import pick
from vlnlab.models.dropout import Dropout
from vlnlab.world.atlas import Atlas
from vlnlab.world.reward import rewards


class Critic(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.dropout, self.output = nn.Linear(width, 512), Dropout(0.5), nn.Linear(512, 1)

    def forward(self, state: Tensor) -> Tensor:
        return self.output(self.dropout(self.hidden(state).relu_())).squeeze(1).float()


def discounted_returns(earned: Tensor, discount: float) -> Tensor:
    """Rewards [B, T] to the return from each step."""
    steps = torch.arange(earned.shape[1], device=earned.device)
    return (earned[:, None] * (discount ** (steps - steps[:, None]).clamp(min=0)).triu()).sum(2)


def a2c_loss(critic: Critic, atlas: Atlas, run: Rollout, discount: float, entropy_weight: float) -> Tensor:
    """The mean over decisions. An episode that ran out of steps earns the critic's estimate of the rest."""
    states, policy = run.states, run.readout.policy
    with torch.no_grad():
        earned = states.turns.new_zeros(len(run.episodes), states.trail.shape[1] + 1)
        earned[states.episode, states.step] = rewards(atlas, run.episodes, states, run.targets, run.paths)
        if run.final_state is not None:
            earned[run.cut_short, -1] = critic(run.final_state)
        returns = discounted_returns(earned, discount)[states.episode, states.step]
    advantage = returns - critic(run.readout.state)
    log_probabilities = policy.logits.log_softmax(1)
    entropy = -(log_probabilities.exp() * log_probabilities.masked_fill(~policy.legal, 0)).sum(1)
    actor = -pick(log_probabilities, run.chosen) * advantage.detach()
    return (actor + advantage.square() / 2 - entropy_weight * entropy).mean()
