"""What solvers yield, and how they share a sweep among threads."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints, Labels
from mrfseg.jit.kernels import inline
from mrfseg.jit.lanes import first_true
from mrfseg.jit.samples import WIDE, load
from mrfseg.jit.threads import parallel
from mrfseg.mrf.lattice import Lattice

# The most slabs, and the least work in one. More would keep more threads busy, and cost more calls.
SLABS, BUSY = 64, 2048


class Sweep(NamedTuple):
    """What one sweep achieved. The labels themselves change in place."""

    gain: float  # by how much the energy fell
    dual: Any = None  # from TRW-S: the `certificate.Dual` that proves its bound
    posteriors: Floats | None = None


Sweeps = Iterator[Sweep]


def over_slabs(work: Callable[[int, int], Any], lattice: Lattice) -> float:
    """Return the sum of what `work(start, stop)` returns, if anything, over slabs of sites."""
    return in_turns(work, slabs(lattice))


def slabs(lattice: Lattice, busy: int | None = None, shift: float = 0.0) -> list[tuple[int, int]]:
    """Cut the sites into slabs: fewer if only `busy` sites have work, since each costs a call.

    Every other slab is more than two neighbour steps apart, even with its `overhang`. `shift`,
    from 0 to 1, moves the borders.
    """
    sites = len(lattice.neighbours)
    size = max(_least_size(lattice), BUSY * sites // max(sites if busy is None else busy, 1))
    return list(pairwise([0, *range(size - int(shift * (size - 1)), sites, size), sites]))


def in_turns(work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> float:
    """Return the sum of what `work(*task)` returns, if anything, for a task on each slab.

    An odd one waits for the even ones beside it, so threads change no result.
    """
    done = [Event() for _ in tasks]

    def run(slab: int) -> Any:
        try:
            for beside in done[slab - 1 : slab + 2 : 2] if slab % 2 else ():
                beside.wait()
            return work(*tasks[slab])
        finally:
            done[slab].set()

    order = sorted(range(len(tasks)), key=lambda slab: slab % 2)
    return sum(filter(None, parallel(run, zip(order))))


def overhang(lattice: Lattice) -> int:
    """Return how many sites beyond each end of its slab a task may change."""
    return _least_size(lattice) // 2 - lattice.span


def _least_size(lattice: Lattice) -> int:
    return max(4 * lattice.span, BUSY, len(lattice.neighbours) // SLABS)


@inline
def next_marked(marks: Bools | Labels, site: int, stop: int) -> int:
    """Return the first site from `site` on whose mark is not zero, or else `stop`."""
    while site < stop and not marks[site]:
        site += first_true(load(marks, site, WIDE) > False) if site + WIDE <= stop else 1
    return site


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
