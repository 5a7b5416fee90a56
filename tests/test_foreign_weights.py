"""Weights from the authors' pretraining files, from LXMERT and from the hub."""

import pytest
import tiny
import torch
import transformers

from vlnlab.experiment.checkpoint import Checkpoint
from vlnlab.models.foreign import strip_prefixes
from vlnlab.models.packing import Layout
from vlnlab.models.pretrained import adopt_sizes, hub_weights
from vlnlab.models.text import TextEncoder
from vlnlab.settings.model import ModelSettings, TextSettings


def trunk(golden, case):
    return strip_prefixes(torch.load(golden / "parity" / case / "checkpoint.pt")["vln_bert"]["state_dict"])


def head(name, width, outputs, last=3, inputs=None):
    shapes = {"0.weight": (width, inputs or width), "0.bias": (width,), "2.weight": (width,), "2.bias": (width,)}
    shapes |= {f"{last}.weight": (outputs, width), f"{last}.bias": (outputs,)}
    return {f"{name}.{key}": torch.randn(shape) for key, shape in shapes.items()}


def word_head(name, words):
    width = words.shape[1]
    parts = {
        "dense.weight": (width, width),
        "dense.bias": (width,),
        "LayerNorm.weight": (width,),
        "LayerNorm.bias": (width,),
    }
    made = {f"{name}.predictions.transform.{key}": torch.randn(shape) for key, shape in parts.items()}
    return made | {f"{name}.predictions.bias": torch.randn(len(words)), f"{name}.predictions.decoder.weight": words}


@pytest.fixture
def sig_pretraining(golden):
    weights = trunk(golden, "sig_r2r")
    heads = {key: weights.pop(key) for key in list(weights) if key.startswith(("next_action", "mapwig_head"))}
    heads |= word_head("mlm_head", weights["embeddings.word_embeddings.weight"])
    heads |= head("regress_action.net", 33, 3, 4) | head("sprel_head.net", 33, 2, 4, 66) | head("itm_head.net", 33, 1)
    heads |= head("image_classifier.net", 33, 1000) | head("mpp_head.net", 33, 64)
    heads |= head("mim_head.net", 33, 8192) | head("mim_head.map_weight", 33, 33, inputs=196)
    return {f"module.bert.{key}": value for key, value in weights.items()} | heads


@pytest.fixture
def convert(cli, tmp_path):
    def run(weights, recipe="sig-hamt-r2r", heads=3, runner=cli):
        torch.save(weights, tmp_path / "theirs.pt")
        return runner(
            "checkpoint",
            "import",
            tmp_path / "theirs.pt",
            "--recipe",
            recipe,
            "--heads",
            heads,
            "--out",
            tmp_path / "ours.ckpt",
        )

    return run


def test_a_pretraining_file_keeps_every_head(sig_pretraining, convert, tmp_path):
    assert "dropped mlm_head.predictions.decoder.weight: tied" in convert(sig_pretraining).err
    checkpoint = Checkpoint.load(tmp_path / "ours.ckpt")
    heads = checkpoint.agent().heads
    assert checkpoint.stage == "pretrain" and len(heads) == 9
    assert [(heads[name].mode, heads[name].codebook.selection) for name in ("mtm", "mpm")] == [
        ("block", "dynamic"),
        ("mean", "static"),
    ]
    assert torch.equal(heads["sprel"].output.weight, sig_pretraining["sprel_head.net.4.weight"])


def test_an_import_is_strict(sig_pretraining, convert, cli):
    assert "unknown key extra.weight" in convert(sig_pretraining | {"extra.weight": torch.zeros(1)}, runner=cli.fails)
    assert "Choose a hamt recipe" in convert(sig_pretraining, "duet-r2r", runner=cli.fails)
    assert "--heads" in convert(sig_pretraining, heads=12, runner=cli.fails)
    del sig_pretraining["next_action.net.4.bias"]
    assert "lacks backbone.action.output.bias" in convert(sig_pretraining, runner=cli.fails)


def test_lxmert_fills_the_text_and_both_branches(golden, houses, cli, tmp_path):
    weights = {k: v for k, v in trunk(golden, "hamt_r2r").items() if k.startswith(("embeddings", "encoder"))}
    words, query = (
        weights["embeddings.word_embeddings.weight"],
        weights["encoder.x_layers.1.visual_attention.att.query.weight"],
    )
    lxmert = {f"module.bert.{key}": value for key, value in weights.items()} | word_head("module.cls", words)
    torch.save(lxmert | {"module.bert.pooler.dense.bias": torch.zeros(3)}, tmp_path / "lxmert.pth")
    sizes = [
        f"model.width={words.shape[1]}",
        f"model.text.vocabulary={len(words)}",
        f"model.feedforward={len(weights['encoder.layer.0.intermediate.dense.bias'])}",
    ]
    frozen = ["until=pretrain", "pretrain.learning_rate=0", f"lxmert={tmp_path / 'lxmert.pth'}", f"out={tmp_path}"]
    cli("run", "duet-r2r", *tiny.on_houses(houses), *tiny.SIZES, *tiny.few_steps(), *sizes, *frozen)
    state = Checkpoint.load(tmp_path / "checkpoints/best.ckpt").state_dict
    assert all(
        torch.equal(state[f"backbone.{branch}.layers.1.cross.query.weight"], query) for branch in ("local", "coarse")
    )
    assert torch.equal(state["backbone.text.base.words.weight"], words)
    assert torch.equal(state["heads.mlm.bias"], lxmert["module.cls.predictions.bias"])


@pytest.mark.parametrize("family", ["Bert", "XLMRoberta"])
@torch.no_grad()
def test_hub_text_layers_compute_what_the_hub_model_does(tmp_path, family):
    sizes = {
        "vocab_size": 50,
        "hidden_size": 12,
        "num_attention_heads": 3,
        "intermediate_size": 20,
        "num_hidden_layers": 3,
    }
    config = getattr(transformers, f"{family}Config")(**sizes, layer_norm_eps=1e-3, initializer_range=0.3)
    theirs = getattr(transformers, f"{family}Model")(config).eval()
    theirs.save_pretrained(tmp_path)

    model = ModelSettings(width=12, text=TextSettings(init=str(tmp_path), layers=2, cached=True))
    adopt_sizes(model.text)
    ours, weights = TextEncoder(model).train(), hub_weights(str(tmp_path), "hamt")
    ours.load_state_dict({name: weights[f"backbone.text.{name}"] for name in ours.state_dict()})
    ids = torch.tensor([[5, 9, 7, 30], [4, 8, -1, -1]])
    expected = torch.cat([theirs(row[row >= 0][None], output_hidden_states=True).hidden_states[2][0] for row in ids])
    torch.testing.assert_close(ours.base(ids, Layout.of(ids >= 0)), expected, atol=1e-5, rtol=0)
    ours.memorise(ids.flip(0), tmp_path)
    ours.base.words.weight.zero_()  # only remembered values can still be right
    torch.testing.assert_close(ours(ids).tokens, expected, atol=1e-5, rtol=0)
