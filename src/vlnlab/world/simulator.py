"""The simulator: pure functions from batched states to batched states."""

from typing import NamedTuple

import torch
from torch import Tensor

from vlnlab.core.geometry import COLUMNS, VIEWS, bearing
from vlnlab.core.rows import count, grow, pick
from vlnlab.settings.model import NavigationSettings
from vlnlab.store.table import ObjectTable, ViewTable
from vlnlab.world.atlas import Atlas
from vlnlab.world.topomap import TopoMap
from vlnlab.world.types import Episodes, MapView, Panorama, SimState, Situation, egocentric_code


class Moves(NamedTuple):
    going: Tensor  # rows
    stopping: Tensor
    hops: int = 1  # of the longest route
    slots: int = 0  # of the largest map afterwards


class Simulator:
    """An action is the node to go to. Naming the current node stops."""

    def __init__(
        self, atlas: Atlas, views: ViewTable, objects: ObjectTable | None, rules: NavigationSettings, mapped: bool
    ) -> None:
        """`mapped` keeps a map of the discovered graph, so that an action may name any node on it."""
        self.atlas, self.views, self.objects, self.rules, self.mapped = atlas, views, objects, rules, mapped
        view = torch.arange(VIEWS, device=atlas.neighbours.device)
        in_row = torch.isin(view // COLUMNS, view.new_tensor(rules.context_rows))
        self._context = in_row & ((view - view[:, None]) % COLUMNS % rules.context_stride == 0)  # by facing
        self._claimed = (atlas.neighbour_views[:, :, None] == view).any(1)  # [N, 36]

    def resident(self, device: torch.device | str) -> "Simulator":
        objects = self.objects.resident(device) if self.objects else None
        return Simulator(self.atlas.to(device), self.views.resident(device), objects, self.rules, self.mapped)

    def reset(self, episodes: Episodes) -> SimState:
        node = episodes.start
        return SimState(
            episode=torch.arange(len(node), device=node.device),
            step=torch.zeros_like(node),
            node=node,
            facing=episodes.facing,
            trail=node[:, None],
            turns=torch.zeros(len(node), 1, 4, device=node.device),
            walked=node[:, None],
            map=TopoMap.start(self.atlas, node) if self.mapped else None,
        )

    def walk(self, state: SimState, target: Tensor, hops: int | None = None) -> Tensor:
        """`state.walked` and then the way to `target`, which may be the current node. `hops` bounds its length."""
        if state.map is not None:
            hops = int(state.map.hops_between(state.node, target).max()) if hops is None else hops
            route = state.map.route(state.node, target, hops)
        else:
            route = target.masked_fill(target == state.node, -1)[:, None]
        return torch.cat([state.walked, route], 1)

    def plan(self, state: SimState, target: Tensor) -> Moves:
        """Finds every size that the next state needs, with one read from the device."""
        stops, known = target == state.node, state.map
        sizes = [stops.sum()]
        if known is not None:
            sizes += [known.hops_between(state.node, target).max(), known.slots_after(self.atlas, target).max()]
        stopping, *room = torch.stack(sizes).tolist()
        order = stops.to(torch.uint8).argsort(stable=True)
        return Moves(*order.split([len(order) - stopping, stopping]), *room)

    def step(self, state: SimState, target: Tensor, moves: Moves | None = None) -> SimState:
        """Moves rows that are all at the same step, and drops those that stop. Each faces the view of its last hop."""
        moves = self.plan(state, target) if moves is None else moves
        if len(moves.stopping):
            state, target = state[moves.going], target[moves.going]
        walked, previous = self.walk(state, target, moves.hops), state.node
        if state.map is not None:
            crossed = torch.cat([previous[:, None], walked[:, state.walked.shape[1] :]], 1)
            previous = pick(crossed, count(crossed) - 2)
        _, column = self.atlas.edge(previous, target)
        turn = egocentric_code(self.atlas.neighbour_angles[previous, column][:, None], state.facing, tilt=False)
        return SimState(
            episode=state.episode,
            step=state.step + 1,
            node=target,
            facing=self.atlas.neighbour_views[previous, column],
            trail=torch.cat([state.trail, target[:, None]], 1),
            turns=torch.cat([state.turns[:, :-1], turn, torch.zeros_like(turn)], 1),
            walked=walked,
            map=None if state.map is None else state.map.visit(self.atlas, target, moves.slots),
        )

    def replay(self, episodes: Episodes, paths: Tensor) -> SimState:
        """The state at every node of paths [B, P], as flat rows in order of step."""
        states = [self.reset(episodes)]
        for step in range(1, int(count(paths).max())):
            state, target = states[-1], paths[states[-1].episode, step]
            states.append(self.step(state, torch.where(target >= 0, target, state.node)))
        return SimState.cat(states)

    def observe(self, state: SimState, training: bool = False) -> Panorama:
        node = state.node
        limit = self.rules.train_objects if training else self.rules.max_objects
        return Panorama(
            node=node,
            facing=state.facing,
            views=self.views.gather(node),
            context=self._context[state.facing] & ~self._claimed[node],
            neighbours=self.atlas.neighbours[node],
            neighbour_views=self.atlas.neighbour_views[node],
            neighbour_angles=self.atlas.neighbour_angles[node],
            has_angles=torch.ones_like(node, dtype=torch.bool),
            objects=self.objects.gather(node, limit) if self.objects else None,
        )

    def situation(self, state: SimState, memory_rows: Tensor, finished: bool = False) -> Situation:
        """`memory_rows[episode, step]` says where the caller keeps that step's memory."""
        steps = torch.arange(state.trail.shape[1], device=state.node.device)
        remembered = steps < (state.step + finished)[:, None]
        rows = grow(memory_rows[state.episode, : len(steps)], len(steps))
        return Situation(
            text_row=state.episode,
            step=state.step,
            trail=state.trail,
            memory_rows=rows.masked_fill(~remembered, -1),
            turns=state.turns,
            step_numbers=steps.expand(len(state), -1),
            map=None if state.map is None else self._map_view(state, state.map),
            finished=finished,
        )

    def _map_view(self, state: SimState, known: TopoMap) -> MapView:
        nodes, here = known.nodes, known.slot(state.node)
        distances, hops = known.distance, pick(known.hops, here)
        if self.rules.true_distances:
            distances = self.atlas.distance(nodes[:, :, None], nodes[:, None])
            starts = state.node[:, None].expand_as(nodes)
            hops = count(self.atlas.shortest_paths(starts.flatten(), nodes.flatten())).view_as(nodes) - 1
        distances = distances.float().nan_to_num(posinf=0)
        offsets = (self.atlas.positions[nodes] - self.atlas.positions[state.node, None]).float()
        return MapView(
            nodes=nodes,
            angles=bearing(offsets),
            ranges=torch.stack([offsets.norm(dim=-1), pick(distances, here), hops.float()], -1),
            distances=distances,
            sighted=self.atlas.neighbours[state.trail].masked_fill(state.trail[:, :, None] < 0, -1),
        )


def row_table(states: SimState, episodes: int) -> Tensor:
    """[B, T]: the row of `states` that holds each episode's each step."""
    table = states.step.new_full((episodes, states.trail.shape[1]), -1)
    table[states.episode, states.step] = torch.arange(len(states), device=table.device)
    return table
