"""What solvers yield, and how they share a sweep among threads."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints
from mrfseg.jit.kernels import inline
from mrfseg.jit.threads import parallel
from mrfseg.mrf.lattice import Lattice


class Sweep(NamedTuple):
    """What one sweep achieved. The labels themselves change in place."""

    gain: float  # by how much the energy fell
    dual: Any = None  # from TRW-S: the `certificate.Dual` that proves its bound
    posteriors: Floats | None = None


Sweeps = Iterator[Sweep]


def over_slabs(work: Callable[[int, int], Any], lattice: Lattice, shift: float = 0.0) -> float:
    """Return the sum of what `work(start, stop)` returns, if anything, over slabs of sites.

    Even slabs run together and then odd ones. Those that run together are more than two
    neighbour steps apart, so the result is the same for any number of threads. `shift`, from 0
    to 1, moves the borders between slabs.
    """
    sites = len(lattice.neighbours)
    size = max(4 * lattice.span, 2048, sites // 64)
    slabs = list(pairwise([0, *range(size - int(shift * (size - 1)), sites, size), sites]))
    return sum(filter(None, parallel(work, slabs[::2]) + parallel(work, slabs[1::2])))


@inline
def wake(neighbours: Ints, site: int, awake: Bools) -> None:
    """Mark the neighbours of a site for another visit."""
    for direction in range(neighbours.shape[1]):
        other = neighbours[site, direction]
        awake[other if other >= 0 else site] = True


@inline
def random_bits(seed: int, counter: int) -> Any:
    """Return draw number `counter` of stream `seed`: 32 bits, by the SplitMix64 mix."""
    bits = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(32))
