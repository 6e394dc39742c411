"""Fix each site whose best label wins whatever its free neighbours do. This is exact."""

from collections.abc import Callable
from functools import partial, wraps
from typing import NamedTuple

import numpy as np

from mrfseg.arrays import Bools, Floats, Ints
from mrfseg.jit import inline, kernel
from mrfseg.models.pairwise import Pairwise, weight
from mrfseg.models.protocol import has_label_costs
from mrfseg.settings.solver import SolverSettings
from mrfseg.solvers.sweeps import Sweep, Sweeps, over_slabs, wake
from mrfseg.threads import parallel, spans

FREE = -1
PairwiseSolver = Callable[[Pairwise, Ints, SolverSettings], Sweeps]


class Reduction(NamedTuple):
    """A smaller model with the same minimum, up to a constant."""

    fixed: Ints  # (sites,): each site's label in some optimum, or FREE
    free: Ints  # the sites that are left
    model: Pairwise  # over those, with their fixed neighbours folded into the costs


def on_free_sites(solver: PairwiseSolver) -> PairwiseSolver:
    """Make a solver work on the reduced model. With label costs, no site can be fixed."""

    @wraps(solver)
    def reduced(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
        if has_label_costs(model):
            yield from solver(model, labels, settings)
            return
        fixed, free, small = reduce(model)
        rest = labels[free]
        labels[:] = fixed
        for sweep in solver(small, rest, settings) if len(free) else [Sweep(0.0, 0.0)]:
            labels[free] = rest
            yield sweep

    return reduced


def reduce(model: Pairwise) -> Reduction:
    """Return the model that is left once no further site can be fixed."""
    lattice, table = model.lattice, model.tables
    # The most that one neighbour, at weight 1, can favour label b over label a.
    swing = np.array([(table[:, a, None] - table).max(axis=(0, 2)) for a in range(table.shape[1])])
    clear = np.float32(swing.max() * model.weights.sum(axis=1).max())
    fixed, awake = np.empty(len(model.costs), np.int32), np.empty(len(model.costs), bool)
    parallel(partial(_fix_clear, model.costs, clear, fixed, awake), spans(len(fixed)))
    over_slabs(partial(_fix, model, swing, fixed, awake), lattice)

    free = np.flatnonzero(fixed == FREE).astype(np.int32)
    renumbered = np.empty_like(fixed)
    renumbered[free] = np.arange(len(free), dtype=np.int32)
    costs = np.empty((len(free), table.shape[1]), np.float32)
    neighbours = np.empty((len(free), lattice.neighbours.shape[1]), np.int32)
    gather = partial(_gather, model, fixed, free, renumbered, costs, neighbours)
    span = max(parallel(gather, spans(len(free), 1 << 14)), default=0)
    small = model._replace(
        costs=costs,
        lattice=lattice._replace(neighbours=neighbours, positions=lattice.positions[free], span=span),
        weights=model.weights[free] if len(model.weights) > 1 else model.weights,
    )
    return Reduction(fixed, free, small)


@kernel
def _fix_clear(
    costs: Floats, clear: np.float32, fixed: Ints, awake: Bools, start: int, stop: int
) -> None:
    """Fix the sites whose data alone decides, without a look at their neighbours."""
    for site in range(np.uint32(start), np.uint32(stop)):
        best, least, second = 0, costs[site, 0], np.float32(np.inf)
        for label in range(1, costs.shape[1]):
            cost = costs[site, label]
            best = label if cost < least else best
            least, second = min(least, cost), min(second, max(least, cost))
        awake[site] = second - least < clear
        fixed[site] = FREE if awake[site] else best


@inline
def _fold(model: Pairwise, fixed: Ints, site: int, costs: Floats, row: int) -> np.float32:
    """Put the site's costs, with its fixed neighbours', in `costs[row]`; return the free weight."""
    directions = model.lattice.neighbours.shape[1]
    for label in range(costs.shape[1]):
        costs[row, label] = model.costs[site, label]
    loose = np.float32(0)
    for direction in range(directions):
        other = model.lattice.neighbours[site, direction]
        if other >= 0:
            strength, theirs = weight(model.weights, site, direction), fixed[np.uint32(other)]
            loose += strength if theirs == FREE else np.float32(0)
            strength = np.float32(0) if theirs == FREE else strength
            side, column = np.uint32(2 * direction >= directions), np.uint32(max(theirs, 0))
            for label in range(costs.shape[1]):
                costs[row, label] += strength * model.tables[side, label, column]
    return loose


@kernel
def _fix(model: Pairwise, swing: Floats, fixed: Ints, awake: Bools, start: int, stop: int) -> int:
    """Fix what can be fixed in a slab, until a round changes little; return the count."""
    costs = np.empty((1, len(swing)), np.float32)
    total, changed = 0, stop
    while changed > (stop - start) // 1024:
        changed = 0
        for site in range(start, stop):
            if not awake[site] or fixed[site] != FREE:
                continue
            loose = _fold(model, fixed, site, costs, 0)
            best = 0
            for label in range(1, len(swing)):
                best = label if costs[0, label] < costs[0, best] else best
            wins = True
            for label in range(len(swing)):
                wins &= costs[0, label] - costs[0, best] >= loose * swing[best, label]
            if wins:
                fixed[site] = best
                changed += 1
                wake(model.lattice.neighbours, site, awake)
            awake[site] = False
        total += changed
    return total


@kernel
def _gather(
    model: Pairwise,
    fixed: Ints,
    free: Ints,
    renumbered: Ints,
    costs: Floats,
    neighbours: Ints,
    start: int,
    stop: int,
) -> int:
    span = 0
    for row in range(start, stop):
        site = free[row]
        _fold(model, fixed, site, costs, row)
        for direction in range(neighbours.shape[1]):
            other = model.lattice.neighbours[site, direction]
            other = renumbered[other] if (other >= 0) & (fixed[other] == FREE) else -1
            neighbours[row, direction] = other
            span = max(span, other - row)
    return span
