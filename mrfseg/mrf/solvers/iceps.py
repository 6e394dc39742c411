"""Iterated cross entropy with partition strategy (Wu and Chung), which asks only for energies.

The tuned variant starts after ICM, grows its blocks along doubtful sites, and returns only to
places whose surroundings have changed. The printed one has square overlapping blocks.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import count, product
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints, Labels
from mrfseg.errors import UsageError
from mrfseg.jit.kernels import inline, kernel
from mrfseg.mrf.lattice import Lattice
from mrfseg.mrf.model import Model
from mrfseg.mrf.solvers.cross_entropy import (
    Block,
    Sampling,
    Sites,
    improve,
    new_block,
    new_sampling,
    resample,
)
from mrfseg.mrf.solvers.local import Conditionals
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps, over_slabs, random_bits
from mrfseg.settings.method import SolverSettings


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
    """Sampling blocks, pass after pass, until every doubtful site has had its visits in vain."""
    random = np.random.default_rng(settings.seed)
    dimensions = model.lattice.dimensions
    effort = EFFORT[dimensions]
    size = min((settings.iceps_block or effort.side) ** dimensions, len(labels))
    sampling = new_sampling(settings, size, random, samples=64, rho=0.1, smoothing=0.7)
    patience = settings.iceps_visits or VISITS

    conditionals = Conditionals(model, labels)
    gain = conditionals.settle()
    state = Sites(labels, conditionals.awake, np.zeros(len(labels), bool))
    visits = np.full(len(labels), patience, np.uint8)
    taken = np.zeros(len(labels), bool)
    doubt = Doubt(conditionals.energies, conditionals.swing(), effort, visits, taken)

    def search_slab(seed: int, start: int, stop: int) -> float:
        return _pass(
            model, state, doubt, new_block(model, size, sampling), sampling, seed, start, stop
        )

    shift = random.random()
    while visits.any() or state.awake.any():
        taken[:] = False
        seed, shift = int(random.integers(2**62)), (shift + GOLDEN) % 1
        gain += over_slabs(partial(search_slab, seed), model.lattice, shift)
        np.putmask(visits, state.awake, patience)
        yield Sweep(gain + conditionals.sweep())
        gain = 0.0


@kernel
def _pass(
    model: Model,
    state: Sites,
    doubt: Doubt,
    block: Block,
    sampling: Sampling,
    seed: int,
    start: int,
    stop: int,
) -> float:
    gain = 0.0
    for site in range(start, stop):
        if doubt.visits[site] == 0 or doubt.taken[site]:
            continue
        if _margin(doubt, state.labels, site) >= doubt.effort.start * doubt.swing:
            doubt.visits[site] = 0
            continue
        block.sites[0] = site
        turns = random_bits(seed + site, -1)
        size = _grow(model.lattice.neighbours, state, doubt, block.sites, turns, start, stop)
        _open(state.labels, doubt, block, size)
        if size > 1:
            gain += improve(model, state, block, size, sampling, seed + site)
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
    neighbours: Ints, state: Sites, doubt: Doubt, sites: Ints, turns: int, start: int, stop: int
) -> int:
    """Add sites around `sites[0]`, within the slab, and return the count.

    Doubtful sites of one label are likeliest to change together. Every third visit takes any.
    """
    labels, listed, directions = state.labels, state.listed, neighbours.shape[1]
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
        for label in range(block.probabilities.shape[1]):
            energy = doubt.energies[site, label] / doubt.swing
            excess = np.float32((energy - (LEAN if label != labels[site] else 0)) / HEAT)
            block.probabilities[slot, label] = (
                math.exp(-max(excess, np.float32(-8))) if excess < 8 else 0
            )
            total += block.probabilities[slot, label]
        for label in range(block.probabilities.shape[1]):
            block.probabilities[slot, label] /= total


SIDE = {2: 8, 3: 4}  # by dimension
SAMPLES_PER_SITE = 5


def iceps_printed(model: Model, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Give each block in turn the outcome of a cross-entropy search, better or worse."""
    random = np.random.default_rng(settings.seed)
    side = settings.iceps_block or SIDE[model.lattice.dimensions]
    if settings.iceps_overlap >= side:
        raise UsageError(f"iceps-overlap must be less than the block's side, {side}")
    tiles = list(_tiles(model.lattice, side, settings.iceps_overlap))
    size = max(map(len, tiles))
    sampling = new_sampling(
        settings, size, random, SAMPLES_PER_SITE * size, rho=0.05, smoothing=1.0
    )
    sampling = sampling._replace(rounds=1000, patience=3)
    block = new_block(model, size, sampling)
    state = Sites(labels, *np.zeros((2, len(labels)), bool))

    # The first pass starts from uniform probabilities; later ones put half on the previous label.
    classes = model.costs.shape[1]
    uniform = np.full((classes, classes), 1 / classes)
    leaning = np.where(np.eye(classes), 0.5, 0.5 / max(classes - 1, 1))
    for done in count():
        gain = 0.0
        for sites in tiles:
            block.sites[: len(sites)] = sites
            block.probabilities[: len(sites)] = (leaning if done else uniform)[labels[sites]]
            gain += _resample(
                model, state, block, len(sites), sampling, int(random.integers(2**62))
            )
        yield Sweep(gain)


def _tiles(lattice: Lattice, side: int, overlap: int) -> Iterator[Ints]:
    """Yield the sites of each square or cube that holds any."""
    index = np.full(lattice.shape, -1, np.int32)
    index.flat[lattice.positions] = np.arange(len(lattice.positions))
    starts = (range(0, max(length - overlap, 1), side - overlap) for length in index.shape)
    for corner in product(*starts):
        tile = index[tuple(slice(start, start + side) for start in corner)]
        if tile.max() >= 0:
            yield tile[tile >= 0]


@kernel
def _resample(
    model: Model, state: Sites, block: Block, size: int, sampling: Sampling, seed: int
) -> float:
    return resample(model, state, block, size, sampling, seed)
