"""Pretraining: one proxy task a step."""

from vlnlab.tasks.task import Batch
from vlnlab.training.data import PretrainData
from vlnlab.training.stage import Figures, Part, StageModule


class PretrainModule(StageModule):
    stage = "pretrain"
    data: PretrainData

    def proxy_losses(self, batch: Batch) -> Figures:
        backbone = self.agent.backbone
        readout = backbone(batch.tokens, batch.pano, batch.current, batch.at, batch.want)
        task, head = self.data.tasks[batch.task], self.agent.heads[batch.task]
        figures = task.loss(head, readout, batch, backbone, self.simulator.atlas)
        return {f"{batch.task}/{name}": value for name, value in figures.items()}

    def parts(self, batch: Batch) -> list[Part]:
        def part() -> Figures:
            figures = self.proxy_losses(batch)
            return {"loss": figures[f"{batch.task}/loss"]} | figures

        return [part]
