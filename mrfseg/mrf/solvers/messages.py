"""Min-sum message passing, for belief propagation and TRW-S.

Both visit the sites forwards and then backwards, and keep one message for each pair: the one
that the site visited next will need (Kolmogorov, PAMI 28(10), 2006).
"""

from collections import deque

import numpy as np

from mrfseg._arrays import Doubles, Floats, Ints
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.lanes import lowest
from mrfseg.jit.samples import load, spread, store
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.model import energy
from mrfseg.mrf.pairwise import Pairwise, weight
from mrfseg.mrf.solvers.reduction import on_free_sites
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps
from mrfseg.settings.method import SolverSettings

WIDTH = 4  # labels are handled this many at a time
WINDOW = 6  # the bound's progress is judged over this many iterations
IDLE = 20  # belief propagation stops after so many without a better labelling


@on_free_sites
def belief_propagation(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Max-product belief propagation, until the best labelling has stood for a while."""
    messages, idle = Messages(model, reweighted=False), 0
    while idle < IDLE:
        messages.iterate()
        gain = messages.improve(labels)
        idle = 0 if gain else idle + 1
        yield Sweep(gain)


class Messages:
    """The messages of a model, and the best labelling read from them."""

    def __init__(self, model: Pairwise, reweighted: bool) -> None:
        self.model, self.reweighted = model, reweighted
        self.least = np.inf  # the energy of that labelling
        self.bounds: deque[float] = deque(maxlen=WINDOW)
        # Padding repeats the last label, which changes no minimum.
        self._spare = (0, -model.costs.shape[1] % WIDTH)
        self._costs = np.pad(model.costs, ((0, 0), self._spare), "edge")
        self._tables = np.pad(model.tables, ((0, 0), (0, 0), self._spare), "edge")
        sites, directions = model.lattice.neighbours.shape
        self._values = np.zeros((sites, directions // 2, self._costs.shape[1]), np.float32)
        self._previous, self._run = np.zeros_like(self._values), 0

    def iterate(self) -> float:
        """Send every message both ways. If reweighted, return a lower bound on the energy."""
        if self.reweighted and self._run:
            parallel(self._extrapolate, spans(len(self._values), 1 << 12))
        for forwards in (True, False):
            arrays = (self._costs, self._tables, self._values)
            bound = _send(self.model, *arrays, self.reweighted, forwards)
        self._run = 0 if self.bounds and bound < self.bounds[-1] else self._run + 1
        self.bounds.append(bound)
        return bound

    def _extrapolate(self, start: int, stop: int) -> None:
        """Carry the messages on the way that they were going, which saves most iterations.

        M += (k - 1) / (k + 2) * (M - the previous M), where k iterations in a run have raised the
        bound: Nesterov's momentum, with the restarts of O'Donoghue and Candes (2015).
        """
        now, before = self._values[start:stop], self._previous[start:stop]
        step = max(self._run - 1, 0) / (self._run + 2) * (now - before)
        before[:] = now
        now += step

    def widen(self, costs: Doubles) -> None:
        """Go on in float64, with these costs."""
        self._costs = np.pad(costs, ((0, 0), self._spare), "edge")
        self._tables, self._values = self._tables.astype(float), self._values.astype(float)
        self._run = 0

    def stalled(self, rise: float) -> bool:
        """Return whether the bound has lately risen by no more than `rise`."""
        return len(self.bounds) == WINDOW and self.bounds[-1] - self.bounds[0] <= rise

    def improve(self, labels: Ints) -> float:
        """Replace `labels` if the messages now suggest better ones, and return the gain."""
        before = energy(self.model, labels) if self.least == np.inf else self.least
        suggested = _decode(self.model, self._values)
        self.least = min(before, energy(self.model, suggested))
        if self.least < before:
            labels[:] = suggested
        return before - self.least


@inline
def _place(messages: Floats, site: int, other: int, direction: int) -> int:
    """Return where in the flattened messages a pair's one starts. Its earlier site keeps it."""
    _, half, labels = messages.shape
    if direction < half:
        return (other * half + half - 1 - direction) * labels
    return (site * half + direction - half) * labels


@kernel
def _send(
    model: Pairwise,
    costs: Floats,
    tables: Floats,
    messages: Floats,
    reweighted: bool,
    forwards: bool,
) -> float:
    """Send one way, and return the sum of all that was taken off to normalise.

    With the belief b = costs + incoming messages, and g = 1 / (chains through the site):

        M[site -> other](j) = min over i of  g b(i) - M[other -> site](i) + weight * table[i, j]

    Whatever the earlier messages were, the sum is then a lower bound on the energy.
    """
    neighbours = model.lattice.neighbours
    (sites, half, padded), count = messages.shape, tables.shape[1]
    belief, offer = np.empty(padded, costs.dtype), np.empty(padded, costs.dtype)
    side = int(forwards)
    taken = 0.0
    for step in range(sites):
        site = step if forwards else sites - 1 - step
        floor = spread(np.inf, WIDTH)
        for group in range(0, padded, WIDTH):
            total = load(costs, site * padded + group, WIDTH)
            earlier = later = 0
            for direction in range(2 * half):
                other = neighbours[site, direction]
                if other >= 0:
                    total += load(messages, _place(messages, site, other, direction) + group, WIDTH)
                    earlier, later = earlier + (direction < half), later + (direction >= half)
            store(belief, group, total)
            floor = min(floor, total)
        least = lowest(floor)
        taken += least
        share = 1 / max(earlier, later, 1) if reweighted else 1.0

        for direction in range(side * half, side * half + half):
            other = neighbours[site, direction]
            if other < 0:
                continue
            place = _place(messages, site, other, direction)
            strength = weight(model.weights, site, direction)
            for group in range(0, padded, WIDTH):
                own = share * (load(belief, group, WIDTH) - least)
                store(offer, group, own - load(messages, place + group, WIDTH))
            floor = spread(np.inf, WIDTH)
            for group in range(0, padded, WIDTH):
                best = spread(np.inf, WIDTH)
                for label in range(count):
                    pair = load(tables, (side * count + label) * padded + group, WIDTH)
                    best = min(best, offer[label] + strength * pair)
                store(messages, place + group, best)
                floor = min(floor, best)
            excess = lowest(floor)
            taken += excess
            for group in range(0, padded, WIDTH):
                store(messages, place + group, load(messages, place + group, WIDTH) - excess)
    return taken


@kernel
def _decode(model: Pairwise, messages: Floats) -> Ints:
    """Give each site its best label given earlier sites' labels and later sites' messages."""
    neighbours, half = model.lattice.neighbours, messages.shape[1]
    labels = np.empty(len(neighbours), np.int32)
    for site in range(len(labels)):
        least = np.float32(np.inf)
        for label in range(model.costs.shape[1]):
            total = model.costs[site, label]
            for direction in range(half):
                total += messages[site, direction, label]
                other = neighbours[site, direction]
                if other >= 0:
                    pair = model.tables[0, label, labels[other]]
                    total += weight(model.weights, site, direction) * pair
            if total < least:
                least, labels[site] = total, label
    return labels
