"""Solvers that change one site at a time: iterated conditional modes and simulated annealing."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints, Labels
from mrfseg.jit.kernels import inline, kernel
from mrfseg.mrf.costs import count_within
from mrfseg.mrf.model import Model
from mrfseg.mrf.pairwise import Pairwise, clear_margin
from mrfseg.mrf.solvers.conditionals import new_shortlist, price, some, swings, wake_around
from mrfseg.mrf.solvers.sweeps import (
    Sweep,
    Sweeps,
    in_turns,
    next_marked,
    over_slabs,
    random_bits,
    slabs,
)
from mrfseg.settings.method import SolverSettings

# Annealing's first and last temperature, as shares of what a label typically moves the prior by.
HOT, COLD = 0.22, 0.003
# A change must gain this share of the energies compared, which float32 rounding cannot fake.
ROUNDING = 2e-6


class Modes(NamedTuple):
    """The state of ICM: each site's best label given the others, and its next best."""

    labels: Ints
    awake: Bools  # the sites around which something has changed
    rivals: Labels
    margins: Floats  # what the rival would add to the energy; infinite if none is within reach
    reach: np.float32  # a label whose data cost is higher by more than this is never tried


def new_modes(labels: Ints, reach: float) -> Modes:
    """Return the state before the first sweep."""
    sites = len(labels)
    rivals, margins = np.zeros(sites, np.uint8), np.empty(sites, np.float32)
    return Modes(labels, np.ones(sites, bool), rivals, margins, np.float32(min(reach, 1e38)))


def icm(model: Model, labels: Ints, settings: SolverSettings | None = None) -> Sweeps:
    """Give each site its best label given the others, until none changes (Besag 1986)."""
    return descend(
        model, new_modes(labels, clear_margin(model) if isinstance(model, Pairwise) else np.inf)
    )


def descend(model: Model, modes: Modes) -> Sweeps:
    """Sweep over the sites that are awake, until none is."""

    def sweep(start: int, stop: int) -> float:
        return _sweep(model, modes, new_shortlist(model), start, stop)

    while awake := int(np.count_nonzero(modes.awake)):
        yield Sweep(in_turns(sweep, slabs(model.lattice, awake)))


@kernel
def _sweep(
    model: Model, modes: Modes, room: tuple[Labels, Labels, Floats], start: int, stop: int
) -> float:
    _, shortlist, priors = room
    costs = model.costs
    gain, site = 0.0, next_marked(modes.awake, start, stop)
    while site < stop:
        best = rival = own = modes.labels[site]
        least, second = np.float32(0), np.float32(np.inf)
        most = costs[site, own] + modes.reach
        if count_within(costs, site, most) > 1:
            for place in range(1, price(model, modes.labels, site, most, room)):
                label = np.int32(shortlist[place])
                energy = (costs[site, label] - costs[site, own]) + (priors[place] - priors[0])
                if energy < min(least, -ROUNDING * (abs(priors[place]) + abs(priors[0]))):
                    best, least, label, energy = label, energy, best, least
                if energy < second:
                    rival, second = label, energy
        if best != own:
            gain -= float(least)
            modes.labels[site] = best
            wake_around(model, site, modes.awake)
        modes.rivals[site], modes.margins[site], modes.awake[site] = rival, second - least, False
        site = next_marked(modes.awake, site + 1, stop)
    return gain


def anneal(model: Model, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Draw each site's label given the others while the temperature falls; finish with ICM."""
    assert settings.sweeps
    energies, awake = np.empty_like(model.costs), np.ones(len(labels), bool)
    seeds, steps = np.random.default_rng(settings.seed), settings.sweeps - 1
    swing = np.ptp(swings(model, labels, some(np.arange(len(labels)))), axis=1).mean(dtype=float)

    def sweep(temperature: float, seed: int, start: int, stop: int) -> float:
        room = new_shortlist(model)
        return _gibbs(model, labels, energies, awake, room, temperature, seed, start, stop)

    for temperature in np.linspace(HOT, COLD, steps if swing else 0) * swing:
        seed = int(seeds.integers(2**62))
        yield Sweep(over_slabs(partial(sweep, temperature, seed), model.lattice))
    yield Sweep(sum(each.gain for each in icm(model, labels)))


@kernel
def _gibbs(
    model: Model,
    labels: Ints,
    energies: Floats,
    awake: Bools,
    room: tuple[Labels, Labels, Floats],
    temperature: float,
    seed: int,
    start: int,
    stop: int,
) -> float:
    """`energies` holds each label's energy up to a constant, except where a site is awake."""
    _, shortlist, priors = room
    costs = model.costs
    gain = 0.0
    for site in range(start, stop):
        old = labels[site]
        if awake[site]:
            for place in range(price(model, labels, site, np.float32(np.inf), room)):
                label = shortlist[place]
                data = costs[site, label] - costs[site, old]
                energies[site, label] = data + (priors[place] - priors[0])
        new = _draw(energies, site, temperature, random_bits(seed, site), priors)
        if new != old:
            gain += energies[site, old] - energies[site, new]
            labels[site] = new
            wake_around(model, site, awake)
        awake[site] = False
    return gain


@inline
def _draw(energies: Floats, site: int, temperature: float, bits: int, cumulative: Floats) -> int:
    """Return a label drawn with probability proportional to exp(-energy / temperature)."""
    best, total = 0, 0.0
    for label in range(energies.shape[1]):
        best = label if energies[site, label] < energies[site, best] else best
    for label in range(energies.shape[1]):
        excess = np.float32((energies[site, label] - energies[site, best]) / temperature)
        total += 1.0 if label == best else math.exp(-excess) if excess < 14 else 0.0
        cumulative[label] = total
    for label in range(energies.shape[1]):
        if bits * total < cumulative[label] * 2.0**32:
            return label
    return best
