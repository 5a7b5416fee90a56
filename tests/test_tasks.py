import pytest
import tiny
import torch

from vlnlab.tasks.registry import TASKS
from vlnlab.training.schedule import Cycle, shuffled_rows

EVERY_TASK = "pretrain.tasks={" + ", ".join(f"{name}: 1" for name in TASKS) + "}"


def pretraining(houses, backbone, *overrides):
    return tiny.stage(
        houses,
        f"{backbone}-reverie",
        "pretrain",
        EVERY_TASK,
        "data.train.main.pretrain=true",
        "pretrain.batch_size=8",
        *tiny.NO_DROPOUT,
        *overrides,
    )


def batch_of(module, task, cycle=0):
    batches = module.data.batches()
    return batches[next(step for step in range(1000) if batches.cycle[step] == (task, cycle))]


def loss_of(module, batch):
    return tiny.figures(module, batch)["loss"]


@pytest.fixture(scope="module", params=tiny.BACKBONES)
def module(request, houses):
    return pretraining(
        houses,
        request.param,
        "model.hamt.adapter=true",
        "pretrain.model.hamt.adapter_dropout=[0,0]",
        "semantics.renormalise=true",
    )


@pytest.mark.parametrize("task", TASKS)
def test_loss_falls(module, task):
    start = {name: value.clone() for name, value in module.agent.state_dict().items()}
    optimizer, batch, losses = torch.optim.Adam(module.agent.parameters(), 5e-3), batch_of(module, task), []
    while len(losses) < 80 and (len(losses) < 2 or losses[-1] > 0.7 * losses[0]):
        optimizer.zero_grad()
        loss = loss_of(module, batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    module.agent.load_state_dict(start)
    assert 0 <= losses[-1] <= 0.7 * losses[0] and losses[0] > 0.01


def test_every_parameter_gets_a_gradient(module):
    module.agent.zero_grad()
    for task in TASKS:
        loss_of(module, batch_of(module, task)).backward()
    # Adding one number to every option's score leaves a softmax as it is.
    shifts = (
        "action.output.bias",
        "action.norm.bias",
        "grounding.output.bias",
        "grounding.norm.bias",
        "itm.output.bias",
        "itm.norm.bias",
    )
    parameters = dict(module.agent.named_parameters())
    assert [name for name, p in parameters.items() if p.grad is None] == []
    assert [name for name, p in parameters.items() if not p.grad.any() and not name.endswith(shifts)] == []


class Tampered:
    """A view table in which some views [N, 36] show noise."""

    def __init__(self, table, changed):
        self.table, self.changed = table, changed

    def gather(self, nodes):
        views = self.table.gather(nodes)
        return torch.where(self.changed[nodes, :, None], torch.randn_like(views), views)


@pytest.mark.parametrize("backbone", tiny.BACKBONES)
@pytest.mark.parametrize("task", ["mpm", "mrc", "mtm", "mrm"])
def test_a_masked_view_cannot_change_an_output(houses, backbone, task):
    """On R4R, where a masked node may be visited twice."""
    module = tiny.stage(
        houses,
        "duet-r4r",
        "pretrain",
        f"backbone={backbone}",
        f"pretrain.tasks.{task}=1",
        "pretrain.batch_size=1",
        *tiny.NO_DROPOUT,
    )
    simulator, table = module.data.simulator, module.data.simulator.views
    for cycle in range(8):
        simulator.views = table
        batch = batch_of(module, task, cycle)
        masked = torch.zeros(len(simulator.atlas.keys), 36, dtype=torch.bool)
        if batch.want.views is None:
            masked[batch.at.trail[batch.want.trail]] = True
        else:
            masked[batch.pano.node[batch.current]] = batch.want.views
        simulator.views = Tampered(table, masked)
        assert torch.equal(loss_of(module, batch_of(module, task, cycle)), loss_of(module, batch))
    simulator.views = Tampered(table, ~masked)
    assert not torch.equal(loss_of(module, batch_of(module, task, cycle)), loss_of(module, batch))


def test_no_itm_negative_is_the_true_walk(module):
    for cycle in range(20):
        at = batch_of(module, "itm", cycle).at
        walks = torch.cat([at.trail, at.step_numbers.masked_fill(at.trail < 0, -1)], 1).unflatten(0, (-1, 5))
        assert (walks[:, 1:] != walks[:, :1]).any(2).all()


def test_mlm_corrupts_only_what_it_asks_for(module):
    batch = batch_of(module, "mlm")
    masked = batch.tokens == module.data.materials.codec.mask_id
    assert batch.want.words.any(1).all() and masked.any() and not (masked & ~batch.want.words).any()


def test_apig_is_asked_for_the_view_towards_the_next_node(houses):
    module = tiny.stage(houses, "sig-hamt-r2r", "pretrain", "semantics.mode=mean", "pretrain.apig_hides_target=true")
    batch, tokens = batch_of(module, "apig"), module.data.materials.tokens
    current = batch.pano[batch.current]
    hidden = (current.views == 0).all(2).nonzero()[:, 1]
    assert batch.labels["rows"].all() and (current.neighbour_views == hidden[:, None]).any(1).all()
    assert torch.equal(batch.labels["target"], tokens.gather(current.node, hidden).mean)


def test_a_cycle_keeps_exact_proportions():
    cycle = Cycle({"mlm": 5, "mtm": 3, "sap": 1, "off": 0})
    turns = [cycle[step] for step in range(18)]
    assert sorted(turns) == [(name, turn) for name, n in (("mlm", 10), ("mtm", 6), ("sap", 2)) for turn in range(n)]
    assert [Cycle({"main": 1, "augmented": 1})[step][0] for step in range(4)] == ["augmented", "main"] * 2


def test_each_epoch_holds_every_episode_once():
    rows = torch.cat([shuffled_rows(10, first, 4, "stream") for first in range(0, 20, 4)]).view(2, 10)
    assert rows.sort(1).values.tolist() == [list(range(10))] * 2 and not torch.equal(*rows)
    assert torch.equal(shuffled_rows(10, 0, 20, "stream"), rows.flatten())
