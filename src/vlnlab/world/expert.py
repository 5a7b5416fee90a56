"""The expert: how costly each action is, given the whole graph. Column 0 of the options is the stop."""

import torch
from torch import Tensor

from vlnlab.core.geometry import COLUMNS
from vlnlab.core.rows import compact, count, last, pick
from vlnlab.world.atlas import Atlas
from vlnlab.world.dtw import warping_costs, warping_table
from vlnlab.world.types import Episodes, SimState

# Stopping short is worse than any move, and better than an illegal one.
_GIVE_UP = 1e9


def at_goal(node: Tensor, goals: Tensor) -> Tensor:
    return (goals == node[:, None]).any(1)


def shortest_costs(atlas: Atlas, node: Tensor, options: Tensor, goals: Tensor) -> Tensor:
    """[Q, A]: metres from `node` through each option to the nearest goal."""
    costs = atlas.distance(node[:, None], options) + atlas.distance_to_nearest(options, goals)
    costs[:, 0] = torch.where(at_goal(node, goals), -1, _GIVE_UP)
    return costs


def fidelity_costs(atlas: Atlas, state: SimState, options: Tensor, reference: Tensor) -> Tensor:
    """[Q, A]: the warping cost of the walk so far, extended to each option."""
    rows, columns = (options >= 0).nonzero(as_tuple=True)
    onward = atlas.shortest_paths(state.node[rows], options[rows, columns])
    onward[:, 0] = -1  # the walk already ends there
    walked = warping_table(atlas, compact(state.walked), reference)[:, -1]
    costs = torch.full(options.shape, torch.inf, dtype=torch.float64, device=options.device)
    costs[rows, columns] = warping_costs(atlas, onward, reference[rows], walked[rows])[:, -1]
    # A path may pass its own end on the way, so the end counts only once no move would fit better.
    arrived = state.node == last(reference)
    done = (costs[:, 0] <= costs.amin(1)) | ((reference == state.node[:, None]).sum(1) == 1)
    costs[:, 0] = torch.where(arrived & done, -1, _GIVE_UP)
    return costs


def best_option(costs: Tensor, legal: Tensor) -> Tensor:
    return costs.masked_fill(~legal, torch.inf).argmin(1)


def next_on_path(paths: Tensor, state: SimState) -> Tensor:
    """The node after the current step of each row's path; the current node at its end."""
    own = paths[state.episode]
    return pick(own, torch.minimum(state.step + 1, count(own) - 1))


def redraw(atlas: Atlas, episodes: Episodes, generator: torch.Generator) -> Episodes:
    """Draws what an episode leaves open in training: its start heading, and a shortest path to some goal."""
    level_view = torch.randint(COLUMNS, 2 * COLUMNS, (len(episodes),), generator=generator)
    episodes = episodes.but(facing=torch.where(episodes.any_facing, level_view, episodes.facing))
    chosen = torch.rand(len(episodes), generator=generator) < episodes.reroute
    if not chosen.any():
        return episodes
    goal = pick(episodes.goals, torch.multinomial((episodes.goals >= 0).float(), 1, generator=generator)[:, 0])
    direct = atlas.shortest_paths(episodes.start, goal).masked_fill(~chosen[:, None], -1)
    return episodes.but(path=compact(torch.cat([episodes.path.masked_fill(chosen[:, None], -1), direct], 1)))


def target_object(episodes: Episodes, state: SimState, present: Tensor) -> Tensor:
    """[Q]: which of the objects in view [Q, O] is the target, or -1."""
    here = episodes.goals[state.episode] == state.node[:, None]
    target = episodes.targets[state.episode].masked_fill(~here, -1).amax(1)
    return target.masked_fill(target >= present.sum(1), -1)
