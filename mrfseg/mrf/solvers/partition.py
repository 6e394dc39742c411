"""ICEPS's partition strategy: which sites to search together, and with which labels.

A block grows from a doubtful site, always by the neighbour that should cost least to change too:

    rise = margin - sum over its neighbours in the block of  bond * (2 if of its label, else 1)

The margin is what ICM found, and a bond is what a neighbour typically adds to the prior by
disagreeing. Both are measured on energies. Rises only guide the search, which has the last word.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Floats, Ints, Labels
from mrfseg.jit.kernels import inline
from mrfseg.mrf.lattice import Lattice
from mrfseg.mrf.model import Model
from mrfseg.mrf.pairwise import is_pairwise
from mrfseg.mrf.solvers.conditionals import some, swings
from mrfseg.mrf.solvers.cross_entropy import Block
from mrfseg.mrf.solvers.local import Modes
from mrfseg.mrf.solvers.sweeps import random_bits


class Effort(NamedTuple):
    """How widely to search: more buys energy with time. Limits are shares of a site's bonds."""

    visits: int  # fruitless ones, before a site is left alone
    start: float  # a site starts blocks if its margin is below this
    stop: float  # a block stops growing before its summed rises pass this
    hope: float  # and is searched if that sum was ever below this
    mixed: bool  # whether a last visit offers each site its own rival
    searches: int  # a site that has been in so many searches in this pass starts none


# `python -m benchmarks.solvers volumes slices` shows what they buy.
THOROUGH = Effort(3, 0.6, 1.2, 0.6, True, 6)
QUICK = Effort(1, 0.3, 0.8, 0.15, False, 4)
SHORT = Effort(1, 0.2, 0.4, 0.4, False, 4)  # beyond pairs, a search is dear and a rise says less
FEW = 1 << 15  # doubtful sites, up to which even a volume is searched thoroughly
JITTER = 0.1  # the range of the noise in each rise: visits differ more, and each is less apt
LAST = 0.2  # in the first distribution, the chance of a change falls from 1 to this along the block


class Doubt(NamedTuple):
    """Which sites are worth a search."""

    modes: Modes
    bonds: Floats  # (directions,)
    swing: float  # the sum of a site's bonds
    effort: Effort
    visits: Labels  # (sites,): in how many more passes each site may start a block
    searches: Labels  # (sites,): in how many blocks of this pass it has been
    places: Ints  # (sites,): scratch space, left all 0, for a site's place in the fringe plus 1


class Fringe(NamedTuple):
    """Room for one thread's growing block, and after it the sites that may join."""

    sites: Ints
    rises: Floats
    start: int  # only sites from `start` to `stop` may
    stop: int


def new_doubt(model: Model, modes: Modes, visits: int | None) -> Doubt:
    """Return the state after ICM, with bonds measured at some doubtful sites."""
    lattice, sites = model.lattice, len(modes.labels)
    doubtful = np.flatnonzero(modes.margins < modes.reach / 2)
    probes = some(doubtful)
    changes = swings(model, modes.labels, probes)[range(len(probes)), modes.rivals[probes]]
    # Rises say little of a prior that wants neighbours to differ.
    quick = lattice.dimensions == 3 and len(doubtful) > FEW and np.mean(changes < 0) < 0.1
    effort = (QUICK if is_pairwise(model) else SHORT) if quick else THOROUGH
    effort = effort._replace(visits=visits or effort.visits)

    total = np.abs(changes).sum()
    bond = total / (((lattice.neighbours[probes] >= 0) @ lattice.weights).sum() or 1)
    counts = np.full(sites, effort.visits, np.uint8), np.zeros(sites, np.uint8)
    swing, places = float(total) / max(len(probes), 1), np.zeros(sites, np.int32)
    return Doubt(modes, bond * lattice.weights, swing, effort, *counts, places)


def new_fringe(block: Block, start: int, stop: int) -> Fringe:
    """Return room for the sites of `block` and all their neighbours."""
    return Fringe(np.empty_like(block.owners), np.empty_like(block.owners, np.float32), start, stop)


@inline
def grow(
    lattice: Lattice, doubt: Doubt, fringe: Fringe, block: Block, first: int, seed: int
) -> int:
    """Visit a site. If it starts a block that is worth a search, fill `block` and return its size.

    Sites that change together nearly always take one label, so all are offered the first's rival.
    """
    labels, awake, rivals, margins, _ = doubt.modes
    effort = doubt.effort
    if not margins[first] < effort.start * doubt.swing or awake[first]:  # ICM will look again
        doubt.visits[first] = 0
        return 0
    doubt.visits[first] -= 1
    if doubt.searches[first] >= effort.searches:
        return 0
    target = -1 if effort.mixed and not doubt.visits[first] else rivals[first]
    size = _gather(lattice, doubt, fringe, len(block.sites), first, target, seed)
    for slot in range(size):
        site = block.sites[slot] = fringe.sites[slot]
        block.choices[slot, 0] = labels[site]
        block.choices[slot, 1] = target if target >= 0 else rivals[site]
        block.probabilities[slot, 0] = (1 - LAST) * slot / (size - 1)
        doubt.searches[site] = min(doubt.searches[site] + 1, effort.searches)
    return size


@inline
def _gather(
    lattice: Lattice, doubt: Doubt, fringe: Fringe, most: int, first: int, target: int, seed: int
) -> int:
    """List up to `most` sites that lack the label `target`. Return how many, or 0 without hope."""
    labels, margins, places = doubt.modes.labels, doubt.modes.margins, doubt.places
    sites, rises, start, stop = fringe
    sites[0], rises[0], places[first] = first, margins[first], 1
    jitter = np.float32(JITTER * doubt.swing / 2**32)
    size, listed, total, least = 0, 1, 0.0, np.inf
    while size < min(listed, most):
        best, rise = size, rises[size]
        for place in range(size + 1, listed):
            best, rise = place if rises[place] < rise else best, min(rise, rises[place])
        total += rise
        if total - min(least, 0) > doubt.effort.stop * doubt.swing:
            break
        site = np.uint32(sites[best])
        sites[best], rises[best], places[sites[size]] = sites[size], rises[size], best + 1
        sites[size], places[site] = site, size + 1
        size, least = size + 1, min(least, total) if size else least
        for direction in range(len(doubt.bonds)):  # no branches, since each is a coin toss
            other = lattice.neighbours[site, direction]
            other = np.uint32(other if (start <= other) & (other < stop) else site)
            noise = jitter * np.float32(random_bits(seed, int(other)) - 2**31)
            sites[listed], rises[listed] = other, margins[other] + noise
            joins = (places[other] == 0) & (labels[other] != target)
            places[other] += joins * (listed + 1)
            listed += joins
            alike = np.float32(1 + (labels[other] == labels[site]))
            rises[max(places[other] - 1, 0)] -= alike * doubt.bonds[direction]
    for place in range(listed):
        places[sites[place]] = 0
    return size if least < doubt.effort.hope * doubt.swing else 0


def tiles(lattice: Lattice, side: int, overlap: int) -> Iterator[Ints]:
    """Yield the sites of each square or cube that holds any."""
    index = np.full(lattice.shape, -1, np.int32)
    index.flat[lattice.positions] = np.arange(len(lattice.positions))
    starts = (range(0, max(length - overlap, 1), side - overlap) for length in index.shape)
    for corner in product(*starts):
        tile = index[tuple(slice(start, start + side) for start in corner)]
        if tile.max() >= 0:
            yield tile[tile >= 0]
