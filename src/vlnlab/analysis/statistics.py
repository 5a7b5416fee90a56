"""Whether a difference between two agents is noise. docs/analysis.md gives the method."""

from dataclasses import dataclass

import numpy as np

_DRAWS = 4000
_DRAWN_TOGETHER = 4_000_000  # cells


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float  # of the 95% interval
    high: float
    covers_seeds: bool  # with one seed on either side, it holds for these two checkpoints alone

    @property
    def is_noise(self) -> bool:
        return not (self.low > 0 or self.high < 0)


def difference(ours: np.ndarray, baseline: np.ndarray, paths: np.ndarray) -> Difference:
    """Of scores [seeds, episodes] on the same episodes. Those with one number in `paths` are drawn together."""
    random, cluster = np.random.default_rng(0), np.unique(paths, return_inverse=True)[1]
    sizes, gaps = np.bincount(cluster), ours.mean(0) - baseline.mean(0)
    mean, total = float(gaps.mean()), len(sizes)
    covers_seeds = min(len(ours), len(baseline)) > 1
    if total < 2:
        return Difference(mean, -np.inf, np.inf, covers_seeds)
    sums, step = np.bincount(cluster, gaps - mean), max(1, _DRAWN_TOGETHER // total)
    picks = (random.integers(total, size=(min(step, _DRAWS - done), total)) for done in range(0, _DRAWS, step))
    errors = np.concatenate([sums[pick].sum(1) / sizes[pick].sum(1) for pick in picks]) * np.sqrt(total / (total - 1))
    if covers_seeds:
        # A seed's luck on single paths shows both in the paths' spread and in the seeds', and must count once.
        luck = sum(_luck(scores, cluster) for scores in (ours, baseline))
        errors *= np.sqrt(max(0, 1 - luck / max(errors.var(), 1e-30)))
        spreads = np.array([scores.mean(1).var(ddof=1) / len(scores) for scores in (ours, baseline)])
        if spreads.any():
            freedom = spreads.sum() ** 2 / (spreads**2 / [len(ours) - 1, len(baseline) - 1]).sum()  # Welch's
            errors += np.sqrt(spreads.sum()) * random.standard_t(freedom, _DRAWS)
    low, high = mean + np.percentile(errors, (2.5, 97.5))
    return Difference(mean, float(low), float(high), covers_seeds)


def _luck(scores: np.ndarray, cluster: np.ndarray) -> float:
    """The variance of the grand mean that is due neither to the seeds nor to the paths, but to their pairing."""
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    sums = np.stack([np.bincount(cluster, row) for row in residuals])
    seeds, paths = sums.shape
    return float((sums**2).sum() / (seeds * (seeds - 1)) * paths / (paths - 1) / scores.shape[1] ** 2)
