"""Fix each site whose cheapest label wins whatever its free neighbours do. This is exact."""

from collections.abc import Callable
from functools import partial, wraps
from typing import NamedTuple

import numpy as np

from mrfseg.arrays import Floats, Indices, Ints
from mrfseg.jit.graph import kernel
from mrfseg.models.pairwise import Pairwise, clear_margin, weight
from mrfseg.models.protocol import has_label_costs
from mrfseg.settings.solver import SolverSettings
from mrfseg.solvers.sweeps import Sweep, Sweeps, over_slabs
from mrfseg.threads import parallel, spans

PairwiseSolver = Callable[[Pairwise, Ints, SolverSettings], Sweeps]


class Reduction(NamedTuple):
    """A smaller model with the same minimum, up to a constant."""

    fixed: Ints  # (sites,): each site's label in one optimum; negative for a free site
    free: Indices  # the sites that are left
    model: Pairwise  # over those, with their fixed neighbours folded into the costs


def on_free_sites(solver: PairwiseSolver) -> PairwiseSolver:
    """Make a solver work on the reduced model. With label costs, no site can be fixed."""

    @wraps(solver)
    def reduced(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
        if has_label_costs(model):
            yield from solver(model, labels, settings)
            return
        fixed, free, small = reduce(model)
        rest = labels.take(free)
        labels[:] = fixed
        for sweep in solver(small, rest, settings) if len(free) else [Sweep(0.0, 0.0)]:
            labels[free] = rest
            yield sweep

    return reduced


def reduce(model: Pairwise) -> Reduction:
    """Return the model that is left once hardly any further site can be fixed."""
    lattice, tables = model.lattice, model.tables
    others = ~np.eye(tables.shape[1], dtype=bool)
    # At weight 1: the least that a neighbour with the same label speaks for it, and the most
    # that any neighbour can speak against it.
    support = (tables - tables.diagonal(axis1=1, axis2=2)[:, None])[:, others].min(initial=np.inf)
    says = np.array([-np.ptp(tables, axis=1).max(), support], np.float32)
    fixed = np.empty(len(model.costs), np.int32)
    margins = np.empty(len(fixed), np.float32)
    clear = clear_margin(model)
    parallel(partial(_fix_by_data, model.costs, clear, fixed, margins), spans(len(fixed)))
    over_slabs(partial(_fix_by_support, model, says, fixed, margins), lattice)

    free = np.flatnonzero(fixed < 0)
    fixed[free] = ~np.arange(len(free), dtype=np.int32)
    costs = np.empty((len(free), tables.shape[1]), np.float32)
    neighbours = np.empty((len(free), lattice.neighbours.shape[1]), np.int32)
    gather = partial(_gather, model, fixed, free, costs, neighbours)
    span = max(parallel(gather, spans(len(free), 1 << 14)), default=0)
    positions = lattice.positions.take(free)
    small = model._replace(
        costs=costs,
        lattice=lattice._replace(neighbours=neighbours, positions=positions, span=span),
        weights=model.weights[free] if len(model.weights) > 1 else model.weights,
    )
    return Reduction(fixed, free, small)


@kernel
def _fix_by_data(
    costs: Floats, clear: np.float32, fixed: Ints, margins: Floats, start: int, stop: int
) -> None:
    """Find each site's cheapest label and its margin; `fixed` gets ~label unless that is clear."""
    for site in range(start, stop):
        best, least, second = 0, costs[site, 0], np.float32(np.inf)
        for label in range(1, costs.shape[1]):
            cost = costs[site, label]
            best = label if cost < least else best
            least, second = min(least, cost), min(second, max(least, cost))
        margins[site] = second - least
        fixed[site] = best if margins[site] >= clear else ~best


@kernel
def _fix_by_support(
    model: Pairwise, says: Floats, fixed: Ints, margins: Floats, start: int, stop: int
) -> None:
    """Fix the sites that enough fixed neighbours agree with, until a round fixes few."""
    neighbours = model.lattice.neighbours
    free = np.empty(stop - start, np.int32)
    left = 0
    for site in range(start, stop):
        free[left] = site
        left += fixed[site] < 0
    before = 2 * left
    while left < 0.9 * before:
        before, left = left, 0
        for index in range(before):
            site = free[index]
            best, lead = ~fixed[site], margins[site]
            for direction in range(neighbours.shape[1]):
                other = neighbours[site, direction]
                if other >= 0:
                    say = says[int(fixed[other] == best)]  # a choice of floats would be a branch
                    lead += weight(model.weights, site, direction) * say
            fixed[site] = best if lead >= 0 else ~best
            free[left] = site
            left += not lead >= 0


@kernel
def _gather(
    model: Pairwise,
    fixed: Ints,
    free: Indices,
    costs: Floats,
    neighbours: Ints,
    start: int,
    stop: int,
) -> int:
    """Fill rows of the smaller model, where a free site's number is ~fixed; return their span."""
    directions = neighbours.shape[1]
    span = 0
    for row in range(start, stop):
        site = free[row]
        for label in range(costs.shape[1]):
            costs[row, label] = model.costs[site, label]
        for direction in range(directions):
            other = model.lattice.neighbours[site, direction]
            theirs = fixed[max(other, 0)]
            neighbours[row, direction] = max(~theirs, -1) if other >= 0 else -1
            span = max(span, neighbours[row, direction] - row)
            if other >= 0 and theirs >= 0:
                side = int(2 * direction >= directions)
                for label in range(costs.shape[1]):
                    cost = model.tables[side, label, theirs]
                    costs[row, label] += weight(model.weights, site, direction) * cost
    return span
