"""Costs that list only a few labels at each site, as an atlas leaves of its dozens."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Indices, Ints, Labels
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.lattice import Lattice
from mrfseg.mrf.pairwise import Pairwise, pairwise

UNLISTED = 30.0  # nats above a site's cheapest label: the cost of any that it does not list


class Candidates(NamedTuple):
    """Each site's cheapest labels, in order. Spare places repeat the first at UNLISTED more."""

    labels: Labels  # (sites, places)
    costs: Floats  # (sites, places)
    among: int  # so many labels

    def dense(self, sites: Indices | slice = slice(None)) -> Floats:
        """Return the cost of every label at some sites."""
        labels, costs = self.labels[sites], self.costs[sites]
        dense = np.repeat(costs[:, :1] + np.float32(UNLISTED), self.among, axis=1)
        for place in reversed(range(labels.shape[1])):
            dense[np.arange(len(dense)), labels[:, place]] = costs[:, place]
        return dense

    def with_label(self, sites: Indices, extra: Floats) -> "Candidates":
        """Return one label more, which at some sites costs `extra` above their cheapest.

        These candidates are used up.
        """
        labels = np.column_stack([self.labels[sites], np.full(len(sites), self.among, np.uint8)])
        costs = np.column_stack([self.costs[sites], self.costs[sites, 0] + extra])
        order = np.argsort(costs, axis=1, kind="stable")[:, :-1]
        self.labels[sites] = np.take_along_axis(labels, order, 1)
        self.costs[sites] = np.take_along_axis(costs, order, 1)
        return self._replace(among=self.among + 1)

    def data(self, labels: Labels) -> float:
        """Return the data term of a labelling."""
        changed = np.flatnonzero(labels != self.labels[:, 0])
        costs = self.costs[:, 0].copy()
        costs[changed] = self.dense(changed)[np.arange(len(changed)), labels[changed]]
        return float(costs.sum(dtype=float))


def contested(candidates: Candidates, lattice: Lattice, table: Floats) -> tuple[Indices, Pairwise]:
    """Return the sites whose neighbours could overturn their cheapest label, and their model.

    The others keep that label in an optimum, so their terms are folded into the costs and the
    offset, and the minimum is that of the whole energy. `table` is a metric.
    """
    best = np.ascontiguousarray(candidates.labels[:, 0])
    open_sites = np.empty(len(best), bool)
    swing = lattice.weights.sum() * table
    parallel(partial(_contest, candidates, swing, open_sites), spans(len(best)))
    open_sites[0] = True  # a model has at least one site
    sites = np.flatnonzero(open_sites)
    rows = np.full(len(best), -1, np.int32)
    rows[sites] = np.arange(len(sites))
    costs = candidates.dense(sites)
    neighbours = np.empty((len(sites), len(lattice.weights)), np.int32)
    fold = partial(_fold, candidates.costs, best, lattice, table, rows, costs, neighbours)
    offset = sum(parallel(fold, spans(len(best))))
    span = int((neighbours.max(axis=1) - np.arange(len(sites))).max(initial=0))
    small = lattice._replace(neighbours=neighbours, positions=lattice.positions[sites], span=span)
    return sites, pairwise(costs, small, table, lattice.weights)._replace(offset=offset)


@kernel
def _contest(
    candidates: Candidates, swing: Floats, open_sites: Bools, start: int, stop: int
) -> None:
    """Mark the sites where some label lags by less than all the neighbours could give it."""
    largest = swing.max()
    for site in range(start, stop):
        labels, costs = candidates.labels[site], candidates.costs[site]
        open_sites[site] = largest > UNLISTED
        for place in range(1, len(labels)):
            open_sites[site] |= costs[place] - costs[0] < swing[labels[0], labels[place]]


@kernel
def _fold(
    listed: Floats,
    best: Labels,
    lattice: Lattice,
    table: Floats,
    rows: Ints,
    costs: Floats,
    neighbours: Ints,
    start: int,
    stop: int,
) -> float:
    """Fill the rows of the open sites, and return the terms that involve none of them."""
    offset = 0.0
    for site in range(start, stop):
        row = rows[site]
        offset += listed[site, 0] if row < 0 else 0.0
        for direction in range(len(lattice.weights)):
            other, weight = lattice.neighbours[site, direction], lattice.weights[direction]
            settled = other >= 0 and rows[other] < 0
            if row >= 0:
                neighbours[row, direction] = rows[other] if other >= 0 else -1
                for label in range(costs.shape[1] if settled else 0):
                    costs[row, label] += weight * table[best[other], label]
            elif settled and other > site:
                offset += weight * table[best[site], best[other]]
    return offset
