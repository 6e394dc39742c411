"""Fix each site whose cheapest label wins whatever its free neighbours do. This is exact.

It is dead-end elimination (Goldstein 1994). Label a is optimal at a site if

    margin + sum over neighbours of weight * (support if it is fixed at a, else -range) >= 0,

where the margin is a's lead in the data costs, the support is the least by which the table favours
a beside a, and the range is the most by which it favours any label over another.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Doubles, Floats, Indices, Ints
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.costs import cheapest_label, count_within
from mrfseg.mrf.model import has_label_costs
from mrfseg.mrf.pairwise import Pairwise, clear_margin, weight
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps, over_slabs
from mrfseg.settings.method import SolverSettings

MANY = 8  # labels, beyond which it pays to look first for a site with only one in reach

PairwiseSolver = Callable[[Pairwise, Ints, SolverSettings], Sweeps]


class Reduction(NamedTuple):
    """A smaller model with the same minimum, up to a constant."""

    fixed: Ints  # (sites,): each site's label in one optimum; for a free site, ~its new number
    free: Indices  # the sites that are left
    model: Pairwise  # over those, with their fixed neighbours folded into the costs
    costs: NDArray[Any]  # those costs, in the precision that was asked for


def on_free_sites(solver: PairwiseSolver) -> PairwiseSolver:
    """Make a solver work on the reduced model. With label costs, no site can be fixed."""

    @wraps(solver)
    def reduced(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
        if has_label_costs(model):
            yield from solver(model, labels, settings)
            return
        fixed, free, small, _ = reduce(model)
        rest = labels.take(free)
        labels[:] = fixed
        for sweep in solver(small, rest, settings) if len(free) else [Sweep(0.0)]:
            labels[free] = rest
            yield sweep

    return reduced


def reduce(model: Pairwise, precision: type = np.float32) -> Reduction:
    """Return the model that is left once hardly any further site can be fixed."""
    lattice, tables = model.lattice, model.tables.astype(float)
    others = ~np.eye(tables.shape[1], dtype=bool)
    support = (tables - tables.diagonal(axis1=1, axis2=2)[:, None])[:, others].min(initial=np.inf)
    influence = np.array([-np.ptp(tables, axis=1).max(), support])
    fixed = np.empty(len(model.costs), np.int32)
    margins = np.empty(len(fixed))
    clear = clear_margin(model)
    parallel(partial(_fix_by_data, model.costs, clear, fixed, margins), spans(len(fixed)))
    over_slabs(partial(_fix_by_support, model, influence, fixed, margins), lattice)

    free = np.flatnonzero(fixed < 0)
    fixed[free] = ~np.arange(len(free), dtype=np.int32)
    costs: NDArray[Any] = np.empty((len(free), tables.shape[1]), precision)
    neighbours = np.empty((len(free), lattice.neighbours.shape[1]), np.int32)
    gather = partial(_gather, model, fixed, free, costs, neighbours)
    span = max(parallel(gather, spans(len(free), 1 << 14)), default=0)
    positions = lattice.positions.take(free)
    small = model._replace(
        costs=costs.astype(np.float32, copy=False),
        offset=0.0,
        lattice=lattice._replace(neighbours=neighbours, positions=positions, span=span),
        weights=model.weights[free] if len(model.weights) > 1 else model.weights,
    )
    return Reduction(fixed, free, small, costs)


@kernel
def _fix_by_data(
    costs: Floats, clear: float, fixed: Ints, margins: Doubles, start: int, stop: int
) -> None:
    """Find each site's cheapest label and its margin; `fixed` gets ~label unless that is clear."""
    for site in range(start, stop):
        if costs.shape[1] > MANY:
            fixed[site] = cheapest_label(costs, site)
            if count_within(costs, site, costs[site, fixed[site]] + clear) == 1:
                continue
        best, least, second = 0, costs[site, 0], np.float32(np.inf)
        for label in range(1, costs.shape[1]):
            cost = costs[site, label]
            best = label if cost < least else best
            least, second = min(least, cost), min(second, max(least, cost))
        margins[site] = np.float64(second) - least
        fixed[site] = best if margins[site] >= clear else ~best


@kernel
def _fix_by_support(
    model: Pairwise, influence: Doubles, fixed: Ints, margins: Doubles, start: int, stop: int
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
                    agrees = int(fixed[other] == best)  # an index, as a choice would be a branch
                    lead += weight(model.weights, site, direction) * influence[agrees]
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
                side = int(2 * direction < directions)  # the neighbour's, to read along a row
                strength = np.float64(weight(model.weights, site, direction))
                for label in range(costs.shape[1]):
                    costs[row, label] += strength * model.tables[side, theirs, label]
    return span
