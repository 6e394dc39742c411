"""The best move in which each site chooses between two labels, by one minimum cut.

With x = 0 for a site's first choice and 1 for its second, a move costs

    sum of unary[i] * x[i]  +  sum over pairs of capacity[i, j] * [x[i] != x[j]]

(Kolmogorov and Zabih 2004), so a site whose unary term outweighs all its capacities is decided
without a cut. Deciding those first, over and over, leaves PyMaxflow a small graph.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import maxflow
import numpy as np

from mrfseg._arrays import Bools, Doubles, Indices, Ints
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.pairwise import Pairwise, weight
from mrfseg.mrf.solvers.sweeps import in_turns, slabs

LIST = 1 << 13  # sites enough to be worth a task of their own


class Move(NamedTuple):
    """Each site's two choices. They are equal once it is decided."""

    first: Ints
    second: Ints


def best_move(model: Pairwise, move: Move, sites: Indices, refunds: Doubles, clear: float) -> None:
    """Decide `sites`, which lists the undecided ones in order, so that the energy is least.

    `refunds[l]` is gained if every site whose first choice is l takes its second. `clear` is
    the model's `clear_margin`.
    """

    def decide(start: int, stop: int) -> None:
        _decide(
            model, move, sites[slice(*sites.searchsorted([start, stop]))].copy(), refunds, clear
        )

    in_turns(decide, slabs(model.lattice, len(sites)))
    sites = np.flatnonzero(move.first != move.second)
    if len(sites):
        chosen = np.where(_cut(model, move, sites, refunds), move.second[sites], move.first[sites])
        move.first[sites] = move.second[sites] = chosen


def network(unaries: Doubles, edges: Sequence[tuple[Ints, Ints, Any]], spare: int = 0) -> Any:
    """Return PyMaxflow's graph for lists of tails, heads and capacities, with spare nodes."""
    graph = maxflow.GraphFloat(len(unaries) + spare, sum(len(each[2]) for each in edges))
    nodes = graph.add_nodes(len(unaries) + spare)[: len(unaries)]
    graph.add_grid_tedges(nodes, np.maximum(unaries, 0), np.maximum(-unaries, 0))
    for tails, heads, capacities in edges:
        if len(capacities):
            graph.add_edges(tails, heads, capacities, capacities)
    return graph


def _cut(model: Pairwise, move: Move, sites: Indices, refunds: Doubles) -> Bools:
    """Return which of the undecided sites take their second choice."""
    nodes = np.arange(len(sites), dtype=np.int32)
    node_of = np.empty_like(move.first)
    node_of[sites] = nodes
    unaries = np.empty(len(sites))
    describe = partial(_describe, model, move, sites, node_of, unaries)
    edges = parallel(describe, spans(len(sites), 2 * LIST))

    graph = network(unaries, edges, len(refunds))
    # A label's own node is on the second side only if all its sites are (Delong et al. 2012).
    for label in np.flatnonzero(refunds):
        members = nodes[move.first[sites] == label]
        graph.add_tedge(len(sites) + label, 0, refunds[label])
        if len(members):
            own, ones = np.full_like(members, len(sites) + label), np.ones(len(members))
            graph.add_edges(members, own, refunds[label] * ones, 0 * ones)
    graph.maxflow()
    return graph.get_grid_segments(nodes)


@inline
def pair_terms(
    model: Pairwise, move: Move, site: int, direction: int
) -> tuple[np.float32, np.float32]:
    """Return a pair's share of a site's unary term, and its capacity: 0 if either is decided."""
    directions = model.lattice.neighbours.shape[1]
    other = model.lattice.neighbours[site, direction]
    present = np.float32(min(other + 1, 1))  # a comparison would become a branch
    half = weight(model.weights, site, direction) * present * np.float32(0.5)
    other = max(other, 0)
    table = model.tables[int(2 * direction >= directions)]
    a, b = move.first[site], move.second[site]
    c, d = move.first[other], move.second[other]
    with_first, with_second = table[b, c] - table[a, c], table[b, d] - table[a, d]
    return half * (with_first + with_second), half * (with_first - with_second) * np.float32(c != d)


@inline
def site_terms(model: Pairwise, move: Move, site: int) -> tuple[np.float32, np.float32]:
    """Return a site's unary term and the sum of its capacities."""
    unary = model.costs[site, move.second[site]] - model.costs[site, move.first[site]]
    capacities = np.float32(0)
    for direction in range(model.lattice.neighbours.shape[1]):
        share, capacity = pair_terms(model, move, site, direction)
        unary, capacities = unary + share, capacities + capacity
    return unary, capacities


@kernel
def _decide(model: Pairwise, move: Move, sites: Indices, refunds: Doubles, clear: float) -> None:
    """Decide what can be decided among `sites`, which is used up, until a round decides few."""
    first, second = move
    left = 0
    for site in sites:
        dearer = model.costs[site, second[site]] - model.costs[site, first[site]] >= clear
        second[site] = first[site] if dearer & (refunds[first[site]] <= 0) else second[site]
        sites[left] = site
        left += first[site] != second[site]
    before = 2 * left
    while left < 0.95 * before:
        before, left = left, 0
        for index in range(before):
            site = sites[index]
            unary, capacities = site_terms(model, move, site)
            step = second[site] - first[site]  # arithmetic, since a branch here is a coin toss
            second[site] -= step * ((unary >= capacities) & (refunds[first[site]] <= 0))
            first[site] += step * (unary < min(-capacities, capacities))
            sites[left] = site
            left += first[site] != second[site]


@kernel
def _describe(
    model: Pairwise,
    move: Move,
    sites: Indices,
    node_of: Ints,
    unaries: Doubles,
    start: int,
    stop: int,
) -> tuple[Ints, Ints, Doubles]:
    """Fill in the unary terms of nodes `start` to `stop`, and return their edges to later nodes."""
    directions = model.lattice.neighbours.shape[1]
    room = (stop - start) * (directions // 2) + 1
    tails, heads, capacities = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    edges = 0
    for node in range(start, stop):
        site = sites[node]
        unaries[node] = site_terms(model, move, site)[0]
        for direction in range(directions // 2, directions):
            tails[edges], heads[edges] = (
                node,
                node_of[max(model.lattice.neighbours[site, direction], 0)],
            )
            capacities[edges] = pair_terms(model, move, site, direction)[1]
            edges += capacities[edges] > 0
    return tails[:edges], heads[:edges], capacities[:edges]
