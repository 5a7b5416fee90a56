"""The contract that every backbone keeps."""

import pytest
import tiny
import torch

from vlnlab.agent.choosers import follow_path, sample
from vlnlab.agent.imitation import teacher_loss
from vlnlab.agent.rollout import rollout, teacher_force
from vlnlab.core.rows import count, grow
from vlnlab.models.backbone import Want
from vlnlab.models.dropout import Dropout
from vlnlab.models.registry import BACKBONES
from vlnlab.world.simulator import row_table

# R4R's paths revisit nodes; REVERIE has objects, and nodes without any.
AGENTS = {
    **{f"{name}-{dataset}": (f"{name}-{dataset}",) for name in BACKBONES for dataset in ("r2r", "r4r", "reverie")},
    "hamt that walks back": ("hamt-r2r", "model.navigation.walk_back=true", "model.hamt.mark_visited=true"),
    "sig": ("sig-hamt-r2r", "model.freeze_text=false", "model.hamt.freeze_history=false"),
    **{
        f"lean {name}": (f"{name}-r2r", "model.panorama_layers=0", "model.navigation.context_stride=4")
        for name in BACKBONES
    },
}


class Setup:
    def __init__(self, houses, name, *overrides):
        module = tiny.stage(houses, name, "finetune", *tiny.NO_DROPOUT, *overrides)
        self.backbone, self.simulator = module.agent.backbone, module.simulator
        for parameter in self.backbone.parameters():  # nothing may hide behind a zero
            parameter.data += 0.1 * torch.randn_like(parameter)
        every = module.data.selection.episodes
        self.episodes = every[torch.arange(0, len(every), len(every) // 5)]
        self.want = Want(policy=True, summary=True, state=True, grounding=self.simulator.objects is not None)

    def teach(self, episodes=None, want=None):
        return teacher_force(
            self.backbone,
            self.simulator,
            self.episodes if episodes is None else episodes,
            self.want if want is None else want,
        )


@pytest.fixture(scope="module", params=AGENTS)
def agent(request, houses):
    return Setup(houses, *AGENTS[request.param])


def outputs(trace, rows=None):
    """Every value that a decision produces, in one vector."""
    readout = trace.readout if rows is None else trace.readout[rows]
    policies = [*readout.policies.values(), *([readout.grounding] if readout.grounding is not None else [])]
    return torch.cat([readout.summary.flatten(), readout.state.flatten(), *(p.scores[p.legal] for p in policies)])


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=3e-5, rtol=1e-4)


def test_one_pass_equals_stepping(agent):
    results = []
    for trace in (agent.teach(), rollout(agent.backbone, agent.simulator, agent.episodes, follow_path, agent.want)):
        agent.backbone.zero_grad()
        (teacher_loss(trace) + outputs(trace).square().mean()).backward()
        results.append(
            (outputs(trace), {name: p.grad for name, p in agent.backbone.named_parameters() if p.grad is not None})
        )
    assert len(results[0][1]) > 20
    close(*results)


def test_the_shortcuts_for_large_models_change_no_value_or_gradient(agent, monkeypatch):
    results = []
    for threshold in (10**9, 1):
        monkeypatch.setattr("vlnlab.core.linear._LARGE", threshold)
        monkeypatch.setattr("vlnlab.models.mixing._WORTH_A_CUT", threshold)
        uneven = agent.episodes.but(tokens=agent.episodes.tokens.clone())
        uneven.tokens[1:, 5:] = -1
        trace = rollout(agent.backbone, agent.simulator, uneven, follow_path, agent.want)
        trained = [parameter for parameter in agent.backbone.parameters() if parameter.requires_grad]
        gradients = torch.autograd.grad(outputs(trace).square().mean(), trained, materialize_grads=True)
        results.append((outputs(trace), gradients))
    close(*results)


def test_a_later_step_changes_nothing(agent):
    whole, begun = agent.teach(), agent.teach(agent.episodes.but(path=agent.episodes.path[:, :2]))
    close(outputs(whole, whole.states.step < 2), outputs(begun))


def test_batch_mates_and_padding_change_nothing(agent):
    together = agent.teach()
    for row in range(len(agent.episodes)):
        alone = agent.episodes[row : row + 1]
        alone = alone.but(tokens=grow(alone.tokens[:, : int(count(alone.tokens))], 80))
        close(outputs(together, together.states.episode == row), outputs(agent.teach(alone)))


def test_the_text_and_the_views_do_change_the_outputs(agent):
    before = outputs(agent.teach())
    assert not torch.allclose(before, outputs(agent.teach(agent.episodes.but(tokens=agent.episodes.tokens.flip(0)))))
    agent.simulator.views.blank = True
    blind, agent.simulator.views.blank = outputs(agent.teach()), False
    assert not torch.allclose(before, blind)


def test_want_changes_no_value(agent):
    states = agent.simulator.replay(agent.episodes, agent.episodes.path)
    at, pano = (
        agent.simulator.situation(states, row_table(states, len(agent.episodes))),
        agent.simulator.observe(states),
    )
    asked = {
        "words": agent.episodes.tokens[at.text_row] >= 0,
        "trail": at.memory_rows >= 0,
        "views": pano.view_columns() >= 0,
    }
    asked |= {"objects": pano.objects.present} if pano.objects is not None else {}
    asked |= {"summary": True, "state": True}

    def read(**wanted):
        return agent.backbone(agent.episodes.tokens, pano, torch.arange(len(states)), at, Want(**wanted))

    everything = read(policy=True, grounding=True, **asked)
    for name, cells in asked.items():
        close(getattr(read(**{name: cells}), name), getattr(everything, name))
    close(read(policy=True).policy.logits, everything.policy.logits)


def test_sampled_walks_follow_edges_and_obey_the_rules(agent):
    torch.manual_seed(0)
    run = rollout(agent.backbone, agent.simulator, agent.episodes, sample, agent.want)
    linked, _ = agent.simulator.atlas.edge(run.paths[:, :-1], run.paths[:, 1:])
    assert torch.equal(linked, run.paths[:, 1:] >= 0) and torch.equal(run.paths[:, 0], agent.episodes.start)
    assert run.states.step.max() < agent.simulator.rules.max_steps
    trails = [[node for node in trail if node >= 0] for trail in run.states.trail.tolist()]
    assert agent.backbone.revisit or all(len(set(trail)) == len(trail) for trail in trails)


def test_an_illegal_teacher_move_raises(houses):
    agent = Setup(houses, "duet-r2r")
    there_and_back = agent.episodes.but(path=agent.episodes.path[:, [0, 1, 0]])
    with pytest.raises(RuntimeError, match="policy forbids"):
        teacher_loss(agent.teach(there_and_back))


def test_dropout_keeps_its_rate_and_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(1001, 201))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.3, abs=0.005)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])
