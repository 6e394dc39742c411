"""Weighted graphs of sites, or of groups of sites, and how to make them coarser."""

from typing import NamedTuple, Protocol

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Ints
from mrfseg.jit.kernels import inline, kernel
from mrfseg.mrf.graphs import from_edges
from mrfseg.mrf.pairwise import Pairwise


class Edges(Protocol):
    """A `Graph`, or a grid that lists its edges only when asked."""

    @property
    def nodes(self) -> int: ...

    def crossing(self, keys: Ints) -> "Graph":
        """Return at least those edges whose ends differ in `keys`."""

    def model(self, nodes: Ints, costs: Floats, labels: Ints, label_cost: float) -> Pairwise:
        """Return the Potts model of some nodes, while the rest keep `labels`; uses up `costs`."""


class Graph(NamedTuple):
    """Nodes, and what it costs to give the two ends of an edge different labels."""

    nodes: int
    ends: Ints  # (edges, 2), the lower first
    weights: Floats  # (edges,)

    def crossing(self, keys: Ints) -> "Graph":
        return self

    def model(self, nodes: Ints, costs: Floats, labels: Ints, label_cost: float) -> Pairwise:
        _allegiance(self.ends, self.weights, places(self, nodes), labels, costs)
        _, ends, weights = within(self, nodes)
        return from_edges(costs, ends, None, weights, label_cost)


def contract(graph: Edges, groups: Ints) -> Graph:
    """Return the graph of groups, numbered from 0. Any cut between them costs what it did."""
    count, (_, ends, weights) = int(groups.max()) + 1, graph.crossing(groups)
    return Graph(count, *_contract(ends, weights, groups, count))


def cut(graph: Edges, labels: Ints) -> float:
    """Return the summed weight of the edges whose ends differ in label."""
    _, ends, weights = graph.crossing(labels)
    return _cut(ends, weights, labels)


def within(graph: Graph, nodes: Ints) -> Graph:
    """Return the graph among some nodes, given in ascending order."""
    return Graph(len(nodes), *_within(graph.ends, graph.weights, places(graph, nodes)))


def places(graph: Edges, nodes: Ints) -> Ints:
    """Return each node's place among `nodes`, or -1."""
    found = np.full(graph.nodes, -1, np.int32)
    found[nodes] = np.arange(len(nodes), dtype=np.int32)
    return found


def renumbered(numbers: Ints, used: Bools) -> Ints:
    """Return numbers from 0, in the same order, that skip those which are not `used`."""
    return numbers if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[numbers]


def near_cut(graph: Edges, labels: Ints, reach: int) -> Bools:
    """Return the nodes that are at most `reach` edges from one with another label."""
    near = np.zeros(graph.nodes, np.int32)
    for step in range(reach):
        keys = near.copy() if step else labels
        _mark_cut(graph.crossing(keys).ends, keys, near)
    return near > 0


def join(nodes: int, ends: Ints, prices: Floats, joins: int, sides: int = 2) -> Ints:
    """Return groups in which the `joins` nodes with the cheapest edges have each taken theirs.

    With one side, an edge is open only to its first end.
    """
    partners, least = _cheapest(nodes, ends, prices, sides)
    if joins < nodes:
        dear = np.argsort(least, kind="stable")[joins:]
        partners[dear] = dear
    return _components(partners)


def totals(groups: Ints, rows: Floats, count: int) -> Floats:
    """Return the sum of the rows in each group."""
    sums = np.zeros((count, rows.shape[1]))
    _add_rows(groups, rows, sums)
    return sums.astype(np.float32)


@kernel
def _add_rows(groups: Ints, rows: Floats, sums: Doubles) -> None:
    for node in range(len(groups)):
        for column in range(rows.shape[1]):
            sums[groups[node], column] += rows[node, column]


@kernel
def _cut(ends: Ints, weights: Floats, labels: Ints) -> float:
    total = 0.0
    for edge in range(len(ends)):
        total += weights[edge] * (labels[ends[edge, 0]] != labels[ends[edge, 1]])
    return total


@kernel
def _mark_cut(ends: Ints, labels: Ints, marks: Ints) -> None:
    for edge in range(len(ends)):
        if labels[ends[edge, 0]] != labels[ends[edge, 1]]:
            marks[ends[edge, 0]] = marks[ends[edge, 1]] = 1


@kernel
def _within(ends: Ints, weights: Floats, places: Ints) -> tuple[Ints, Floats]:
    pairs, strengths = np.empty_like(ends), np.empty_like(weights)
    kept = 0
    for edge in range(len(ends)):
        a, b = places[ends[edge, 0]], places[ends[edge, 1]]
        pairs[kept, 0], pairs[kept, 1], strengths[kept] = a, b, weights[edge]
        kept += min(a, b) >= 0
    return pairs[:kept], strengths[:kept]


@kernel
def _allegiance(ends: Ints, weights: Floats, places: Ints, labels: Ints, costs: Floats) -> None:
    """Lower a placed node's cost of a label by its edges to that label's other nodes."""
    for edge in range(len(ends)):
        a, b = ends[edge, 0], ends[edge, 1]
        if (places[a] < 0) != (places[b] < 0):
            costs[max(places[a], places[b]), labels[a if places[a] < 0 else b]] -= weights[edge]


@kernel
def _contract(ends: Ints, weights: Floats, groups: Ints, count: int) -> tuple[Ints, Floats]:
    """Sort the edges between groups by their lower end, then add up those that repeat."""
    cursor = np.zeros(count + 1, np.int64)
    for edge in range(len(ends)):
        a, b = groups[ends[edge, 0]], groups[ends[edge, 1]]
        cursor[min(a, b) + 1] += a != b
    for group in range(count):
        cursor[group + 1] += cursor[group]
    pairs, sums = np.empty((cursor[count], 2), np.int32), np.empty(cursor[count], np.float32)
    for edge in range(len(ends)):
        a, b = groups[ends[edge, 0]], groups[ends[edge, 1]]
        if a != b:
            slot = cursor[min(a, b)]
            pairs[slot, 0], pairs[slot, 1], sums[slot] = min(a, b), max(a, b), weights[edge]
            cursor[min(a, b)] += 1

    cursor[:] = 0  # now, for each higher end, where its latest edge stands
    kept = 0
    for edge in range(len(pairs)):
        low, high = pairs[edge, 0], pairs[edge, 1]
        slot = cursor[high]
        if slot < kept and pairs[slot, 0] == low and pairs[slot, 1] == high:
            sums[slot] += sums[edge]
        else:
            pairs[kept, 0], pairs[kept, 1], sums[kept] = low, high, sums[edge]
            cursor[high] = kept
            kept += 1
    return pairs[:kept], sums[:kept]


@kernel
def _cheapest(nodes: int, ends: Ints, prices: Floats, sides: int) -> tuple[Ints, Floats]:
    """Return the far end and price of each node's cheapest edge; without one, the node itself."""
    partners, least = np.empty(nodes, np.int32), np.empty(nodes, np.float32)
    for node in range(nodes):
        partners[node], least[node] = node, np.inf
    for edge in range(len(ends)):
        for side in range(sides):
            node = ends[edge, side]
            if prices[edge] < least[node]:
                partners[node], least[node] = ends[edge, 1 - side], prices[edge]
    return partners, least


@inline
def _root(parents: Ints, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _components(partners: Ints) -> Ints:
    """Number the sets of nodes that partners link, in the order of their first nodes."""
    parents, groups = np.empty_like(partners), np.empty_like(partners)
    for node in range(len(partners)):
        parents[node] = node
    for node in range(len(partners)):
        a, b = _root(parents, node), _root(parents, partners[node])
        parents[max(a, b)] = min(a, b)
    count = 0
    for node in range(len(partners)):
        groups[node] = count if parents[node] == node else groups[parents[node]]
        count += parents[node] == node
    return groups
