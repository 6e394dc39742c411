"""TRW-S, and the proof that it gives: an energy that no labelling is below.

Messages are found in float32, which is quick. The bound is then read from a pass in float64,
less all that rounding could have added, so it holds at any scale of costs and weights.
"""

from typing import Self

import numpy as np

from mrfseg._arrays import Ints
from mrfseg.mrf.costs import cheapest
from mrfseg.mrf.model import energy, energy_parts
from mrfseg.mrf.pairwise import Pairwise
from mrfseg.mrf.solvers.messages import Messages
from mrfseg.mrf.solvers.reduction import reduce
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps
from mrfseg.settings.method import SolverSettings

# A certificate that has cost this many visits to sites settles for this gap per site.
EFFORT, GAP_PER_SITE = 5e6, 6e-5
SHARE = 1e-5  # of the energy at stake: a larger gap is never called optimal, however small in nats


def trws(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Sequential tree-reweighted message passing, until the gap closes or stops closing."""
    dual = Dual(model)
    messages, rest = dual.messages, labels.take(dual.free)
    labels[:] = dual.fixed
    while True:
        bound, gain = messages.iterate(), messages.improve(rest)
        labels[dual.free] = rest
        yield Sweep(gain, dual)
        gap, reached = messages.least - bound, dual.constant + messages.least
        if gap <= min(_resolution(len(rest)), dual.tolerance(reached)) or messages.stalled(
            gap / 1e3
        ):
            return


class Dual:
    """The dual of a model's linear relaxation, on the sites that the exact reduction leaves."""

    def __init__(self, model: Pairwise) -> None:
        self.fixed, self.free, small, self._costs = reduce(model, np.float64)
        self.messages = Messages(small, reweighted=True)
        # E(labels) = constant + E_small(the free sites' labels), wherever the others are `fixed`.
        labels, rest = self.fixed.copy(), cheapest(small.costs)
        labels[self.free] = rest
        data = self._costs[np.arange(len(rest)), rest].sum()
        self.constant = energy(model, labels) - data - energy_parts(small, rest)["prior"]

        sites, directions = model.lattice.neighbours.shape
        least = model.costs[np.arange(sites), cheapest(model.costs)]
        # No less than the sum of all pairs' weights, of which a row may hold both directions.
        weights = model.weights.sum(dtype=float) * sites / len(model.weights) / 2
        self._floor = model.offset + least.sum(dtype=float) + weights * min(model.tables.min(), 0)
        self._negative = weights * max(-model.tables.min(), 0)
        # A sum of n terms is wrong by at most n eps times the sum of their sizes (Higham 2002).
        sizes = np.abs(least).sum(dtype=float) + weights * np.abs(model.tables).max()
        terms = (sites + 8) * (directions // 2 + 1)
        self._slack = np.finfo(float).eps * (terms * sizes + 64 * abs(model.offset))
        self._visits = 0

    def tolerance(self, reached: float) -> float:
        """Return the gap below which an energy counts as optimal."""
        return min(_resolution(len(self.fixed)), SHARE * (reached - self._floor) + 2 * self._slack)

    def ascend(self, reached: float) -> Self:
        """Raise the bound as near to `reached` as is worth the time."""
        while True:
            gap = reached - self.constant - self.messages.iterate()
            self._visits += len(self.free)
            settled = self._visits >= EFFORT and gap <= GAP_PER_SITE * len(self.fixed)
            if settled or gap <= self.tolerance(reached) / 2 or self.messages.stalled(gap / 100):
                return self

    def prove(self, reached: float) -> float:
        """Return an energy that no labelling is below."""
        bounds = self.messages.bounds
        self.messages.widen(self._costs)
        if self.messages.iterate() < bounds[-2] - self.tolerance(reached):  # float32 was misled
            bounds.clear()
            self.ascend(reached)
        bound = self.constant + bounds[-1]
        # Each of the user's terms may have been rounded to float32: a cost once, a pair twice.
        rounding = np.finfo(np.float32).eps * (abs(bound - self._floor) + self._negative)
        return float(bound - self._slack - rounding)


def _resolution(sites: int) -> float:
    """Return the least difference in energy that float32 costs at so many sites can show."""
    return 1e-3 * (1 + sites / 10_000)
