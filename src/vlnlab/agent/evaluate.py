"""Greedy predictions, and the baselines that need no model."""

import torch
from torch import Tensor
from tqdm import tqdm

from vlnlab.agent.choosers import greedy
from vlnlab.agent.rollout import Chooser, Rollout, rollout
from vlnlab.core.geometry import view_angles
from vlnlab.core.memory import reuse_freed_memory
from vlnlab.core.rows import count, pick
from vlnlab.data.records import Prediction
from vlnlab.data.split import Split
from vlnlab.data.submission import Answers
from vlnlab.models.backbone import Backbone, Want
from vlnlab.world.simulator import Simulator
from vlnlab.world.types import Episodes

_OPTIONS_KEPT = 5


def evaluation_batches(episodes: Episodes, size: int) -> list[Episodes]:
    """Like lengths go together, to pad less."""
    return [episodes[rows].trimmed() for rows in count(episodes.tokens).argsort(stable=True).split(size)]


def answers_for(split: Split, episodes: Episodes, paths: Tensor) -> Answers:
    """Names the nodes of paths [B, P]."""
    atlas, paths = split.atlas, paths.cpu()
    angles = view_angles(atlas.facings(paths, episodes.facing.cpu()).double()).tolist()
    return {
        row: Prediction(split.records[row].id, [atlas.viewpoints[node] for node in path[:length]], faced[:length])
        for row, path, length, faced in zip(episodes.index.tolist(), paths.tolist(), count(paths).tolist(), angles)
    }


@torch.no_grad()
def predict_batch(
    backbone: Backbone, simulator: Simulator, split: Split, episodes: Episodes, choose: Chooser = greedy
) -> Answers:
    objects = simulator.objects
    run = rollout(backbone, simulator, episodes, choose, Want(policy=True, grounding=objects is not None))
    answers = answers_for(split, episodes, run.paths)
    _note_decisions(split, run, list(answers.values()))
    if objects is not None and run.readout.grounding is not None:
        grounding, node = run.readout.grounding[run.answers], run.states.node[run.answers]
        column = grounding.logits.argmax(1)
        directions = pick(objects.gather(node).directions, column).tolist()
        for answer, place, row, direction in zip(answers.values(), node.tolist(), column.tolist(), directions):
            if objects.ids[place]:
                answer.object_id, answer.direction = objects.ids[place][row], tuple(direction)
    return answers


def _note_decisions(split: Split, run: Rollout, answers: list[Prediction]) -> None:
    policy, names = run.readout.policy, split.atlas.viewpoints
    chances, columns = policy.logits.softmax(1).topk(min(_OPTIONS_KEPT, policy.options.shape[1]))
    rows = run.states.episode, run.states.node, policy.options.gather(1, columns), chances.double().round(decimals=3)
    for episode, node, options, shares in zip(*(values.tolist() for values in rows)):
        likeliest = {names[option]: share for option, share in zip(options, shares) if share}
        answers[episode].decisions.append((names[node], likeliest))


def predict_split(
    backbone: Backbone,
    simulator: Simulator,
    split: Split,
    batch_size: int,
    choose: Chooser = greedy,
    bf16: bool = False,
) -> Answers:
    device = simulator.atlas.neighbours.device
    answers: Answers = {}
    backbone.eval()
    reuse_freed_memory()
    with torch.autocast(device.type, torch.bfloat16, bf16):
        for batch in tqdm(evaluation_batches(split.episodes, batch_size), desc=split.file.name, unit="batch", delay=2):
            answers |= predict_batch(backbone, simulator, split, batch.to(device), choose)
    return answers


def baseline(split: Split, kind: str, seed: int = 0, moves: int = 5) -> Answers:
    """`expert` takes the shortest way to the nearest goal, `random` makes `moves` moves, `stop` makes none."""
    atlas, episodes = split.atlas, split.episodes
    paths = episodes.start[:, None]
    if kind == "expert":
        split.require_labels("the expert")
        paths = atlas.shortest_paths(
            episodes.start, pick(episodes.goals, atlas.distance(paths, episodes.goals).argmin(1))
        )
    elif kind == "random":
        generator = torch.Generator().manual_seed(seed)
        for _ in range(moves):
            options = atlas.neighbours[paths[:, -1]].masked_fill(paths[:, -1:] < 0, -1)
            draw = torch.rand(options.shape, generator=generator).masked_fill(options < 0, -1)
            paths = torch.cat([paths, pick(options, draw.argmax(1))[:, None]], 1)
    return answers_for(split, episodes, paths)
