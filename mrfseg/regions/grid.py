"""The graph of sites. Listing all its edges would take most of the memory."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats, Ints
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.lattice import Numbering, grid_lattice
from mrfseg.mrf.pairwise import Pairwise, pairwise
from mrfseg.regions.graph import Graph, places


class Grid(NamedTuple):
    """`Edges` between neighbouring sites. Each weighs its length times its ends' mean price."""

    mask: Bools
    numbering: Numbering
    lengths: Doubles  # (directions,)
    prices: Floats  # (sites,)

    @property
    def nodes(self) -> int:
        return len(self.prices)

    def mean_weight(self) -> float:
        """Return the weight of an average edge."""
        return float(self.lengths.mean() * self.prices.mean(dtype=float))

    def crossing(self, keys: Ints) -> Graph:
        def listed(start: int, stop: int) -> list[NDArray[Any]]:
            return [each.copy() for each in _crossing(*self[1:], keys, start, stop)]

        ends, weights = zip(*parallel(listed, spans(len(self.numbering.numbers))), strict=True)
        return Graph(self.nodes, np.concatenate(ends), np.concatenate(weights))

    def model(self, nodes: Ints, costs: Floats, labels: Ints, label_cost: float) -> Pairwise:
        rows, free = places(self, nodes), np.zeros_like(self.mask)
        free[self.mask] = rows >= 0
        lattice = grid_lattice(free, len(self.lengths))
        weights = np.zeros(lattice.neighbours.shape, np.float32)
        fill = partial(_bind, *self[1:], rows, labels, costs, weights)
        parallel(fill, spans(len(self.numbering.numbers)))
        return pairwise(costs, lattice, None, weights, label_cost)


@inline
def _weight(length: float, prices: Floats, site: int, other: int) -> np.float32:
    return np.float32(length * (prices[site] + prices[other]) / 2)


@kernel
def _crossing(
    numbering: Numbering, lengths: Doubles, prices: Floats, keys: Ints, start: int, stop: int
) -> tuple[Ints, Floats]:
    index, jumps, _ = numbering
    room = (stop - start) * (len(jumps) // 2)
    ends, weights = np.empty((room, 2), np.int32), np.empty(room, np.float32)
    edge = 0
    for direction in range(len(jumps) // 2, len(jumps)):
        jump = jumps[direction]
        for place in range(start, min(stop, len(index) - jump)):
            site, other = index[np.uint64(place)], index[np.uint64(place + jump)]
            if site | other >= 0 and keys[np.uint32(site)] != keys[np.uint32(other)]:
                ends[edge, 0], ends[edge, 1] = site, other
                weights[edge] = _weight(lengths[direction], prices, site, other)
                edge += 1
    return ends[:edge], weights[:edge]


@kernel
def _bind(
    numbering: Numbering,
    lengths: Doubles,
    prices: Floats,
    rows: Ints,
    labels: Ints,
    costs: Floats,
    weights: Floats,
    start: int,
    stop: int,
) -> None:
    """Weigh the edges between sites that have rows. One to another site lowers its label's cost."""
    index, jumps, _ = numbering
    for place in range(start, stop):
        site = index[place]
        for direction in range(len(jumps) if site >= 0 and rows[site] >= 0 else 0):
            other = index[place + jumps[direction]]
            if other >= 0 and rows[other] >= 0:
                weights[rows[site], direction] = _weight(lengths[direction], prices, site, other)
            elif other >= 0:
                costs[rows[site], labels[other]] -= _weight(lengths[direction], prices, site, other)
