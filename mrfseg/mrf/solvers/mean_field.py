"""Mean field: the independent distributions that come nearest to the posterior exp(-E)."""

import math
from functools import partial

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints
from mrfseg.jit.kernels import kernel
from mrfseg.mrf.model import energy
from mrfseg.mrf.pairwise import Pairwise, weight
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps, over_slabs, wake
from mrfseg.settings.method import SolverSettings

SETTLED = 5e-3  # a probability that moves by less does not disturb the neighbours


def mean_field(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Update each site's distribution from its neighbours'; its label is the likeliest one."""
    posteriors = np.eye(model.costs.shape[1], dtype=np.float32)[labels]
    awake = np.ones(len(labels), bool)
    after = energy(model, labels)
    while awake.any():
        over_slabs(partial(_update, model, labels, posteriors, awake), model.lattice)
        before, after = after, energy(model, labels)
        yield Sweep(before - after, posteriors=posteriors)


@kernel
def _update(
    model: Pairwise, labels: Ints, posteriors: Floats, awake: Bools, start: int, stop: int
) -> None:
    neighbours, count = model.lattice.neighbours, posteriors.shape[1]
    expected = np.empty(count, np.float32)
    for site in range(start, stop):
        if not awake[site]:
            continue
        best = 0
        for label in range(count):
            total = model.costs[site, label]
            for direction in range(neighbours.shape[1]):
                other, side = neighbours[site, direction], int(2 * direction >= neighbours.shape[1])
                pair = np.float32(0)
                for theirs in range(count if other >= 0 else 0):
                    pair += model.tables[side, label, theirs] * posteriors[other, theirs]
                total += weight(model.weights, site, direction) * pair
            expected[label] = total
            best = label if total < expected[best] else best
        labels[site], least, mass = best, expected[best], np.float32(0)
        for label in range(count):
            expected[label] = math.exp(max(least - expected[label], np.float32(-40)))
            mass += expected[label]
        moved = False
        for label in range(count):
            moved |= abs(expected[label] / mass - posteriors[site, label]) > SETTLED
            posteriors[site, label] = expected[label] / mass
        if moved:
            wake(neighbours, site, awake)
        awake[site] = False
