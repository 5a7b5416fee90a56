"""The code that only a GPU would run, without one."""

from copy import deepcopy

import pytest
import torch
from test_backbones import AGENTS, Setup, close, outputs
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vlnlab.agent.choosers import follow_path, sample
from vlnlab.agent.rollout import rollout
from vlnlab.world.simulator import Moves


@pytest.fixture(scope="module", params=AGENTS)
def agent(request, houses):
    return Setup(houses, *AGENTS[request.param])


class Reads(TorchFunctionMode):
    """Counts the calls that would wait for a GPU."""

    NAMES = (
        "tolist item __int__ __bool__ __float__ __index__ nonzero unique bincount masked_select cpu numpy new_tensor"
    )
    count = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, index = function.__name__, arguments[1] if len(arguments) > 1 else ()
        masks = (getattr(part, "dtype", None) == torch.bool for part in (index if type(index) is tuple else [index]))
        self.count += name in self.NAMES.split() or (name in ("__getitem__", "__setitem__") and any(masks))
        return function(*arguments, **options or {})


def test_the_code_for_a_gpu_gives_the_same_values_and_gradients(agent, monkeypatch):
    results, trained = [], [parameter for parameter in agent.backbone.parameters() if parameter.requires_grad]
    for host in ({"cpu"}, set()):
        monkeypatch.setattr("vlnlab.core.devices.HOST", host)
        run = rollout(agent.backbone, agent.simulator, agent.episodes, follow_path, agent.want)
        values = torch.cat([outputs(run), outputs(agent.teach())])
        results.append(
            (values, run.paths, torch.autograd.grad(values.square().mean(), trained, materialize_grads=True))
        )
    close(*results)


def test_a_rollout_step_reads_from_a_gpu_once(agent, monkeypatch):
    monkeypatch.setattr("vlnlab.core.devices.HOST", set())
    simulator, reads, so_far = agent.simulator.resident("cpu"), Reads(), []

    def choose(policy, state, episodes):
        so_far.append(reads.count)
        sample(policy, state, episodes)
        return follow_path(policy, state, episodes)

    with reads:
        rollout(agent.backbone, simulator, agent.episodes, choose, agent.want)
    assert len(so_far) > 2 and set(torch.tensor(so_far).diff().tolist()) == {1}


class OneDevice(TorchDispatchMode):
    """torch's meta device lets some mixtures pass that CUDA would refuse."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = [value for value in tree_leaves(arguments) if isinstance(value, torch.Tensor) and value.dim()]
        assert len({tensor.device for tensor in tensors}) <= 1, function
        return function(*arguments, **options or {})


def test_a_step_needs_no_value_from_the_device_but_its_plan(agent):
    """Tensors on the meta device have shapes and no values."""
    backbone, simulator = deepcopy(agent.backbone).to("meta"), agent.simulator.resident("meta")
    state, episodes = agent.simulator.reset(agent.episodes).to("meta"), agent.episodes.to("meta")
    memory, rows = None, torch.zeros_like(episodes.path)
    with OneDevice():
        text = backbone.encode_text(episodes.tokens)
        for _ in range(2):
            sight = backbone.see(pano := simulator.observe(state, training=True))
            readout = backbone.fuse(text, memory, pano, sight, simulator.situation(state, rows), agent.want)
            memory = backbone.remember(pano, sight)
            state = simulator.step(state, state.node, Moves(state.episode[1:], state.episode[:1], 2, 30))
        readout.policy.logits.sum().backward()
    assert len(state) == len(episodes) - 2 and any(parameter.grad is not None for parameter in backbone.parameters())
