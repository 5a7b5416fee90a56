"""Per-episode navigation scores [B] of walked paths [B, P]. Rates are fractions; distances are metres."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from vlnlab.core.rows import last, pick
from vlnlab.world.atlas import Atlas
from vlnlab.world.dtw import SUCCESS_METRES, prefix_ndtw
from vlnlab.world.types import Episodes

Scores = dict[str, Tensor]
IN_METRES = ("tl", "ne", "gp")


def path_length(atlas: Atlas, paths: Tensor) -> Tensor:
    return atlas.distance(paths[:, :-1], paths[:, 1:]).nan_to_num(posinf=0).sum(1)


def efficiency(ideal: Tensor, travelled: Tensor) -> Tensor:
    """The weight that turns a success into SPL."""
    return ideal / torch.maximum(ideal, travelled).clamp(min=0.01)


def coverage_length_score(atlas: Atlas, paths: Tensor, reference: Tensor) -> Tensor:
    nearness = torch.exp(-atlas.distance_to_nearest(reference, paths) / SUCCESS_METRES)
    coverage = nearness.sum(1) / (reference >= 0).sum(1)
    expected = coverage * path_length(atlas, reference)
    length_score = expected / (expected + (expected - path_length(atlas, paths)).abs())
    return coverage * length_score.nan_to_num(nan=1)


def route_scores(atlas: Atlas, paths: Tensor, episodes: Episodes) -> Scores:
    """R2R, R4R and RxR: end within 3 m of the reference path's end, and keep to that path."""
    to_goal = atlas.distance(paths, last(episodes.path)[:, None])
    error, travelled = atlas.distance(last(paths), last(episodes.path)), path_length(atlas, paths)
    success = (error < SUCCESS_METRES).double()
    ndtw = prefix_ndtw(atlas, paths, episodes.path)[:, -1]
    return {
        "tl": travelled,
        "ne": error,
        "sr": success,
        "osr": (to_goal.amin(1) < SUCCESS_METRES).double(),
        "spl": success * efficiency(to_goal[:, 0], travelled),
        "spl_path": success * efficiency(path_length(atlas, episodes.path), travelled),
        "ndtw": ndtw,
        "sdtw": success * ndtw,
        "cls": coverage_length_score(atlas, paths, episodes.path),
    }


def _on_goal(paths: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
    """Whether a path ends on a goal, and whether it ever stands on one."""
    on_goal = ((paths[:, :, None] == goals[:, None]) & (goals[:, None] >= 0)).any(2)
    return pick(on_goal, (paths >= 0).sum(1) - 1).double(), on_goal.any(1).double()


def dialog_scores(atlas: Atlas, paths: Tensor, episodes: Episodes) -> Scores:
    """CVDN: get nearer to the goal room."""
    ends = torch.stack([episodes.start, last(paths)], 1)
    ideal, error = atlas.distance_to_nearest(ends, episodes.goals).unbind(1)
    travelled = path_length(atlas, paths)
    success, oracle = _on_goal(paths, episodes.goals)
    weighted = success * efficiency(ideal, travelled)
    return {
        "tl": travelled,
        "ne": error,
        "gp": ideal - error,
        "sr": success,
        "osr": oracle,
        # The official evaluator gives full marks for staying put at the goal; HAMT's gives none.
        "spl": torch.where((ideal == 0) & (travelled == 0), success, weighted),
        "spl_path": weighted,
    }


def remote_object_scores(atlas: Atlas, paths: Tensor, episodes: Episodes, found: Tensor) -> Scores:
    """REVERIE: end where the target is visible, and name it."""
    travelled = path_length(atlas, paths)
    success, oracle = _on_goal(paths, episodes.goals)
    weight = efficiency(atlas.distance(episodes.start, last(episodes.path)), travelled)
    return {
        "tl": travelled,
        "sr": success,
        "osr": oracle,
        "spl": success * weight,
        "spl_path": success * efficiency(path_length(atlas, episodes.path), travelled),
        "rgs": found.double(),
        "rgspl": found * weight,
    }


def scenario_scores(atlas: Atlas, paths: Tensor, episodes: Episodes, found: Tensor) -> Scores:
    """SOON: any node with a box of the target stands in for the annotated goal."""
    end, annotated, travelled = last(paths), last(episodes.path), path_length(atlas, paths)
    goal = torch.where(_on_goal(paths, episodes.goals)[0] > 0, end, annotated)
    nearest = pick(paths, atlas.distance(paths, annotated[:, None]).argmin(1))
    ideal, error = atlas.distance(episodes.start, goal), atlas.distance(end, goal)
    success, weight = (error < SUCCESS_METRES).double(), efficiency(ideal, travelled)
    return {
        "tl": travelled,
        "ne": error,
        "gp": ideal - error,
        "sr": success,
        "osr": (atlas.distance(nearest, goal) < SUCCESS_METRES).double(),
        "spl": success * weight,
        "rgs": found.double(),
        "rgspl": found * weight,
    }


def reported(name: str, values: Tensor) -> Tensor:
    """Rates in percent."""
    return values if name in IN_METRES else values * 100


def summarise(totals: dict[str, Tensor], episodes: int) -> dict[str, float]:
    """Sums over episodes to the reported means."""
    return {"episodes": episodes} | {name: float(reported(name, x.double() / episodes)) for name, x in totals.items()}


def monitored(means: Mapping[str, float], names: Iterable[str]) -> float:
    """What picks checkpoints and trials. Higher is better, so the lengths count against it."""
    return sum(means[name] * (-1 if name in ("tl", "ne") else 1) for name in names)
