"""Tasks that predict the image classifier's output for what is masked: MRM and MRC."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vlnlab.models.backbone import Backbone, Readout
from vlnlab.models.layers import Head
from vlnlab.tasks.masking import mask_objects, mask_steps, mask_views
from vlnlab.tasks.task import Batch, Materials, Task
from vlnlab.world.atlas import Atlas
from vlnlab.world.types import Episodes


def _divergence(logits: Tensor, target_logits: Tensor) -> Tensor:
    """Summed over rows."""
    target = target_logits.float().log_softmax(1)
    return functional.kl_div(logits.float().log_softmax(1), target, reduction="sum", log_target=True)


class MaskedRegions(Task):
    """HAMT's: the view faced at masked steps."""

    name = "mrm"
    needs = ("view_classes",)

    def head(self) -> nn.Module:
        assert self.model.view_classes is not None
        return Head(self.model.width, self.model.view_classes)

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        assert materials.logits is not None
        batch, _ = self.walk(materials, episodes, episodes.path, finished=True)
        batch, nodes, views = mask_steps(batch, self.settings.mask[self.name], generator)
        return batch.but(labels={"logits": materials.logits.gather(nodes, views)})

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        return {"loss": _divergence(head(out.trail), batch.labels["logits"]) / len(batch.labels["logits"])}


class RegionHeads(nn.Module):
    """Objects share the views' classifier when they have the same classes."""

    def __init__(self, width: int, view_classes: int, object_classes: int | None) -> None:
        super().__init__()
        self.views = Head(width, view_classes)
        self.objects = Head(width, object_classes) if object_classes and object_classes != view_classes else None

    def forward(self, states: Tensor, kind: str) -> Tensor:
        return (self.objects if kind == "objects" and self.objects else self.views)(states)


class MaskedRegionClasses(Task):
    """DUET's: masked views and objects of the last panorama."""

    name = "mrc"
    needs = ("view_classes",)

    def head(self) -> nn.Module:
        assert self.model.view_classes is not None
        return RegionHeads(self.model.width, self.model.view_classes, self.model.object_classes)

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        assert materials.logits is not None
        objects, rate = materials.simulator.objects, self.settings.mask[self.name]
        batch, _ = self.walk(materials, episodes, episodes.path if objects else self.prefixes(episodes, generator))
        batch, nodes, views = mask_views(batch, rate, generator)
        labels = {"views": materials.logits.gather(nodes, views)}
        if objects and self.model.object_classes:
            batch, nodes, columns = mask_objects(batch, rate, generator)
            labels["objects"] = objects.logits(nodes, columns)
        return batch.but(labels=labels)

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        parts = [_divergence(head(getattr(out, kind), kind), target) for kind, target in batch.labels.items()]
        return {"loss": torch.stack(parts).sum() / sum(len(target) for target in batch.labels.values())}
