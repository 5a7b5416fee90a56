"""Fine-tuning: a teacher-forced pass, plus A2C or DAgger on a sampled rollout."""

import torch

from vlnlab.agent.a2c import a2c_loss
from vlnlab.agent.choosers import sample
from vlnlab.agent.imitation import expert_loss, future_view_loss, object_loss, teacher_loss
from vlnlab.agent.rollout import Chooser, rollout, teacher_force
from vlnlab.core.rows import last
from vlnlab.experiment.agent import Agent
from vlnlab.models.backbone import Want
from vlnlab.semantics.head import SemanticHead
from vlnlab.training.data import FinetuneData
from vlnlab.training.stage import Figures, Part, StageModule
from vlnlab.world.types import Episodes


class FinetuneModule(StageModule):
    stage = "finetune"

    def __init__(self, agent: Agent, data: FinetuneData) -> None:
        super().__init__(agent, data)
        self.choose: Chooser = sample
        self.tokens = data.inputs.visual_tokens()
        self.grounds = data.simulator.objects is not None

    def parts(self, batch: tuple[Episodes, Episodes]) -> list[Part]:
        settings = self.recipe.finetune
        sampled = self.reinforced if settings.algorithm == "a2c" else self.corrected
        parts: list[Part] = [lambda: self.weighed(self.taught(batch[0]))]
        if settings.rollout_weight and self.step % settings.rollout_every == 0:
            parts.append(lambda: self.weighed(sampled(batch[1])))
        return parts

    def weighed(self, figures: Figures) -> Figures:
        settings = self.recipe.finetune
        weights = {
            "imitation": settings.imitation_weight,
            "apig": settings.imitation_weight * settings.apig_weight,
            # HAMT adds its object loss at full weight; DUET's is part of each rollout's loss.
            "objects": settings.object_weight * (1 if settings.algorithm == "a2c" else settings.imitation_weight),
            "a2c": settings.rollout_weight,
            "dagger": settings.rollout_weight,
            "dagger_objects": settings.rollout_weight * settings.object_weight,
        }
        loss = torch.stack([weights[name] * value for name, value in figures.items()]).sum()
        return {"loss": loss} | {f"{name}/loss": value for name, value in figures.items()}

    def taught(self, episodes: Episodes) -> Figures:
        settings = self.recipe.finetune
        want = Want(policy=True, grounding=self.grounds, summary=settings.apig_weight > 0)
        trace = teacher_force(self.agent.backbone, self.simulator, episodes, want)
        sums = {"imitation": teacher_loss(trace)}
        if want.grounding:
            sums["objects"] = object_loss(trace, at_stop_only=settings.algorithm == "a2c")
        if want.summary:
            head = self.agent.heads["apig"]
            assert isinstance(head, SemanticHead) and self.tokens is not None
            sums["apig"] = future_view_loss(head, self.simulator.atlas, self.tokens, trace)
        return {name: total / len(episodes) for name, total in sums.items()}

    def reinforced(self, episodes: Episodes) -> Figures:
        settings, critic = self.recipe.finetune, self.agent.critic
        assert critic is not None
        run = rollout(self.agent.backbone, self.simulator, episodes, self.choose, Want(policy=True, state=True))
        return {"a2c": a2c_loss(critic, self.simulator.atlas, run, settings.discount, settings.entropy_weight)}

    def corrected(self, episodes: Episodes) -> Figures:
        settings, want = self.recipe.finetune, Want(policy=True, grounding=self.grounds)
        goals = episodes.goals if settings.goal == "any" else last(episodes.path)[:, None]
        stop_at = goals if settings.stop_at_goal else None
        run = rollout(self.agent.backbone, self.simulator, episodes, self.choose, want, stop_at)
        sums = {"dagger": expert_loss(self.simulator.atlas, run, goals, settings.expert)}
        if want.grounding:
            sums["dagger_objects"] = object_loss(run)
        return {name: total / len(episodes) for name, total in sums.items()}
