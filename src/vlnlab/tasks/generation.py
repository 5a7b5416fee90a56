"""VLN-SIG's tasks, which predict a view's visual tokens: MTM, MPM and APIG."""

import torch
from torch import Tensor, nn

from vlnlab.core.geometry import VIEWS
from vlnlab.models.backbone import Backbone, Readout, Want
from vlnlab.semantics.head import SemanticHead, mode_of
from vlnlab.semantics.weighting import draw_weights
from vlnlab.tasks.masking import hide_views, mask_steps, mask_views
from vlnlab.tasks.task import Batch, Materials, Task
from vlnlab.world.atlas import Atlas
from vlnlab.world.expert import next_on_path
from vlnlab.world.types import Episodes


class SemanticTask(Task):
    needs = ("visual_tokens",)
    reads: str  # the field of the readout

    def head(self) -> nn.Module:
        return SemanticHead(self.name, self.recipe)

    def labels(
        self, materials: Materials, nodes: Tensor, views: Tensor, generator: torch.Generator
    ) -> dict[str, Tensor]:
        assert materials.tokens is not None
        mode = mode_of(self.name, self.recipe)
        stored = materials.tokens.gather(nodes, views, per_patch=mode != "mean")
        weights = draw_weights(mode, len(nodes), self.model.patches or 1, generator)
        return {"weights": weights, "target": stored.mean if mode == "mean" else stored.weighted(weights)}

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        assert isinstance(head, SemanticHead)
        states = getattr(out, self.reads)[batch.labels.get("rows", slice(None))]
        losses, mass = head.loss(states, batch.labels["weights"], batch.labels["target"])
        rows = max(1, len(losses))
        return {"loss": losses.sum() / rows, "retained_mass": mass.sum() / rows}


class MaskedTrajectory(SemanticTask):
    name, reads = "mtm", "trail"

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        batch, _ = self.walk(materials, episodes, episodes.path, finished=True)
        batch, nodes, views = mask_steps(batch, self.settings.mask[self.name], generator)
        return batch.but(labels=self.labels(materials, nodes, views, generator))


class MaskedPanorama(SemanticTask):
    name, reads = "mpm", "views"

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        batch, _ = self.walk(materials, episodes, self.prefixes(episodes, generator))
        batch, nodes, views = mask_views(batch, self.settings.mask[self.name], generator)
        return batch.but(labels=self.labels(materials, nodes, views, generator))


class FutureView(SemanticTask):
    """The view that the next move goes towards. A stop has none."""

    name, reads = "apig", "summary"

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        atlas = materials.simulator.atlas
        batch, ends = self.walk(materials, episodes, self.prefixes(episodes, generator, may_end=False))
        moves, column = atlas.edge(ends.node, next_on_path(episodes.path, ends))
        view = atlas.neighbour_views[ends.node, column]
        if self.settings.apig_hides_target:
            batch = hide_views(batch, view[:, None] == torch.arange(VIEWS))
        labels = self.labels(materials, ends.node[moves], view[moves], generator)
        return batch.but(want=Want(summary=True), labels=labels | {"rows": moves})
