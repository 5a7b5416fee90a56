"""The GPU and bf16 against single precision on the CPU. Without a GPU, bf16 runs on the CPU."""

import json

import pytest
import tiny
import torch

from vlnlab.agent.choosers import follow_path
from vlnlab.core.devices import choose_device

DEVICE = choose_device()
needs_gpu = pytest.mark.skipif(DEVICE.type == "cpu", reason="there is no GPU")


def losses_and_gradient(module, batches, device, half):
    module.agent.to(device).zero_grad()
    module.simulator, module.choose, losses = module.data.simulator.resident(device), follow_path, []
    for batch in batches:
        torch.manual_seed(0)
        moved = [part.to(device) for part in batch] if isinstance(batch, tuple) else batch.to(device)
        with torch.autocast(device.type, torch.bfloat16, half):
            losses.append(tiny.figures(module, moved)["loss"])
        losses[-1].backward()
    gradients = [parameter.grad.flatten() for parameter in module.agent.parameters() if parameter.grad is not None]
    return torch.stack(losses).detach().float().cpu(), torch.cat(gradients).cpu()


@pytest.mark.parametrize(("half", "error"), [pytest.param(False, 1e-3, marks=needs_gpu), (True, 0.15)])
@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
@pytest.mark.parametrize("recipe", ["sig-hamt-r2r", "duet-reverie"])
def test_losses_and_gradients(houses, recipe, stage, half, error):
    module = tiny.stage(houses, recipe, stage, *tiny.NO_DROPOUT)
    module.agent.eval()  # the critic's dropout has no setting
    batches = [module.data.batches()[step] for step in range(17 if stage == "pretrain" else 2)]
    expected = losses_and_gradient(module, batches, torch.device("cpu"), False)
    for ours, exact in zip(losses_and_gradient(module, batches, DEVICE, half), expected, strict=True):
        assert (ours - exact).norm() <= error * exact.norm()


@pytest.mark.parametrize("backbone", tiny.BACKBONES)
def test_a_run_in_bf16_stops_and_resumes(cli, tmp_path, backbone):
    run = ["run", "smoke", f"backbone={backbone}", f"out={tmp_path}", "trainer.precision=bf16-mixed", "--json"]
    cli(*run, "until=pretrain")
    resumed = cli(*run)
    assert "pretrain resumed" in resumed.err and json.loads(resumed.out)["val_unseen"]["tl"] >= 0


@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
@pytest.mark.parametrize("recipe", ["sig-hamt-r2r", "sig-duet-r2r", "duet-reverie", "hamt-reverie"])
def test_the_code_for_a_gpu_on_the_cpu(houses, monkeypatch, recipe, stage):
    module, cpu = tiny.stage(houses, recipe, stage, *tiny.NO_DROPOUT), torch.device("cpu")
    module.agent.eval()
    batches = [module.data.batches()[step] for step in range(17 if stage == "pretrain" else 2)]
    expected = losses_and_gradient(module, batches, cpu, False)
    monkeypatch.setattr("vlnlab.core.devices.HOST", set())
    for half, error in ((False, 1e-4), (True, 0.15)):
        for ours, exact in zip(losses_and_gradient(module, batches, cpu, half), expected, strict=True):
            assert (ours - exact).norm() <= error * exact.norm()
