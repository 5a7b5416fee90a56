"""Seeded properties of the simulator, the scores and the stores, on random graphs."""

from pathlib import Path

import numpy as np
import pytest
import torch

from vlnlab.core.rows import compact
from vlnlab.data.records import Prediction, Record
from vlnlab.data.registry import benchmark
from vlnlab.data.split import make_split
from vlnlab.data.submission import episode_scores
from vlnlab.settings.model import NavigationSettings
from vlnlab.store.lmdb import Description, write_store
from vlnlab.store.patches import PatchTokens
from vlnlab.world.atlas import Atlas
from vlnlab.world.graph import Graph
from vlnlab.world.simulator import Simulator

pytestmark = pytest.mark.parametrize("seed", range(8))


def random_split(random):
    """Two connected graphs, and reference paths that wander."""
    graphs, records = {}, []
    for scan in "ab":
        size = int(random.integers(2, 25))
        adjacent = np.triu(random.random((size, size)) < 0.15, 1) | np.eye(size, k=1, dtype=bool)
        graphs[scan] = Graph([str(node) for node in range(size)], random.normal(0, 4, (size, 3)), adjacent | adjacent.T)
        for number in range(10):
            path = wander(random, graphs[scan], str(random.integers(size)))
            records.append(Record(f"{scan}{number}", scan, path, random.uniform(-9, 9), [], goals=path[-1:]))
    return make_split(benchmark("r2r"), Path("random"), records, Atlas(graphs))


def wander(random, graph, start):
    path = [start]
    for _ in range(random.integers(0, 8)):
        path.append(str(random.choice(np.flatnonzero(graph.adjacent[int(path[-1])]))))
    return path


@pytest.mark.parametrize("mapped", [False, True])
def test_a_replay_walks_its_path_whatever_shares_its_batch(seed, mapped):
    split = random_split(np.random.default_rng(seed))
    simulator, episodes = Simulator(split.atlas, None, None, NavigationSettings(), mapped), split.episodes
    together = simulator.replay(episodes, episodes.path)
    for row in range(len(episodes)):
        alone, path = simulator.replay(episodes[row : row + 1], episodes.path[row : row + 1]), episodes.path[row]
        assert alone.node.tolist() == together.node[together.episode == row].tolist() == path[path >= 0].tolist()
        assert alone.facing.tolist() == together.facing[together.episode == row].tolist()
        walked = compact(alone.walked[-1:])[0]
        assert split.atlas.edge(walked[:-1], walked[1:])[0].all()


def test_distances_are_a_metric_that_shortest_paths_attain(seed):
    atlas = random_split(np.random.default_rng(seed)).atlas
    nodes = torch.tensor(list(atlas.nodes["b"].values()))
    table, (start, end) = atlas.distance(nodes[:, None], nodes), torch.cartesian_prod(nodes, nodes).T
    assert torch.allclose(table, table.T) and (table[:, :, None] + table >= table[:, None] - 1e-9).all()
    paths = atlas.shortest_paths(start, end)
    assert torch.allclose(atlas.distance(paths[:, :-1], paths[:, 1:]).nan_to_num(posinf=0).sum(1), table.flatten())


def test_scores_keep_their_order_and_the_reference_is_perfect(seed):
    split = random_split(random := np.random.default_rng(seed))
    walks = {
        row: Prediction(r.id, wander(random, split.atlas.graph(r.scan), r.path[0]))
        for row, r in enumerate(split.records)
    }
    scores = episode_scores(split, walks)
    for chain in (("spl", "sr", "osr"), ("sdtw", "ndtw"), ("sdtw", "sr"), ("cls",)):
        values = torch.stack([torch.zeros(20), *(scores[name].float() for name in chain), torch.ones(20)])
        assert (values.diff(dim=0) >= -1e-6).all(), chain
    backwards = episode_scores(split, dict(reversed(walks.items())))
    torch.testing.assert_close({name: values.flip(0) for name, values in backwards.items()}, scores)
    perfect = episode_scores(split, {row: Prediction(r.id, r.path) for row, r in enumerate(split.records)})
    assert all(torch.allclose(perfect[name].float(), torch.ones(20)) for name in ("sr", "ndtw", "sdtw", "cls"))


def test_a_store_gives_back_what_it_was_given(seed, tmp_path):
    random = np.random.default_rng(seed)
    width, dtype = int(random.integers(1, 700)), random.choice(["<f2", "<f4", "<i8"])
    names = [f"scän {number}_{'v/' * number}" for number in random.permutation(12)]
    entries = {name: {"features": random.normal(0, 9, (random.integers(1, 9), width)).astype(dtype)} for name in names}
    store = write_store(tmp_path / "store", Description("objects"), entries.items())
    assert sorted(store.keys()) == sorted(names) and store.read_ragged("features", ["absent"])[0].shape == (0, width)
    for name, values in zip(names, store.read_ragged("features", names), strict=True):
        assert values.dtype == dtype and np.array_equal(values, entries[name]["features"])


def test_compact_tokens_lose_no_mass(seed):
    torch.manual_seed(seed)
    dense, weights = (4 * torch.randn(3, 9, 30)).softmax(2), torch.randn(3, 9).softmax(1)
    compact_form = PatchTokens.compress(dense, kept=1 + seed)
    torch.testing.assert_close(compact_form.weighted(weights).sum(1), torch.ones(3), atol=1e-3, rtol=0)
    torch.testing.assert_close(compact_form.weighted(torch.full((3, 9), 1 / 9)), dense.mean(1))
    torch.testing.assert_close(PatchTokens.compress(dense, 30).weighted(weights), (weights[:, None] @ dense)[:, 0])
