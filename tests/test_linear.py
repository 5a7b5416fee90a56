"""Our linear layer against torch's, through either library of matrix products."""

import pytest
import torch
from torch.nn import functional

from vlnlab.core import linear


@pytest.fixture(params=[False, True], ids=["torch", "onednn"])
def layer(request, monkeypatch):
    if request.param and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(linear, "onednn_is_faster", lambda: request.param)
    monkeypatch.setattr(linear, "_WORTH_A_KERNEL", 1)
    monkeypatch.setattr(linear, "_STAYS_IN_CACHE", 32 * 260)
    monkeypatch.setattr(linear, "_MOST_ROWS", 64)
    torch.manual_seed(0)
    return linear.Linear(300, 260)


@pytest.mark.parametrize("gelu", [False, True])
def test_gradients_over_several_uses(layer, gelu):
    inputs = [torch.randn(rows, 600)[:, ::2].requires_grad_() for rows in (1, 0, 37, 5, 64, 150)]

    def gradients(forward):
        loss = sum(forward(values).sin().sum() for values in inputs)
        return torch.autograd.grad(loss, [layer.weight, layer.bias, *inputs])

    expected = gradients(lambda x: functional.linear(functional.gelu(x) if gelu else x, layer.weight, layer.bias))
    with linear.reusing_layers():
        torch.testing.assert_close(gradients(lambda x: layer(x, gelu)), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(300,), (0, 300), (7, 300), (2, 3, 4, 300)])
@torch.no_grad()
def test_values_of_any_shape(layer, shape):
    values = torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))
    torch.testing.assert_close(layer(values), functional.linear(values, layer.weight, layer.bias))


def test_a_frozen_layer_passes_gradients_on(layer):
    values = torch.randn(9, 300, requires_grad=True)
    layer.requires_grad_(False)(values).sum().backward()
    torch.testing.assert_close(values.grad, layer.weight.sum(0).expand(9, -1))
