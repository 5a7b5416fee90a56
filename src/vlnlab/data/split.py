"""An annotation file, checked against the graphs and turned into tensors."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vlnlab.core.errors import InputError
from vlnlab.core.geometry import start_view
from vlnlab.core.rows import compact, padded
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.records import Record
from vlnlab.world.atlas import Atlas
from vlnlab.world.types import Episodes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    benchmark: Benchmark
    file: Path
    records: list[Record]
    atlas: Atlas
    episodes: Episodes

    @property
    def labelled(self) -> bool:
        return all(record.goals for record in self.records)

    def require_labels(self, purpose: str) -> None:
        for record in self.records:
            if not record.goals:
                raise InputError(
                    f"{self.file}: episode '{record.id}' has no goal, so it cannot be used for {purpose}. A test "
                    "split's labels are kept by its leaderboard: use a training or validation split, or check "
                    "a test file's form with `vlnlab submission check`."
                )


def load_split(
    benchmark: Benchmark, file: Path, connectivity: Path, boxes: Path | None = None, labels: bool = True
) -> Split:
    records = list(benchmark.read(file))
    if labels:
        benchmark.label(records, file, boxes)
    return make_split(benchmark, file, records, Atlas.load(connectivity, (record.scan for record in records)))


def make_split(benchmark: Benchmark, file: Path, records: list[Record], atlas: Atlas) -> Split:
    """The episodes have no tokens or target objects yet, as scoring needs neither."""
    check_ids(file, Counter(record.id for record in records))
    path = node_paths(atlas, file, records, [record.path for record in records])
    goals = _reachable_goals(atlas, file, records, path[:, 0])
    headings = [benchmark.default_heading if record.heading is None else record.heading for record in records]
    episodes = Episodes(
        index=torch.arange(len(records)),
        tokens=torch.empty(len(records), 0, dtype=torch.long),
        facing=start_view(torch.tensor(headings, dtype=torch.float64)),
        any_facing=torch.tensor([record.heading is None for record in records]),
        path=path,
        goals=goals,
        targets=torch.full_like(goals, -1),
        margin=torch.full((len(records),), benchmark.margin),
        reroute=torch.full((len(records),), benchmark.reroute),
    )
    return Split(benchmark, file, records, atlas, episodes)


def check_ids(file: Path, ids: Counter[str]) -> None:
    if not ids:
        raise InputError(f"{file}: holds no instructions. Check that this is the right file.")
    [(name, times)] = ids.most_common(1)
    if times > 1:
        raise InputError(f"{file}: episode id '{name}' occurs {times} times. Give each episode its own id.")


def _nodes(atlas: Atlas, file: Path, records: list[Record], names: list[list[str]]) -> Tensor:
    rows = []
    for record, viewpoints in zip(records, names):
        try:
            rows.append([atlas.nodes[record.scan][viewpoint] for viewpoint in viewpoints])
        except KeyError as error:
            raise InputError(
                f"{file}: episode '{record.id}' names viewpoint {error}, which the graph of scan "
                f"'{record.scan}' does not include. Repair the record, or use the graphs it was made with."
            ) from None
    return padded(rows)


def node_paths(atlas: Atlas, file: Path, records: list[Record], paths: list[list[str]]) -> Tensor:
    """[B, P]. Every viewpoint must exist and every move must follow an edge."""
    nodes = _nodes(atlas, file, records, paths)
    jumps = ~atlas.edge(nodes[:, :-1], nodes[:, 1:])[0] & (nodes[:, 1:] >= 0)
    for row, step in jumps.nonzero()[:1].tolist():
        raise InputError(
            f"{file}: episode '{records[row].id}' jumps from '{paths[row][step]}' to '{paths[row][step + 1]}', "
            f"but there is no edge between them ({int(jumps.any(1).sum())} episodes jump). "
            "List every viewpoint that is crossed."
        )
    return nodes


def _reachable_goals(atlas: Atlas, file: Path, records: list[Record], start: Tensor) -> Tensor:
    goals = _nodes(atlas, file, records, [record.goals for record in records])
    cut_off = atlas.distance(start[:, None], goals).isinf()
    for row in (cut_off.all(1) & (goals[:, 0] >= 0)).nonzero()[:1, 0].tolist():
        raise InputError(
            f"{file}: no goal of episode '{records[row].id}' can be reached from its start. "
            "Remove the record, or use the graphs it was made with."
        )
    if dropped := int((cut_off & (goals >= 0)).any(1).sum()):
        log.info("%s: %d episodes have a goal that cannot be reached; their other goals count", file, dropped)
    return compact(goals.masked_fill(cut_off, -1))
