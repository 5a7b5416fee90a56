"""`vlnlab run`, as one of several processes. Each leaves its weights in the run folder at the end of each stage."""

import os
import signal
import sys

import torch

from vlnlab.cli.main import main
from vlnlab.training.stage import StageModule

start = StageModule.on_train_batch_start


def perhaps_signalled(module, *arguments):
    if (module.global_rank, module.stage, module.step) == (1, "finetune", 7) and os.environ.get("SIGNAL"):
        os.kill(os.getpid(), signal.Signals[os.environ["SIGNAL"]])
    start(module, *arguments)


def leave_weights(module):
    torch.save(module.agent.state_dict(), f"{module.recipe.out}/{module.stage}-{module.global_rank}.pt")


if __name__ == "__main__":
    StageModule.on_train_batch_start, StageModule.on_train_end = perhaps_signalled, leave_weights
    main(["run", *sys.argv[1:]])
