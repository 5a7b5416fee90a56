"""The rollout loop, and the one-pass replay that stands in for it when the actions are known."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from vlnlab.core.linear import reusing_layers
from vlnlab.core.rows import compact, count, last, pick
from vlnlab.models.backbone import Backbone, Policy, Readout, Want, take_sight
from vlnlab.world.expert import at_goal
from vlnlab.world.simulator import Simulator, row_table
from vlnlab.world.types import Episodes, SimState

# Picks a column of the policy for each live episode.
Chooser = Callable[[Policy, SimState, Episodes], Tensor]


@dataclass(frozen=True)
class Trace:
    """One row for each decision, in order of step."""

    episodes: Episodes  # [B]
    states: SimState  # [Q], without maps
    readout: Readout  # [Q]


@dataclass(frozen=True)
class Rollout(Trace):
    chosen: Tensor  # [Q] column of the policy
    targets: Tensor  # [Q] the node moved to; the current one if the episode ended there
    paths: Tensor  # [B, P] every node crossed
    answers: Tensor  # [B] the row of the decision at whose node the episode ended
    cut_short: Tensor  # [n] episodes still moving at the step limit
    final_state: Tensor | None  # [n, D] their `state` after the last move, if asked for


def teacher_force(backbone: Backbone, simulator: Simulator, episodes: Episodes, want: Want) -> Trace:
    """Every decision along the reference paths, in one pass."""
    states = simulator.replay(episodes, episodes.path[:, : simulator.rules.max_steps])
    at = simulator.situation(states, row_table(states, len(episodes)))
    every_row = torch.arange(len(states), device=states.node.device)
    readout = backbone(episodes.tokens, simulator.observe(states, backbone.training), every_row, at, want)
    return Trace(episodes, states.but(map=None), readout)


@reusing_layers()
def rollout(
    backbone: Backbone,
    simulator: Simulator,
    episodes: Episodes,
    choose: Chooser,
    want: Want,
    stop_at: Tensor | None = None,
) -> Rollout:
    """Observe, fuse, choose, step, and keep the live rows. An episode also ends on a node of `stop_at` [B, G]."""
    limit = simulator.rules.max_steps
    text, state = backbone.encode_text(episodes.tokens), simulator.reset(episodes)
    memory: Tensor | None = None
    memory_rows = state.node.new_full((len(episodes), limit), -1)
    states, readouts, choices, targets, ended = [], [], [], [], []
    cut_short, final_state = state.episode[:0], None

    for step in range(limit):
        pano = simulator.observe(state, backbone.training)
        sight = backbone.see(pano)
        readout = backbone.fuse(text, memory, pano, sight, simulator.situation(state, memory_rows), want)
        chosen = choose(readout.policy, state, episodes)
        target = pick(readout.policy.options, chosen)
        if stop_at is not None:
            target = torch.where(at_goal(state.node, stop_at[state.episode]), state.node, target)
        out_of_steps = step == limit - 1
        if out_of_steps and backbone.walk_back:  # it could not score the node that a last move reached
            target = state.node
        states.append(state.but(map=None))
        readouts.append(readout)
        choices.append(chosen)
        targets.append(target)

        moves = simulator.plan(state, target)
        if out_of_steps or len(moves.stopping):
            ended.append(state if out_of_steps else state[moves.stopping])
        if not len(moves.going) or (out_of_steps and not want.state):
            break
        state = simulator.step(state, target, moves)
        if len(moves.stopping):
            pano, sight = pano[moves.going], take_sight(sight, moves.going)
        kept = backbone.remember(pano, sight)
        memory = kept if memory is None else torch.cat([memory, kept])
        memory_rows[state.episode, step] = torch.arange(len(memory) - len(kept), len(memory), device=kept.device)
    else:
        with torch.no_grad():
            pano, at = simulator.observe(state, backbone.training), simulator.situation(state, memory_rows)
            final_state = backbone.fuse(text, memory, pano, backbone.see(pano), at, Want(state=True)).state
            cut_short = state.episode

    flat, outputs, moved_to = SimState.cat(states), Readout.cat(readouts), torch.cat(targets)
    rows = row_table(flat, len(episodes))
    answers = _best_stops(flat, outputs.policy, rows) if backbone.walk_back else last(rows)
    finals = SimState.cat(ended)
    finals = finals[finals.episode.argsort()]
    paths = compact(simulator.walk(finals, (flat.node if backbone.walk_back else moved_to)[answers]))
    return Rollout(episodes, flat, outputs, torch.cat(choices), moved_to, paths, answers, cut_short, final_state)


def _best_stops(states: SimState, policy: Policy, rows: Tensor) -> Tensor:
    """The decision with the highest stop probability. Only the latest visit to a node counts."""
    stopping = policy.logits.detach().softmax(1)[:, 0][rows]  # [B, T]
    nodes = states.node[rows].masked_fill(rows < 0, -1)
    seen_later = (nodes[:, :, None] == nodes[:, None]).triu(1).any(2)
    return pick(rows, stopping.masked_fill(seen_later | (rows < 0), -1).argmax(1))


def is_last_step(trace: Trace) -> Tensor:
    """[Q]: whether a teacher-forced decision is its path's stop."""
    return trace.states.step == count(trace.episodes.path)[trace.states.episode] - 1
