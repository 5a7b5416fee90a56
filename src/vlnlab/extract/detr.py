"""DETR as its authors published it, without timm: that needs a torchvision which matches torch's exact build."""

from itertools import product
from typing import Any

_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_PARTS = {"conv": "convolution", "bn": "normalization"}


def without_timm(config: Any) -> dict[str, Any]:
    """Options of `from_pretrained` that put a timm ResNet's weights into transformers' own, equal network."""
    from transformers import ResNetConfig

    backbone = getattr(config, "backbone_config", None)
    depths = _DEPTHS.get(getattr(backbone, "backbone", ""))
    if config.model_type != "detr" or depths is None or config.dilation:
        return {}
    config.backbone_config = ResNetConfig(depths=depths, out_indices=[1, 2, 3, 4])
    names = {rf"\.model\.{short}1\.": f".model.embedder.embedder.{part}." for short, part in _PARTS.items()}
    for stage, (number, (short, part)) in product(range(4), enumerate(_PARTS.items())):
        theirs, ours = rf"\.layer{stage + 1}\.(\d+)\.", rf".encoder.stages.{stage}.layers.\1."
        names[rf"{theirs}downsample\.{number}\."] = f"{ours}shortcut.{part}."
        names |= {rf"{theirs}{short}{n + 1}\.": f"{ours}layer.{n}.{part}." for n in range(3)}
    return {"config": config, "key_mapping": names}
