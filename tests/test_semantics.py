"""VLN-SIG's equations 2 to 7, on cases worked by hand."""

import math

import pytest
import torch

from vlnlab.semantics.codebook import Codebook
from vlnlab.semantics.head import SemanticHead
from vlnlab.semantics.weighting import draw_blocks, draw_weights
from vlnlab.settings.load import load_recipe
from vlnlab.settings.recipe import SemanticSettings
from vlnlab.store.patches import PatchTokens

PATCHES = torch.tensor([[[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.0, 0.0, 1.0], [0.4, 0.4, 0.2]]])
FREQUENCIES = torch.tensor([0.1, 0.4, 0.2, 0.3])


def target(weights, kept=3):
    return PatchTokens.compress(PATCHES, kept).weighted(torch.as_tensor(weights).reshape(1, 4))[0].tolist()


@pytest.mark.parametrize("kept", [1, 2, 3])
def test_equation_2_is_exact_however_few_codes_are_kept(kept):
    assert target(draw_weights("mean", 1, 4), kept) == pytest.approx([0.3, 0.3, 0.4])


def test_equation_3():
    weights = draw_weights("sample", 400, 4, torch.Generator().manual_seed(0))
    assert ((weights == 1).sum(1) == 1).all() and weights.sum(0).min() > 70
    assert target([0.0, 1.0, 0.0, 0.0]) == pytest.approx([0.1, 0.6, 0.3], abs=1e-6)


def test_equation_4():
    assert target([0.5, 0.25, 0.25, 0.0]) == pytest.approx([0.375, 0.25, 0.375], abs=1e-6)


def test_the_compact_form_loses_no_mass():
    generator = torch.Generator().manual_seed(0)
    dense = (4 * torch.randn(5, 16, 50, generator=generator)).softmax(2)
    weights = draw_weights("block", 5, 16, generator)
    ours, exact = PatchTokens.compress(dense, 4).weighted(weights), (weights[:, :, None] * dense).sum(1)
    assert ours.sum(1).tolist() == pytest.approx([1] * 5, abs=1e-5)
    assert (ours - exact).abs().sum() < (dense.mean(1) - exact).abs().sum() / 5


def test_weighted_draws_are_flat_dirichlet():
    weights = draw_weights("weighted", 20000, 4, torch.Generator().manual_seed(0))
    assert torch.allclose(weights.sum(1), torch.ones(20000))
    assert weights.var(0).tolist() == pytest.approx([3 / 80] * 4, rel=0.05)


def test_blocks_are_squares_that_reach_every_patch():
    blocks = draw_blocks(5000, 196, torch.Generator().manual_seed(0)).view(-1, 14, 14)
    sides = blocks.any(1).sum(1)
    assert set(sides.tolist()) == set(range(1, 8)) and torch.equal(blocks.sum((1, 2)), sides**2)
    assert blocks.any(0).all()


def test_a_block_has_five_times_the_concentration():
    generator = torch.Generator().manual_seed(0)
    # With four patches the block is one of them: each weight is Beta(5, 3) or Beta(1, 7).
    expected_square = (5 * 6 + 3 * 1 * 2) / (8 * 9) / 4
    assert float(draw_weights("block", 40000, 4, generator).square().mean()) == pytest.approx(expected_square, rel=0.02)


def test_equations_5_and_6():
    codebook = Codebook("dynamic", 4, SemanticSettings(size=2, momentum=0.25, difficulty=2))
    codebook.start(FREQUENCIES)
    assert codebook.selected().tolist() == [1, 3]
    codebook.observe(torch.zeros(2, 4), torch.tensor([[1.0, 0, 0, 0], [0.5, 0.25, 0.25, 0]]))
    turnover = codebook.update(codebook.pending)
    # s_f = (0.75, 0.125, 0.125, 0) and s_d = (0.5, 0.125, 0.125, 0.25)
    assert codebook.scores.tolist() == pytest.approx(
        [0.025 + 0.75 * 1.75, 0.1 + 0.75 * 0.375, 0.05 + 0.75 * 0.375, 0.075 + 0.75 * 0.5]
    )
    assert (codebook.selected().tolist(), float(turnover), codebook.pending) == ([0, 3], 0.5, None)


def head(selection, *overrides):
    sizes = ["model.visual_tokens=4", "model.patches=4", "model.width=8", "semantics.size=2"]
    made = SemanticHead("mtm", load_recipe("smoke", [*sizes, f"semantics.selection.mtm={selection}", *overrides]))
    made.codebook.start(FREQUENCIES)
    return made


@pytest.mark.parametrize(
    ("selection", "renormalise", "expected"),
    [
        ("none", False, sum(t * math.log(t / q) for t, q in zip((0.4, 0.2, 0.3, 0.1), (0.1, 0.2, 0.3, 0.4)))),
        ("static", False, 0.2 * math.log(0.2 * 3) + 0.1 * math.log(0.1 * 1.5)),
        ("dynamic", False, 0.2 * math.log(0.2 * 3) + 0.1 * math.log(0.1 * 1.5)),
        ("dynamic", True, 2 / 3 * math.log(2) + 1 / 3 * math.log(0.5)),
    ],
)
def test_equation_7(selection, renormalise, expected):
    predictor = head(selection, f"semantics.renormalise={renormalise}")
    predictor.predict.output.weight.data.zero_()
    predictor.predict.output.bias.data = torch.tensor([1.0, 2, 3, 4]).log()[predictor.codebook.tokens]
    loss, mass = predictor.loss(torch.randn(1, 8), draw_weights("mean", 1, 4), torch.tensor([[0.4, 0.2, 0.3, 0.1]]))
    assert (loss.item(), float(mass)) == pytest.approx((expected, 1 if selection == "none" else 0.3), abs=1e-6)


def test_validation_leaves_the_codebook_alone():
    predictor = head("dynamic").eval()
    predictor.loss(torch.randn(1, 8), draw_weights("mean", 1, 4), FREQUENCIES[None])
    assert predictor.codebook.pending is None


@pytest.mark.parametrize("mode", ["mean", "sample", "weighted", "block"])
def test_only_the_mean_head_ignores_the_weights(mode):
    predictor, states = head("none", f"semantics.mode={mode}"), torch.randn(1, 8).expand(2, -1)
    assert torch.allclose(*predictor(states, torch.eye(4)[:2])) == (mode == "mean")
