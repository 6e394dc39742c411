"""Iterated cross entropy with partition strategy (Wu and Chung), tuned for speed.

ICEPS asks the model for energies and nothing else. This variant starts after ICM, grows its
blocks along doubtful sites, and returns only to places whose surroundings have changed.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfseg.arrays import Bools, Floats, Ints, Labels
from mrfseg.jit.graph import inline, kernel
from mrfseg.models.protocol import Model
from mrfseg.settings.solver import SolverSettings
from mrfseg.solvers.cross_entropy import Block, Field, Search, improve, new_block, new_search
from mrfseg.solvers.local import Conditionals
from mrfseg.solvers.sweeps import Sweep, Sweeps, over_slabs, random_bits


class Effort(NamedTuple):
    """How widely to search. Margins are shares of `Conditionals.swing`."""

    side: int  # a block holds as many sites as a square or cube of this side
    start: float  # a site may start a block if another label is within this margin
    join: float  # and join one if another is within this


EFFORT = {2: Effort(4, 0.6, 1.2), 3: Effort(3, 0.3, 0.9)}  # by dimension
VISITS = 3
GOLDEN = 0.382  # slabs move by this share of their size, so no border stays put for two passes
# The first distribution has this temperature, and leans this far away from the present labels,
# which ICM has tried already. Both are shares of the swing too.
HEAT, LEAN = 0.45, 0.6


class Doubt(NamedTuple):
    """Which sites are worth a search."""

    energies: Floats  # (sites, labels): from `Conditionals`
    swing: float
    effort: Effort
    visits: Labels  # (sites,): in how many more passes each site may start a block
    taken: Bools  # (sites,): already in a block of this pass


def iceps(model: Model, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Search blocks, pass after pass, until every doubtful site has had its visits in vain."""
    random = np.random.default_rng(settings.seed)
    dimensions = model.lattice.dimensions
    effort = EFFORT[dimensions]
    size = min((settings.iceps_block or effort.side) ** dimensions, len(labels))
    search = new_search(settings, size, random, samples=64, rho=0.1, smoothing=0.7)
    patience = settings.iceps_visits or VISITS

    conditionals = Conditionals(model, labels)
    gain = conditionals.settle()
    field = Field(labels, conditionals.awake, np.zeros(len(labels), bool))
    visits = np.full(len(labels), patience, np.uint8)
    taken = np.zeros(len(labels), bool)
    doubt = Doubt(conditionals.energies, conditionals.swing(), effort, visits, taken)

    def search_slab(seed: int, start: int, stop: int) -> float:
        return _pass(model, field, doubt, new_block(model, size, search), search, seed, start, stop)

    shift = random.random()
    while visits.any() or field.awake.any():
        taken[:] = False
        seed, shift = int(random.integers(2**62)), (shift + GOLDEN) % 1
        gain += over_slabs(partial(search_slab, seed), model.lattice, shift)
        np.putmask(visits, field.awake, patience)
        yield Sweep(gain + conditionals.sweep())
        gain = 0.0


@kernel
def _pass(
    model: Model,
    field: Field,
    doubt: Doubt,
    block: Block,
    search: Search,
    seed: int,
    start: int,
    stop: int,
) -> float:
    gain = 0.0
    for site in range(start, stop):
        if doubt.visits[site] == 0 or doubt.taken[site]:
            continue
        if _margin(doubt, field.labels, site) >= doubt.effort.start * doubt.swing:
            doubt.visits[site] = 0
            continue
        block.sites[0] = site
        turns = random_bits(seed + site, -1)
        size = _grow(model.lattice.neighbours, field, doubt, block.sites, turns, start, stop)
        _open(field.labels, doubt, block, size)
        if size > 1:
            gain += improve(model, field, block, size, search, seed + site)
    return gain


@inline
def _margin(doubt: Doubt, labels: Ints, site: int) -> np.float32:
    """Return the least that changing this one site adds to the energy."""
    margin = np.float32(np.inf)
    for label in range(doubt.energies.shape[1]):
        margin = min(margin, doubt.energies[site, label] if label != labels[site] else margin)
    return margin


@inline
def _grow(
    neighbours: Ints, field: Field, doubt: Doubt, sites: Ints, turns: int, start: int, stop: int
) -> int:
    """Add sites around `sites[0]`, within the slab, and return the count.

    Doubtful sites of one label are likeliest to change together. Every third visit takes any.
    """
    labels, listed, directions = field.labels, field.listed, neighbours.shape[1]
    listed[sites[0]] = True
    size, done, broad = 1, 0, doubt.visits[sites[0]] % 3 == 1
    while done < size < len(sites):
        for step in range(directions):
            other = neighbours[sites[done], step if turns & 1 else directions - 1 - step]
            if not (start <= other < stop and size < len(sites)) or listed[other]:
                continue
            alike = labels[other] == labels[sites[0]]
            if broad or (alike and _margin(doubt, labels, other) < doubt.effort.join * doubt.swing):
                sites[size] = other
                listed[other] = True
                size += 1
        done += 1
        turns >>= 1
    for slot in range(size):
        listed[sites[slot]] = False
    return size


@inline
def _open(labels: Ints, doubt: Doubt, block: Block, size: int) -> None:
    """Count the visit to each site of the block, and set its first distribution."""
    for slot in range(size):
        site = block.sites[slot]
        doubt.visits[site] -= (doubt.visits[site] > 0) & ~doubt.taken[site]
        doubt.taken[site] = True
        total = np.float32(0)
        for label in range(block.odds.shape[1]):
            energy = doubt.energies[site, label] / doubt.swing
            excess = np.float32((energy - (LEAN if label != labels[site] else 0)) / HEAT)
            block.odds[slot, label] = math.exp(-max(excess, np.float32(-8))) if excess < 8 else 0
            total += block.odds[slot, label]
        for label in range(block.odds.shape[1]):
            block.odds[slot, label] /= total
