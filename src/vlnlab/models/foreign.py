"""Other projects' parameter names, as ours. No other file knows them."""

import re

import torch
from torch import Tensor

Weights = dict[str, Tensor]
Rules = list[tuple[str, str]]

_TEXT: Rules = [
    (r"^embeddings\.word_embeddings", "backbone.text.base.words"),
    (r"^embeddings\.position_embeddings", "backbone.text.base.positions"),
    (r"^embeddings\.LayerNorm", "backbone.text.base.norm"),
    (r"^(lang_)?encoder\.layer\.", "backbone.text.base.layers."),
]
_HEADS: Rules = [
    (r"^(mlm_head|cls)\.predictions\.transform\.dense", "heads.mlm.hidden"),
    (r"^(mlm_head|cls)\.predictions\.transform\.LayerNorm", "heads.mlm.norm"),
    (r"^(mlm_head|cls)\.predictions\.bias", "heads.mlm.bias"),
    (r"^regress_action", "heads.sar"),
    (r"^(sprel|itm)_head", r"heads.\1"),
    (r"^mim_head", "heads.mtm"),
    (r"^mpp_head", "heads.mpm"),
    (r"^m?apwig_head", "heads.apig"),
    (r"^(heads\.(mtm|mpm|apig))\.net", r"\1.predict.net"),
    (r"\.map_weight\.", ".weights.net."),
    (r"^state2value\.0", "critic.hidden"),
    (r"^state2value\.3", "critic.output"),
]
_BACKBONES: dict[str, Rules] = {
    "hamt": [
        (r"^encoder\.x_layers", "backbone.layers"),
        (r"^img_embeddings", "backbone.observation"),
        (r"^hist_embeddings", "backbone.history"),
        (r"^obj_embeddings", "backbone.objects"),
        (r"history\.cls_token", "history.start"),
        (r"history\.type_embedding\.weight", "history.kind"),
        (r"history\.position_embeddings", "history.steps"),
        (r"\.pano_encoder\.layer\.", ".panorama."),
        (r"\.visual_encoder\.ff_layer\.1", ".features.hidden"),
        (r"\.visual_encoder\.ff_layer\.4", ".features.output"),
        (r"\.visual_encoder\.norm", ".features.norm"),
        (r"^next_action", "backbone.action"),
        (r"^ref_object", "backbone.grounding"),
        (r"^image_classifier", "heads.mrm"),
    ],
    "duet": [
        (r"^img_embeddings", "backbone.panorama"),
        (r"\.pano_encoder\.norm", ".final_norm"),
        (r"\.pano_encoder\.layers", ".layers"),
        (r"\.self_attn\.out_proj", ".attention.output"),
        (r"\.norm1\.", ".attention.norm."),
        (r"\.norm2\.", ".feedforward.norm."),
        (r"\.linear1\.", ".feedforward.expand."),
        (r"\.linear2\.", ".feedforward.output."),
        (r"^global_encoder\.gmap_step_embeddings", "backbone.steps"),
        (r"^global_encoder\.sprel_linear\.weight", "backbone.distance_weight"),
        (r"^global_(encoder(?=\.(encoder|gmap))|sap_head)", r"backbone.coarse.\1"),
        (r"^local_(encoder|sap_head)", r"backbone.local.\1"),
        (r"\.encoder\.encoder\.x_layers", ".layers"),
        (r"\.encoder\.(gmap|vp)_pos_embeddings\.0", ".position.linear"),
        (r"\.encoder\.(gmap|vp)_pos_embeddings\.1", ".position.norm"),
        (r"\.sap_head", ".action"),
        (r"^sap_fuse_linear", "backbone.balance"),
        (r"^og_head", "backbone.grounding"),
        (r"^image_classifier", "heads.mrc.views"),
        (r"^obj_classifier", "heads.mrc.objects"),
    ],
}
_INPUTS = {
    "img": "image",
    "ang": "angle",
    "pos": "box",
    "loc": "place",
    "obj": "object_image",
    "pano_img": "panorama_image",
    "pano_ang": "panorama_angle",
}
_INNER: Rules = [
    *((rf"\.{theirs}_linear\.", f".{ours}.linear.") for theirs, ours in _INPUTS.items()),
    *((rf"\.{theirs}_layer_norm\.", f".{ours}.norm.") for theirs, ours in _INPUTS.items()),
    (r"\.layer_norm\.", ".norm."),
    (r"\.nav_type_embedding", ".roles"),
    # A cross layer's streams take BERT's names first, and then ours along with every other layer.
    (r"\.visual_attention\.att\.", ".cross."),
    (r"\.visual_attention\.", ".cross."),
    (r"\.(lang|visn)_self_att\.", r".\1.attention."),
    (r"\.(lang|visn)_inter\.", r".\1.intermediate."),
    (r"\.(lang|visn)_output\.", r".\1.output."),
    (r"\.lang\.", ".text."),
    (r"\.visn\.", ".vision."),
    (r"\.attention\.self\.", ".attention."),
    (r"\.(attention|cross)\.output\.dense", r".\1.output"),
    (r"\.(attention|cross)\.output\.LayerNorm", r".\1.norm"),
    (r"\.intermediate\.dense", ".feedforward.expand"),
    (r"\.output\.dense", ".feedforward.output"),
    (r"\.output\.LayerNorm", ".feedforward.norm"),
    (r"\.net\.0\.", ".hidden."),
    (r"\.net\.2\.", ".norm."),
    (r"\.net\.[34]\.", ".output."),
]
_VISUAL_KIND = {"hamt": "backbone.observation.kind", "duet": "backbone.panorama.kind"}
_CROSS_STACKS = {"hamt": ["encoder"], "duet": ["local_encoder.encoder", "global_encoder.encoder"]}
# Keys that hold nothing a result depends on.
REDUNDANT = {
    r"predictions\.decoder\.": "tied to the word table",
    r"(position|token_type)_ids$": "a constant",
    r"sprel_linear\.bias$": "cancels in the softmax",
}


def strip_prefixes(weights: Weights) -> Weights:
    return {re.sub(r"^(module\.)?((vln_)?bert\.)?", "", key): value for key, value in weights.items()}


def released_backbone(weights: Weights) -> str | None:
    """Which backbone one of the authors' files holds."""
    prefixes = {key.split(".")[0] for key in weights}
    return "duet" if "global_encoder" in prefixes else "hamt" if "hist_embeddings" in prefixes else None


def translate(weights: Weights, backbone: str) -> tuple[Weights, dict[str, str]]:
    """An agent's state under our names, and the foreign key that each came from."""
    rules = _TEXT + _BACKBONES.get(backbone, []) + _HEADS + _INNER
    ours: Weights = {}
    origins: dict[str, str] = {}
    for key, value in weights.items():
        name = key
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        if key == "embeddings.token_type_embeddings.weight":
            # The second row marks visual tokens; XLM-R has only one.
            made = {"backbone.text.base.kind": value[0], _VISUAL_KIND.get(backbone, key): value[-1]}
        elif match := re.fullmatch(r"(.*)\.self_attn\.in_proj_(weight|bias)", name):
            query, rest = value.tensor_split([len(value) // 3])
            made = {f"{match[1]}.attention.query.{match[2]}": query, f"{match[1]}.attention.key_value.{match[2]}": rest}
        else:
            made = {name: value.squeeze() if name.endswith((".start", ".kind", ".distance_weight")) else value}
        ours |= made
        origins |= dict.fromkeys(made, key)
    for name in [name for name in ours if ".key." in name and name.replace(".key.", ".value.") in ours]:
        joined = name.replace(".key.", ".key_value.")
        ours[joined] = torch.cat([ours.pop(name), ours.pop(name.replace(".key.", ".value."))])
        origins[joined] = origins[name]
    return ours, origins


def from_lxmert(weights: Weights, backbone: str) -> Weights:
    """Its text encoder, its MLM head, and its cross layers in every stack of them."""
    weights = strip_prefixes(weights)
    used = {k: v for k, v in weights.items() if k.startswith(("embeddings.", "encoder.layer.", "cls.predictions."))}
    for stack in _CROSS_STACKS.get(backbone, []):
        used |= {stack + k.removeprefix("encoder"): v for k, v in weights.items() if k.startswith("encoder.x_layers.")}
    return translate(used, backbone)[0]
