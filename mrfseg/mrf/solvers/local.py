"""Solvers that change one site at a time: iterated conditional modes and simulated annealing."""

import math
from functools import partial

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints, Labels
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.samples import NARROW, Narrow, store
from mrfseg.mrf.model import Model, prior
from mrfseg.mrf.pairwise import is_pairwise
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps, over_slabs, random_bits, wake
from mrfseg.settings.method import SolverSettings

# Annealing's first and last temperature, as shares of `Conditionals.swing`.
HOT, COLD = 0.25, 0.003
# A change must gain this share of the energies compared, which float32 rounding cannot fake.
ROUNDING = 2e-6


def icm(model: Model, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Give each site its best label given the others, until none changes (Besag 1986)."""
    conditionals = Conditionals(model, labels)
    while conditionals.awake.any():
        yield Sweep(conditionals.sweep())


def anneal(model: Model, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Draw each site's label given the others while the temperature falls; finish with ICM."""
    assert settings.sweeps
    conditionals = Conditionals(model, labels)
    gain = conditionals.sweep()
    seeds = np.random.default_rng(settings.seed)
    swing, steps = conditionals.swing(), settings.sweeps - 1
    for step in range(steps):
        temperature = swing * (HOT + (COLD - HOT) * step / max(steps - 1, 1))
        yield Sweep(gain + conditionals.sweep(temperature, int(seeds.integers(2**62))))
        gain = 0.0
    yield Sweep(gain + conditionals.settle())


class Conditionals:
    """The energy of each label at each site given all other sites, kept up to date by sweeps."""

    def __init__(self, model: Model, labels: Ints) -> None:
        self.model, self.labels = model, labels
        self.energies = np.empty_like(model.costs)  # above the site's present label's
        self.awake = np.ones(len(labels), bool)  # the sites whose energies are out of date
        count = model.costs.shape[1]
        each = np.arange(count).repeat(NARROW)
        every = np.arange(-(-count // NARROW) * NARROW).clip(max=count - 1)
        self._table = np.concatenate([each, every]).astype(np.uint8).reshape(-1, NARROW)

    def sweep(self, temperature: float = 0.0, seed: int = 0) -> float:
        """Relabel each site, by chance if `temperature` is positive, and return the gain."""
        arrays = (self.labels, self._table, self.energies, self.awake)
        return over_slabs(
            partial(_sweep, self.model, *arrays, temperature, seed), self.model.lattice
        )

    def settle(self) -> float:
        """Run ICM to its end and return the gain."""
        gain = self.sweep()
        while self.awake.any():
            gain += self.sweep()
        return gain

    def swing(self) -> float:
        """Return by how much a site's label typically moves the prior: the model's own scale."""
        some = slice(None, None, len(self.labels) // 2048 + 1)
        return float(np.ptp(self.energies[some] - self.model.costs[some], axis=1).mean())


@inline
def readers(model: Model) -> int:
    """Return how many of a site's directions, from the first, lead to terms that read it."""
    directions = model.lattice.neighbours.shape[1]
    return directions // 2 if is_pairwise(model) else directions


@inline
def wake_around(model: Model, site: int, awake: Bools) -> None:
    """Mark every site that shares a term with `site`."""
    neighbours = model.lattice.neighbours
    wake(neighbours, site, awake)
    if not is_pairwise(model):
        for direction in range(neighbours.shape[1]):
            if neighbours[site, direction] >= 0:
                wake(neighbours, neighbours[site, direction], awake)


@kernel
def _sweep(
    model: Model,
    labels: Ints,
    table: Labels,
    energies: Floats,
    awake: Bools,
    temperature: float,
    seed: int,
    start: int,
    stop: int,
) -> float:
    count = energies.shape[1]
    priors = np.empty(count + NARROW, np.float32)
    gain = 0.0
    for site in range(start, stop):
        if not (awake[site] or temperature > 0):
            continue
        old = new = labels[site]
        if awake[site]:
            _price(model, labels, table, site, priors, energies)
            for label in range(count):
                slack = ROUNDING * (abs(priors[label]) + abs(priors[old]))
                if energies[site, label] < min(energies[site, new], -slack):
                    new = label
        else:
            for label in range(count):
                if energies[site, label] < energies[site, new]:
                    new = label
        if temperature > 0:
            new = _draw(energies, site, new, temperature, random_bits(seed, site), priors)
        if new != old:
            change = energies[site, new]
            for label in range(count):
                energies[site, label] -= change
            gain -= change
            labels[site] = new
            wake_around(model, site, awake)
        awake[site] = False
    return gain


@inline
def _price(
    model: Model, labels: Ints, table: Labels, site: int, priors: Floats, energies: Floats
) -> None:
    """Set `energies[site]`, by pointing the site at rows of `table` that list every label."""
    count, old = energies.shape[1], labels[site]
    view = Narrow(labels, table)
    for row in range(count, len(table)):
        labels[site] = row
        total = prior(model, view, site)
        for direction in range(readers(model)):
            other = model.lattice.neighbours[site, direction]
            if other >= 0:
                total += prior(model, view, other)
        store(priors, (row - count) * NARROW, total)
    labels[site] = old
    for label in range(count):
        data = model.costs[site, label] - model.costs[site, old]
        energies[site, label] = data + (priors[label] - priors[old])


@inline
def _draw(
    energies: Floats, site: int, best: int, temperature: float, bits: int, cumulative: Floats
) -> int:
    """Return a label drawn with probability proportional to exp(-energy / temperature)."""
    total = 0.0
    for label in range(energies.shape[1]):
        excess = np.float32((energies[site, label] - energies[site, best]) / temperature)
        total += 1.0 if label == best else math.exp(-excess) if excess < 14 else 0.0
        cumulative[label] = total
    for label in range(energies.shape[1]):
        if bits * total < cumulative[label] * 2.0**32:
            return label
    return best
