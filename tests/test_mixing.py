"""The CPU's attention against its definition."""

import pytest
import torch

from vlnlab.models import mixing
from vlnlab.models.packing import Layout


def inputs(dtype):
    torch.manual_seed(0)
    lengths = torch.tensor([[1], [2], [9], [2]])
    layouts = Layout.of(torch.arange(9).flip(0) < lengths), Layout.of(torch.arange(12) < lengths + 2)
    shapes = (layouts[0].size, 6), (layouts[1].size, 12), (4, 9, 12)
    return layouts, [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.fixture(params=[1, 2], ids=["one table", "two tables"])
def tables(request, monkeypatch):
    monkeypatch.setattr(mixing, "_WORTH_A_CUT", 1 if request.param == 2 else 10**9)
    return request.param


def test_values(tables):
    (asking, asked), (queries, keys, bias) = inputs(torch.float32)
    mixed = mixing.mix((queries, asking), (keys, asked), 2, bias, 0.0)
    for item in range(4):
        rows, columns = asking.present[item], asked.present[item]
        key, value = keys[asked.rows[item, columns]].view(-1, 2, 2, 3).unbind(1)
        scores = torch.einsum("qhd,khd->hqk", queries[asking.rows[item, rows]].view(-1, 2, 3), key) / 3**0.5
        expected = torch.einsum("hqk,khd->qhd", (scores + bias[item, rows][:, columns]).softmax(2), value)
        torch.testing.assert_close(mixed[asking.rows[item, rows]], expected.flatten(1))


@pytest.mark.parametrize("dropout", [0.0, 0.4])
def test_gradients_against_finite_differences(tables, dropout):
    layouts, leaves = inputs(torch.float64)
    pairing = mixing._Pairing(*layouts, 6, 2)

    def mixed(queries, keys, bias):
        torch.manual_seed(1)
        return mixing._Mix.apply(queries, keys, pairing, dropout, *pairing.masks(bias))

    assert len(pairing.tables) == tables and torch.autograd.gradcheck(mixed, leaves, fast_mode=True)


def test_dropout_keeps_the_mean():
    layout = Layout.full(200, 30, torch.device("cpu"))
    mixed = mixing.mix((torch.zeros(6000, 4), layout), (torch.ones(6000, 8), layout), 2, None, 0.3)
    assert float(mixed.mean()) == pytest.approx(1, abs=0.01) and mixed.std() > 0.05
