from vlnlab.core.registry import registered
from vlnlab.models.backbone import Backbone
from vlnlab.models.duet import Duet
from vlnlab.models.hamt import Hamt
from vlnlab.settings.model import ModelSettings

BACKBONES: dict[str, type[Backbone]] = {"hamt": Hamt, "duet": Duet}


def build_backbone(name: str, model: ModelSettings) -> Backbone:
    backbone = registered(BACKBONES, name, "backbone")(model)
    if model.aligned_init:
        backbone.align()
    return backbone
