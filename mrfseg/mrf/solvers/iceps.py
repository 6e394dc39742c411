"""Iterated cross entropy with partition strategy (Wu and Chung), which asks only for energies.

The tuned variant starts after ICM, grows its blocks along doubtful sites, and returns only to
places whose surroundings have changed. The printed one has square overlapping blocks.
"""

from functools import partial
from itertools import count

import numpy as np

from mrfseg._arrays import Ints
from mrfseg.errors import UsageError
from mrfseg.jit.kernels import kernel
from mrfseg.mrf.model import Model
from mrfseg.mrf.solvers.conditionals import measured_reach
from mrfseg.mrf.solvers.cross_entropy import Block, Sampling, Sites, new_block, new_sampling, search
from mrfseg.mrf.solvers.local import descend, new_modes
from mrfseg.mrf.solvers.partition import Doubt, Fringe, grow, new_doubt, new_fringe, tiles
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps, in_turns, next_marked, overhang, slabs
from mrfseg.settings.method import SolverSettings

GROWN = {2: 4, 3: 3}  # by dimension: a block holds as many sites as a square or cube of this side
GOLDEN = 0.382  # slabs move by this share of their size, so no border stays put for two passes


def iceps(model: Model, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Sample blocks, pass after pass, until every doubtful site has had its visits in vain.

    Sites that share their draws change together, which independent ones hardly ever do.
    """
    random, lattice = np.random.default_rng(settings.seed), model.lattice
    size = min(
        (settings.iceps_block or GROWN[lattice.dimensions]) ** lattice.dimensions, len(labels)
    )
    sampling = new_sampling(settings, size, random, samples=64, rho=0.1, smoothing=0.7)
    sampling = sampling._replace(rounds=5, patience=1, shared=1, cautious=True)

    modes = new_modes(labels, measured_reach(model, labels))
    gain = sum(sweep.gain for sweep in descend(model, modes))
    state = Sites(labels, modes.awake, np.zeros(len(labels), bool))
    doubt = new_doubt(model, modes, settings.iceps_visits)

    def search_slab(seed: int, start: int, stop: int) -> float:
        block = new_block(model, size, 2, sampling)
        fringe = new_fringe(block, max(start - overhang(lattice), 0), stop + overhang(lattice))
        return _pass(model, state, doubt, fringe, block, sampling, seed, start, stop)

    shift = random.random()
    while due := int(np.count_nonzero(doubt.visits)):
        doubt.searches[:] = 0
        seed, shift = int(random.integers(2**62)), (shift + GOLDEN) % 1
        gain += in_turns(partial(search_slab, seed), slabs(lattice, due, shift))
        np.maximum(doubt.visits, np.uint8(doubt.effort.visits) * modes.awake, out=doubt.visits)
        yield Sweep(gain + sum(sweep.gain for sweep in descend(model, modes)))
        gain = 0.0


@kernel
def _pass(
    model: Model,
    state: Sites,
    doubt: Doubt,
    fringe: Fringe,
    block: Block,
    sampling: Sampling,
    seed: int,
    start: int,
    stop: int,
) -> float:
    gain, site = 0.0, next_marked(doubt.visits, start, stop)
    while site < stop:
        size = grow(model.lattice, doubt, fringe, block, site, ~(seed + site))
        if size:
            gain += search(model, state, block, size, sampling, seed + site)
        site = next_marked(doubt.visits, site + 1, stop)
    return gain


SIDE = {2: 8, 3: 4}  # by dimension
SAMPLES_PER_SITE = 5


def iceps_printed(model: Model, labels: Ints, settings: SolverSettings) -> Sweeps:
    """Give each block in turn the outcome of a cross-entropy search, better or worse."""
    random = np.random.default_rng(settings.seed)
    side = settings.iceps_block or SIDE[model.lattice.dimensions]
    if settings.iceps_overlap >= side:
        raise UsageError(f"iceps-overlap must be less than the block's side, {side}")
    blocks = list(tiles(model.lattice, side, settings.iceps_overlap))
    size = max(map(len, blocks))
    sampling = new_sampling(
        settings, size, random, SAMPLES_PER_SITE * size, rho=0.05, smoothing=1.0
    )
    block = new_block(model, size, model.costs.shape[1], sampling)
    state = Sites(labels, *np.zeros((2, len(labels)), bool))

    # The first pass starts from uniform probabilities; later ones put half on the previous label.
    classes = model.costs.shape[1]
    uniform = np.full((classes, classes), 1 / classes)
    leaning = np.where(np.eye(classes), 0.5, 0.5 / max(classes - 1, 1))
    for done in count():
        gain = 0.0
        for sites in blocks:
            block.sites[: len(sites)] = sites
            block.probabilities[: len(sites)] = (leaning if done else uniform)[labels[sites]]
            gain += _search(model, state, block, len(sites), sampling, int(random.integers(2**62)))
        yield Sweep(gain)


@kernel
def _search(
    model: Model, state: Sites, block: Block, size: int, sampling: Sampling, seed: int
) -> float:
    return search(model, state, block, size, sampling, seed)
