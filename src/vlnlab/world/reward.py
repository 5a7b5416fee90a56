"""HAMT's rewards, computed for a whole rollout at once."""

import torch
from torch import Tensor

from vlnlab.core.rows import count
from vlnlab.world.atlas import Atlas
from vlnlab.world.dtw import prefix_ndtw
from vlnlab.world.types import Episodes, SimState

_STOP_REWARD = 2.0
_NEAR_METRES = 1.0


def rewards(atlas: Atlas, episodes: Episodes, states: SimState, targets: Tensor, paths: Tensor) -> Tensor:
    """[Q]: the reward for going from each state to its target. `paths` [B, P] are the finished walks.

    An episode with a success margin follows a described route, and is also paid for keeping to it.
    """
    own = episodes[states.episode]
    before, after = atlas.distance_to_nearest(torch.stack([states.node, targets], 1), own.goals).unbind(1)
    follows_route = own.margin > 0

    walked = count(states.walked) - 1
    # How far along its path each row is once it has moved: as far as the next row, or the end.
    reached = (count(paths) - 1)[:, None].repeat(1, states.trail.shape[1] + 1)
    reached[states.episode, states.step] = walked
    fidelity = prefix_ndtw(atlas, paths, episodes.path)
    so_far = fidelity[states.episode, walked]
    gained = fidelity[states.episode, reached[states.episode, states.step + 1]] - so_far

    left_goal = (before <= _NEAR_METRES) & (after > before)
    move = (before - after).sign() + follows_route * (gained - left_goal * 2 * (_NEAR_METRES - before))
    arrived = (before < own.margin) | (before == 0)
    stop = torch.where(arrived, _STOP_REWARD * (1 + follows_route * so_far), -_STOP_REWARD)
    return torch.where(targets == states.node, stop, move).float()
