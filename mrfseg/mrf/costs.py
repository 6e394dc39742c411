"""Looks along a site's row of data costs, written so that they compile to vector instructions."""

from functools import partial

import numpy as np

from mrfseg._arrays import Floats, Ints
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.threads import parallel, spans


@inline
def cheapest_label(costs: Floats, site: int) -> int:
    """Return a site's first label of least cost."""
    least = np.int64(2**63 - 1)
    for label in range(costs.shape[1]):
        bits = np.int64(np.float32(costs[site, label]).view(np.int32))
        rank = bits if bits >= 0 else -(bits & 0x7FFFFFFF)  # ordered as the costs are
        least = min(least, rank << 8 | label)
    return least & 0xFF


@inline
def count_within(costs: Floats, site: int, most: np.float32) -> int:
    """Return how many of a site's labels cost no more than `most`."""
    found = 0
    for label in range(costs.shape[1]):
        found += costs[site, label] <= most
    return found


def cheapest(costs: Floats) -> Ints:
    """Return each site's label of least data cost."""
    labels = np.empty(len(costs), np.int32)
    parallel(partial(_cheapest, costs, labels), spans(len(costs)))
    return labels


@kernel
def _cheapest(costs: Floats, labels: Ints, start: int, stop: int) -> None:
    for site in range(start, stop):
        labels[site] = cheapest_label(costs, site)
