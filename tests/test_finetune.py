import pytest
import tiny
import torch

from vlnlab.agent.a2c import a2c_loss
from vlnlab.agent.choosers import follow_path
from vlnlab.agent.imitation import future_view_loss
from vlnlab.agent.rollout import rollout, teacher_force
from vlnlab.core.rows import last
from vlnlab.models.backbone import Want
from vlnlab.world.reward import rewards


def finetuning(houses, name, *overrides):
    return tiny.stage(houses, name, "finetune", *tiny.NO_DROPOUT, *overrides)


@pytest.mark.parametrize("backbone", tiny.BACKBONES)
@pytest.mark.parametrize(("algorithm", "expert"), [("a2c", "shortest"), ("dagger", "shortest"), ("dagger", "ndtw")])
def test_every_algorithm_trains_every_backbone(houses, backbone, algorithm, expert):
    module = finetuning(
        houses,
        f"{backbone}-reverie",
        f"finetune.algorithm={algorithm}",
        f"finetune.expert={expert}",
        "finetune.imitation_weight=0",
        "finetune.object_weight=0",
    )
    figures = tiny.figures(module, module.data.batches()[0])
    figures["loss"].backward()
    assert figures["loss"] == figures[f"{algorithm}/loss"]
    gradient = module.agent.backbone.text.base.words.weight.grad
    assert gradient.isfinite().all() and gradient.any()


def test_the_papers_loss_weights(houses):
    module = finetuning(houses, "sig-hamt-r2r")
    figures = tiny.figures(module, module.data.batches()[0])
    figures["loss"].backward()
    assert figures["loss"].item() == pytest.approx(
        (0.15 * (figures["imitation/loss"] + figures["apig/loss"]) + figures["a2c/loss"]).item()
    )
    untouched = {name.split(".")[1] for name, parameter in module.agent.named_parameters() if parameter.grad is None}
    assert untouched == {"text", "history"}


@pytest.mark.parametrize("max_steps", [15, 2])
def test_a2c_equals_a_plain_loop(houses, max_steps):
    module = finetuning(houses, "hamt-r2r", f"model.navigation.max_steps={max_steps}")
    critic, atlas, episodes = module.agent.critic.eval(), module.simulator.atlas, module.data.batches()[0][0]
    run = rollout(module.agent.backbone, module.simulator, episodes, follow_path, Want(policy=True, state=True))
    assert len(run.cut_short) == (len(episodes) if max_steps == 2 else 0)

    earned, values, terms = (
        rewards(atlas, episodes, run.states, run.targets, run.paths),
        critic(run.readout.state),
        [],
    )
    for episode in range(len(episodes)):
        following = critic(run.final_state)[episode] if len(run.cut_short) else 0
        for row in (run.states.episode == episode).nonzero()[:, 0].flip(0):
            following = earned[row] + 0.9 * following
            choice = torch.distributions.Categorical(logits=run.readout.policy.logits[row])
            advantage = following - values[row]
            terms.append(-choice.log_prob(run.chosen[row]) * advantage + advantage**2 / 2 - 0.01 * choice.entropy())
    assert a2c_loss(critic, atlas, run, 0.9, 0.01).item() == pytest.approx(torch.stack(terms).mean().item(), rel=1e-4)


@pytest.mark.parametrize("mode", ["mean", "sample", "weighted", "block"])
def test_the_auxiliary_loss_of_each_variant(houses, mode):
    module = finetuning(houses, "sig-hamt-r2r", f"semantics.mode={mode}", "semantics.selection.apig=none")
    episode, atlas, head = module.data.batches()[0][0][:1], module.simulator.atlas, module.agent.heads["apig"]
    episode = episode.but(path=episode.path[:, :2])  # one move, then a stop that adds nothing
    trace = teacher_force(module.agent.backbone, module.simulator, episode, Want(summary=True))
    asked = []
    head.register_forward_hook(lambda _, inputs, logits: asked.append((inputs[1][0], logits[0].log_softmax(0))))
    loss = future_view_loss(head, atlas, module.tokens, trace).item()

    here, there = episode.path[0]
    view = module.tokens.gather(here[None], atlas.neighbour_views[here][atlas.neighbours[here] == there])
    [(weights, predicted)] = asked
    if mode == "sample":
        assert weights.max() == 1 and loss == pytest.approx(
            -predicted[view.codes[0, weights.argmax(), 0]].item(), rel=1e-4
        )
    else:
        assert torch.allclose(weights, torch.tensor(1 / 36))
        assert loss == pytest.approx(
            torch.nn.functional.kl_div(predicted, view.mean[0], reduction="sum").item(), rel=1e-4
        )


def test_augmented_episodes_mix_in_at_their_ratio(houses):
    module = finetuning(houses, "hamt-r2r", "data.train.augmented.weight=0.25")
    module.data.sources["augmented"].files[0]["margin"].fill_(-7)
    batches = module.data.batches()
    assert sum(all((part.margin == -7).all() for part in batches[step]) for step in range(20)) == 4


def test_goal_set_episodes_are_taught_the_way_to_each_goal(houses):
    module = finetuning(houses, "duet-reverie", "finetune.batch_size=200")
    drawn = module.data.batches()[0][0]
    assert (drawn.goals == last(drawn.path)[:, None]).any(1).all()
    assert (last(drawn.path) != last(module.data.sources["main"][drawn.index].path)).any()


def test_datasets_mix(houses):
    module = finetuning(houses, "duet-reverie", "data.train.routes={dataset: r2r, weight: 2}")
    batches = [module.data.batches()[step] for step in range(3)]
    assert sorted(float(batch[0].margin[0]) for batch in batches) == [0, 3, 3]
    assert all(tiny.figures(module, batch)["loss"].isfinite() for batch in batches)
