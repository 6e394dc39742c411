"""Looks along a site's row of data costs, written so that they compile to vector instructions."""

from functools import partial

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.threads import parallel, spans


@inline
def cheapest_label(costs: Floats, site: int) -> int:
    """Return a site's first label of least cost."""
    least = np.int64(1 << 62)
    for label in range(costs.shape[1]):
        bits = np.int64(np.float32(costs[site, label]).view(np.int32))
        rank = bits if bits >= 0 else -(bits & 0x7FFFFFFF)  # ordered as the costs are
        least = min(least, rank << 8 | label)
    return int(least & 0xFF)


@inline
def count_within(costs: Floats, site: int, most: float | np.float32) -> int:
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


def labels_within(costs: Floats, margin: float) -> Bools:
    """Return (labels, sites): whether a label costs at most `margin` more than the cheapest."""
    within = np.zeros(costs.shape[::-1], bool)
    parallel(partial(_within, costs, margin, within), spans(len(costs), 1 << 14))
    return within


def largest_size(costs: Floats) -> float:
    """Return the largest absolute value, or NaN if there is one."""
    bits = np.require(costs, None, ["C", "W"]).ravel().view(np.int32)
    most = max(parallel(partial(_largest, bits), spans(len(bits), 1 << 20)))
    return float(np.int32(most).view(np.float32))


@kernel
def _largest(bits: Ints, start: int, stop: int) -> int:
    most = np.int32(0)
    for index in range(start, stop):
        most = max(most, np.int32(bits[np.uint64(index)] & 0x7FFFFFFF))
    return int(most)


@kernel
def _within(costs: Floats, margin: float, within: Bools, start: int, stop: int) -> None:
    for site in range(start, stop):
        most = costs[site, cheapest_label(costs, site)] + margin
        for label in range(costs.shape[1]):
            if costs[site, label] <= most:
                within[label, site] = True


@kernel
def _cheapest(costs: Floats, labels: Ints, start: int, stop: int) -> None:
    for site in range(start, stop):
        labels[site] = cheapest_label(costs, site)
