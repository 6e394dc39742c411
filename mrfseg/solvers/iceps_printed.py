"""ICEPS as its paper prints it: square overlapping blocks, no ICM start and no tuning."""

from collections.abc import Iterator
from itertools import count, product

import numpy as np

from mrfseg.arrays import Ints
from mrfseg.errors import UsageError
from mrfseg.jit.graph import kernel
from mrfseg.lattice import Lattice
from mrfseg.models.protocol import Model
from mrfseg.settings.solver import SolverSettings
from mrfseg.solvers.cross_entropy import Block, Field, Search, improve, new_block, new_search
from mrfseg.solvers.sweeps import Sweep, Sweeps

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
    search = new_search(settings, size, random, SAMPLES_PER_SITE * size, rho=0.05, smoothing=1.0)
    search = search._replace(rounds=1000, patience=3, tuned=False)
    block = new_block(model, size, search)
    field = Field(labels, *np.zeros((2, len(labels)), bool))

    # The first pass starts from uniform odds; later ones put half on the previous label.
    classes = model.costs.shape[1]
    uniform = np.full((classes, classes), 1 / classes)
    leaning = np.where(np.eye(classes), 0.5, 0.5 / max(classes - 1, 1))
    for done in count():
        gain = 0.0
        for sites in tiles:
            block.sites[: len(sites)] = sites
            block.odds[: len(sites)] = (leaning if done else uniform)[labels[sites]]
            gain += _search(model, field, block, len(sites), search, int(random.integers(2**62)))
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
def _search(
    model: Model, field: Field, block: Block, size: int, search: Search, seed: int
) -> float:
    return improve(model, field, block, size, search, seed)
