"""The simulator and the scores, against plain loops on random graphs and against cases worked by hand."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import dijkstra

from vlnlab.agent.a2c import discounted_returns
from vlnlab.core.rows import compact, padded
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.records import Record
from vlnlab.data.split import make_split
from vlnlab.metrics.grounding import points_inside
from vlnlab.metrics.navigation import scenario_scores
from vlnlab.settings.model import NavigationSettings
from vlnlab.world.atlas import Atlas
from vlnlab.world.dtw import warping_costs
from vlnlab.world.expert import fidelity_costs, shortest_costs
from vlnlab.world.graph import Graph
from vlnlab.world.reward import rewards
from vlnlab.world.simulator import Simulator
from vlnlab.world.topomap import TopoMap


def random_graph(seed, size=25):
    random = np.random.default_rng(seed)
    adjacent = np.triu(random.random((size, size)) < 0.12, 1) | np.eye(size, k=1, dtype=bool)
    return Graph([str(i) for i in range(size)], random.uniform(0, 10, (size, 3)), adjacent | adjacent.T)


def random_walk(graph, random, length):
    walk = [0]
    while len(walk) < length:
        walk.append(int(random.choice(np.flatnonzero(graph.adjacent[walk[-1]]))))
    return walk


def corridor(spacing=2.0, size=7):
    """Nodes along +y."""
    positions = np.array([[0, spacing * i, 0] for i in range(size)], float)
    adjacent = np.eye(size, k=1, dtype=bool) | np.eye(size, k=-1, dtype=bool)
    return Atlas({"s": Graph([str(i) for i in range(size)], positions, adjacent)})


def episodes_on(atlas, path, goals=None):
    names = [str(node) for node in path]
    record = Record("e", "s", names, 0.0, [""], goals=[str(goal) for goal in goals or path[-1:]])
    return make_split(Benchmark(), Path(), [record], atlas).episodes


def replayed(atlas, episodes, walk):
    return Simulator(atlas, None, None, NavigationSettings(), False).replay(episodes, torch.tensor([walk]))


@pytest.mark.parametrize("seed", range(5))
def test_map_routes_cross_only_visited_nodes(seed):
    graph = random_graph(seed)
    atlas, walk = Atlas({"s": graph}), random_walk(graph, np.random.default_rng(seed), 10)
    known = TopoMap.start(atlas, torch.tensor(walk[:1]))
    for node in walk[1:]:
        known = known.visit(atlas, torch.tensor([node]), int(known.slots_after(atlas, torch.tensor([node]))))

    lengths = np.linalg.norm(graph.positions[:, None] - graph.positions, axis=2) * graph.adjacent
    lengths[[node not in walk for node in range(len(lengths))]] = 0  # no edge leaves an unvisited node
    expected = dijkstra(lengths, indices=walk[-1])
    nodes = known.nodes[0].tolist()
    assert set(nodes) == set(np.flatnonzero(np.isfinite(expected)))
    assert known.distance[0, nodes.index(walk[-1])].tolist() == pytest.approx(expected[nodes])
    for goal in set(nodes) - {walk[-1]}:
        ends = torch.tensor(walk[-1:]), torch.tensor([goal])
        route = [walk[-1], *known.route(*ends, int(known.hops_between(*ends)))[0].tolist()]
        assert route[-1] == goal and sum(lengths[a, b] for a, b in zip(route, route[1:])) == pytest.approx(
            expected[goal]
        )


@pytest.mark.parametrize("seed", range(5))
def test_warping_equals_the_textbook_recurrence(seed):
    graph, random = random_graph(seed), np.random.default_rng(seed)
    atlas = Atlas({"s": graph})
    paths, references = ([random_walk(graph, random, random.integers(1, 9)) for _ in range(6)] for _ in range(2))
    ours = warping_costs(atlas, padded(paths), padded(references))[:, -1]
    for path, reference, cost in zip(paths, references, ours):
        table = np.full((len(path) + 1, len(reference) + 1), np.inf)
        table[0, 0] = 0
        for i, j in np.ndindex(len(path), len(reference)):
            step = float(atlas.distance(torch.tensor(path[i]), torch.tensor(reference[j])))
            table[i + 1, j + 1] = step + min(table[i, j], table[i, j + 1], table[i + 1, j])
        assert float(cost) == pytest.approx(table[-1, -1])


def test_shortest_paths_end_where_two_viewpoints_coincide():
    positions = np.array([[0, 0, 0], [0, 0, 0], [0, 1, 0], [0, 2, 0]], float)
    adjacent = np.eye(4, k=1, dtype=bool) | np.eye(4, k=-1, dtype=bool)
    atlas = Atlas({"s": Graph(list("abcd"), positions, adjacent)})
    assert atlas.shortest_paths(torch.tensor([0, 3]), torch.tensor([3, 0])).tolist() == [[0, 1, 2, 3], [3, 2, 1, 0]]


def test_rewards_of_a_route():
    atlas = corridor()
    episodes, walk = episodes_on(atlas, [0, 1, 2]), [0, 1, 2, 3]
    ndtw = [math.exp(-cost / 9) for cost in (6, 2, 0, 2)]
    earned = rewards(atlas, episodes, replayed(atlas, episodes, walk), torch.tensor([1, 2, 3, 3]), torch.tensor([walk]))
    leaving_the_goal = -1 + (ndtw[3] - ndtw[2]) - 2
    assert earned.tolist() == pytest.approx(
        [1 + ndtw[1] - ndtw[0], 1 + ndtw[2] - ndtw[1], leaving_the_goal, 2 + 2 * ndtw[3]]
    )


@pytest.mark.parametrize(("walk", "expected"), [([0, 1, 2], [1, 1, 2]), ([0, 1, 0], [1, -1, -2]), ([0, 1], [1, -2])])
def test_rewards_of_a_goal_set(walk, expected):
    atlas = corridor()
    episodes = episodes_on(atlas, [0, 1, 2, 3], goals=[2, 3]).but(margin=torch.zeros(1))
    targets = torch.tensor(walk[1:] + walk[-1:])
    assert rewards(atlas, episodes, replayed(atlas, episodes, walk), targets, torch.tensor([walk])).tolist() == expected


def test_returns():
    assert discounted_returns(torch.tensor([[1.0, 2.0, 4.0]]), 0.5).tolist() == [[3, 4, 4]]


def test_the_experts_disagree_on_a_path_that_doubles_back():
    atlas = corridor()
    episodes = episodes_on(atlas, [0, 1, 2, 3, 2, 1])
    state, options = replayed(atlas, episodes, [0, 1])[1:], torch.tensor([[1, 0, 2]])
    assert shortest_costs(atlas, state.node, options, episodes.goals).argmin() == 0
    assert fidelity_costs(atlas, state, options, episodes.path).argmin() == 2
    done = replayed(atlas, episodes, [0, 1, 2, 3, 2, 1])[5:]
    assert fidelity_costs(atlas, done, options, episodes.path).argmin() == 0


@pytest.mark.parametrize(
    ("direction", "inside"),
    [
        ((0.05, 0), True),
        ((math.tau - 0.05, 0), True),
        ((math.pi, 0), False),
        ((0, 0.3), False),
        ((0, 0.2), False),
        ((math.nan, math.nan), False),
    ],
)
def test_an_outline_may_cross_heading_zero(direction, inside):
    corners = torch.tensor([[[math.tau - 0.1, 0.2], [0.3, 0.2], [0.3, -0.2], [math.tau - 0.1, -0.2]]])
    assert bool(points_inside(torch.tensor([direction]), torch.tensor([[0.1, 0.0]]), corners)) == inside


def test_soon_takes_any_node_with_a_box_as_the_goal():
    atlas = corridor()
    episodes = episodes_on(atlas, [0, 1, 2, 3, 4, 5], goals=[2, 5])[torch.tensor([0, 0])]
    scores = scenario_scores(atlas, compact(padded([[0, 1, 2], [0, 1, 2, 3]])), episodes, torch.tensor([True, False]))
    assert [scores[name].tolist() for name in ("sr", "ne", "spl", "rgspl")] == [[1, 0], [0, 4], [1, 0], [1, 0]]
