"""Tasks on one decision: SAP, SAR, SPREL and OG."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vlnlab.agent.choosers import column_of
from vlnlab.agent.imitation import grounding_loss
from vlnlab.core.geometry import VIEWS, view_angles, wrap
from vlnlab.core.rows import compact, last, pick
from vlnlab.models.backbone import Backbone, Readout, Want
from vlnlab.models.layers import Head
from vlnlab.tasks.masking import blank_at_random
from vlnlab.tasks.task import Batch, Materials, Task
from vlnlab.world.atlas import Atlas
from vlnlab.world.expert import best_option, next_on_path, shortest_costs, target_object
from vlnlab.world.types import Episodes


class StepTask(Task):
    def blanked(self, batch: Batch, generator: torch.Generator, training: bool) -> Batch:
        return blank_at_random(batch, generator) if training and self.settings.blank else batch


class ActionPrediction(StepTask):
    """The next node of the path; after a walk off the path, the expert's. Every policy is trained."""

    name = "sap"

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        atlas, paths = materials.simulator.atlas, self.prefixes(episodes, generator)
        place, choice = torch.rand(2, len(episodes), generator=generator)
        strays = choice < self.settings.off_path_share
        if strays.any():
            anywhere = atlas.scan_start[episodes.start] + (place * atlas.scan_size[episodes.start]).long()
            wandering = atlas.shortest_paths(episodes.start, anywhere).masked_fill(~strays[:, None], -1)
            paths = compact(torch.cat([paths.masked_fill(strays[:, None], -1), wandering], 1))
        batch, ends = self.walk(materials, episodes, paths)
        labels = {"next": next_on_path(episodes.path, ends), "strays": strays, "goals": episodes.goals}
        return self.blanked(batch, generator, training).but(want=Want(policy=True), labels=labels)

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        node, labels, losses = batch.pano.node[batch.current], batch.labels, []
        for policy in out.policies.values():
            expert = best_option(shortest_costs(atlas, node, policy.options, labels["goals"]), policy.legal)
            target = torch.where(labels["strays"], pick(policy.options, expert), labels["next"])
            losses.append(functional.cross_entropy(policy.logits, column_of(policy, target)))
        return {"loss": torch.stack(losses).sum()}


class ActionRegression(StepTask):
    """The next move's heading and elevation, and the share of the way that is done."""

    name = "sar"

    def head(self) -> nn.Module:
        return Head(self.model.width, 3, self.model.dropout)

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        atlas = materials.simulator.atlas
        batch, ends = self.walk(materials, episodes, self.prefixes(episodes, generator))
        moves, column = atlas.edge(ends.node, next_on_path(episodes.path, ends))
        heading, elevation = atlas.neighbour_angles[ends.node, column].unbind(1)
        turn = torch.stack([wrap(heading - view_angles(ends.facing)[:, 0]), elevation], 1) * moves[:, None]
        whole, left = atlas.distance(torch.stack([episodes.start, ends.node]), last(episodes.path)).float()
        progress = torch.where(moves, (1 - left / whole.clamp(min=0.1)) * (ends.step > 0), 1)
        labels = {"values": torch.cat([turn, progress[:, None]], 1)}
        return self.blanked(batch, generator, training).but(want=Want(summary=True), labels=labels)

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        return {"loss": functional.mse_loss(head(out.summary).float(), batch.labels["values"])}


class SpatialRelations(StepTask):
    """The angles from one view to each of the others."""

    name = "sprel"

    def head(self) -> nn.Module:
        return Head(self.model.width, 2, self.model.dropout, inputs=2 * self.model.width)

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        batch, _ = self.walk(materials, episodes, self.prefixes(episodes, generator))
        # A neighbour's token stands for its view here, so it takes the angles of that view's centre.
        pano = batch.pano.but(neighbour_angles=view_angles(batch.pano.neighbour_views))
        shown = pano[batch.current].view_columns() >= 0
        walk, view = shown.nonzero(as_tuple=True)
        anchor = torch.rand(shown.shape, generator=generator).masked_fill(~shown, -1).argmax(1)[walk]
        labels = {
            "anchor": (shown.flatten().cumsum(0) - 1)[walk * VIEWS + anchor],
            "angles": wrap(view_angles(view) - view_angles(anchor)),
        }
        return self.blanked(batch.but(pano=pano), generator, training).but(want=Want(views=shown), labels=labels)

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        assert out.views is not None
        pairs = torch.cat([out.views.index_select(0, batch.labels["anchor"]), out.views], 1)
        return {"loss": functional.mse_loss(head(pairs).float(), batch.labels["angles"])}


class ObjectGrounding(Task):
    """The target among the objects at a goal. One that is missing adds no loss, but counts in the mean."""

    name = "og"
    needs = ("object_width",)

    def prepare(self, materials: Materials, episodes: Episodes, generator: torch.Generator, training: bool) -> Batch:
        batch, ends = self.walk(materials, episodes, episodes.path)
        assert batch.pano.objects is not None
        target = target_object(episodes, ends, batch.pano.objects.present[batch.current])
        return batch.but(want=Want(grounding=True), labels={"object": target})

    def loss(self, head: nn.Module, out: Readout, batch: Batch, backbone: Backbone, atlas: Atlas) -> dict[str, Tensor]:
        assert out.grounding is not None
        return {"loss": grounding_loss(out.grounding, batch.labels["object"]) / len(batch.current)}
