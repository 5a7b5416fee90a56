"""Supervised losses, each summed over decisions."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from vlnlab.agent.choosers import follow_path
from vlnlab.agent.rollout import Trace, is_last_step
from vlnlab.core.rows import true_rows
from vlnlab.models.backbone import Policy
from vlnlab.semantics.head import SemanticHead
from vlnlab.semantics.weighting import draw_weights, uniform_weights
from vlnlab.store.patches import TokenTable
from vlnlab.world.atlas import Atlas
from vlnlab.world.expert import best_option, fidelity_costs, next_on_path, shortest_costs, target_object


def teacher_loss(trace: Trace) -> Tensor:
    policy = trace.readout.policy
    return cross_entropy(policy.logits, follow_path(policy, trace.states, trace.episodes), reduction="sum")


def expert_loss(atlas: Atlas, trace: Trace, goals: Tensor, expert: str) -> Tensor:
    """DAgger: the expert's action wherever the policy has gone. `goals` is [B, G]."""
    policy, states = trace.readout.policy, trace.states
    if expert == "ndtw":
        options = policy.options.masked_fill(~policy.legal, -1)
        costs = fidelity_costs(atlas, states, options, trace.episodes.path[states.episode])
    else:
        costs = shortest_costs(atlas, states.node, policy.options, goals[states.episode])
    return cross_entropy(policy.logits, best_option(costs, policy.legal), reduction="sum")


def grounding_loss(grounding: Policy, target: Tensor) -> Tensor:
    """Rows whose `target` is -1 add nothing."""
    rows = true_rows(target >= 0)
    return cross_entropy(grounding.logits[rows], target[rows], reduction="sum")


def object_loss(trace: Trace, at_stop_only: bool = False) -> Tensor:
    grounding = trace.readout.grounding
    assert grounding is not None
    target = target_object(trace.episodes, trace.states, grounding.legal)
    return grounding_loss(grounding, target.masked_fill(~is_last_step(trace), -1) if at_stop_only else target)


def future_views(atlas: Atlas, trace: Trace) -> tuple[Tensor, Tensor, Tensor]:
    """For each of the teacher's moves: the agent's summary [n, D], its node [n], and the view it moves towards [n]."""
    assert trace.readout.summary is not None
    moving = true_rows(~is_last_step(trace))
    node, onward = trace.states.node[moving], next_on_path(trace.episodes.path, trace.states)[moving]
    return trace.readout.summary[moving], node, atlas.neighbour_views[node, atlas.edge(node, onward)[1]]


def future_view_loss(head: SemanticHead, atlas: Atlas, tokens: TokenTable, trace: Trace) -> Tensor:
    """APIG (section 3.6): the mean of the view that the teacher moves towards, or one patch's top token."""
    states, node, faced = future_views(atlas, trace)
    sampled = head.mode == "sample"
    view = tokens.gather(node, faced, per_patch=sampled)
    patches = head.patches or 1
    weights = draw_weights("sample", len(node), patches) if sampled else uniform_weights(len(node), patches)
    weights = weights.to(node.device)
    target = one_hot(view.weighted(weights).argmax(1), tokens.vocabulary).to(torch.float32) if sampled else view.mean
    return head.loss(states, weights, target)[0].sum()
