"""Tiny copies of the image models, with random weights, saved as their publishers save them."""

import sys
from collections import OrderedDict
from types import ModuleType
from unittest.mock import patch

import torch
import transformers as hub
from torch import nn

TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZE = {"image_size": 32, "patch_size": 8}
CODES = 40


def save_networks(folder):
    torch.manual_seed(0)
    square, short = {"size": {"height": 32, "width": 32}}, {"size": {"shortest_edge": 32}, "crop_size": 32}
    bounded = {"size": {"shortest_edge": 64, "longest_edge": 128}}
    labels = {"id2label": dict(enumerate(["wall", "chair", "sofa, couch", "bed"]))}
    stages = ["stage1", "stage2", "stage3", "stage4"]
    swin = hub.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_features=stages)
    resnet = hub.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=stages[-1:])
    decoder = {"encoder_layers": 1, "decoder_layers": 2, "num_queries": 4, **labels}
    widths = dict.fromkeys(["feature_size", "mask_feature_size", "hidden_dim", "dim_feedforward"], 32)
    models = {
        "clip": (
            hub.CLIPModel(hub.CLIPConfig(text_config=TOWER, vision_config=TOWER | SIZE, projection_dim=12)),
            hub.CLIPImageProcessor(**short),
        ),
        "vit": (
            hub.ViTForImageClassification(hub.ViTConfig(**TOWER, **SIZE, num_labels=5)),
            hub.ViTImageProcessor(**square),
        ),
        "dinov2": (hub.Dinov2Model(hub.Dinov2Config(**TOWER, **SIZE)), hub.BitImageProcessor(**short)),
        "mask2former": (
            hub.Mask2FormerForUniversalSegmentation(
                hub.Mask2FormerConfig(backbone_config=swin, encoder_feedforward_dim=32, **widths, **decoder)
            ),
            hub.Mask2FormerImageProcessor(**bounded),
        ),
        "detr": (
            hub.DetrForObjectDetection(
                hub.DetrConfig(backbone_config=resnet, d_model=32, encoder_ffn_dim=32, decoder_ffn_dim=32, **decoder)
            ),
            hub.DetrImageProcessor(**bounded),
        ),
        "flava": (
            hub.FlavaImageCodebook(
                hub.FlavaImageCodebookConfig(hidden_size=4, vocab_size=CODES, num_blocks_per_group=1)
            ),
        ),
    }
    for name, parts in models.items():
        for part in parts:
            part.save_pretrained(folder / name)
    _save_dalle(folder, models["flava"][0].state_dict())
    return folder


def _save_dalle(folder, flava):
    """Whole modules, pickled under DALL-E's class names. The encoder has the weights of the FLAVA codebook."""
    modules = {name: ModuleType(name) for name in ("dall_e", "dall_e.encoder", "dall_e.decoder", "dall_e.utils")}

    def declare(module, name):
        setattr(modules[module], name, made := type(name, (nn.Module,), {"__module__": module}))
        return made

    convolution = declare("dall_e.utils", "Conv2d")

    def save(kind, weights):
        whole, block = (declare(f"dall_e.{kind}", kind.title() + ending) for ending in ("", "Block"))
        root = whole()
        for name, values in weights.items():
            *path, leaf = ["blocks", *name.split(".")]
            owner = root
            for part in path:
                if not hasattr(owner, part):
                    made = (
                        convolution()
                        if part == path[-1]
                        else block()
                        if "block_" in part
                        else nn.Sequential(OrderedDict())
                    )
                    owner.add_module(part, made)
                owner = getattr(owner, part)
            owner.register_parameter(leaf, nn.Parameter(values))
        with patch.dict(sys.modules, modules):
            torch.save(root, folder / f"{kind}.pkl", _use_new_zipfile_serialization=kind == "encoder")

    renamed = {"blocks.": "", ".group.": ".", ".path.": ".", ".weight": ".w", ".bias": ".b"}
    for old, new in renamed.items():
        flava = {name.replace(old, new): values for name, values in flava.items()}
    save("encoder", flava)
    shapes = {"input": (4, CODES, 1), "output.conv": (6, 4, 1)}
    shapes |= {f"group_{g}.block_1.res_path.conv_{n}": (4, 4, 3) for g in range(1, 5) for n in range(1, 5)}
    weights = {f"{name}.w": torch.randn(*shape, shape[-1]) / 4 for name, shape in shapes.items()}
    save("decoder", weights | {f"{name}.b": torch.randn(shape[0]) for name, shape in shapes.items()})
