"""From the bottom up: sites into small patches, and patches into regions."""

from functools import partial

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Ints
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.solvers.sweeps import random_bits
from mrfseg.regions.energy import Energy
from mrfseg.regions.features import RANGE
from mrfseg.regions.graph import Graph, contract, join, renumbered, totals
from mrfseg.regions.grid import Grid

# The most regions that are found unasked. So few merge a pair at a time, touching or not.
FEW = 40
LAYERS = 16
TILES = 1 << 18  # patches start from about so many. More would follow edges better, and slowly.
TINY = np.float32(1e-3)


def patches(sites: Grid, smooth: Floats, most: int) -> Ints:
    """Return each site's patch. Round by round, patches join the neighbour most like them."""
    tiles = _tiles(sites.mask)
    graph = contract(sites, tiles)
    groups = np.arange(graph.nodes, dtype=np.int32)
    sums = np.column_stack([np.bincount(tiles), totals(tiles, smooth, graph.nodes)]).astype("f4")
    while min(graph.nodes, len(graph.ends)) > most:  # a mask may be in more pieces than that
        prices = np.empty(len(graph.ends), np.float32)
        parallel(partial(_ward, graph.ends, graph.weights, sums, prices), spans(len(prices)))
        joins = graph.nodes if graph.nodes > 8 * most else graph.nodes // 2
        joined = join(graph.nodes, graph.ends, prices, joins)
        graph = contract(graph, joined)
        groups, sums = joined[groups], totals(joined, sums, graph.nodes)
    return groups[tiles]


def _tiles(mask: Bools) -> Ints:
    """Return each site's square or cube, of a side that makes about TILES of them."""
    side = max(round((np.count_nonzero(mask) / TILES) ** (1 / max(np.squeeze(mask).ndim, 1))), 1)
    counts = -(-np.array(mask.shape) // side)
    numbers = np.arange(counts.prod(), dtype=np.int32).reshape(counts)
    for axis in reversed(range(mask.ndim)):
        numbers = numbers.take(np.arange(mask.shape[axis]) // side, axis)
    return _in_use(numbers[mask])


def _in_use(numbers: Ints) -> Ints:
    """Return numbers from 0 that leave no gaps, in the same order."""
    used = np.zeros(numbers.max() + 1, bool)
    used[numbers] = True
    return renumbered(numbers, used)


def layered(groups: Ints, smooth: Floats) -> Ints:
    """Cut patches along contours of intensity. In a volume, a patch is thicker than a cortex."""
    levels = (smooth[:, 0] * (LAYERS / RANGE)).clip(0, LAYERS - 1).astype(np.int32)
    return _in_use(groups * LAYERS + levels)


@kernel
def _ward(ends: Ints, weights: Floats, sums: Floats, prices: Floats, start: int, stop: int) -> None:
    """Price each edge by the scatter that merging its ends adds, over the boundary it saves."""
    for edge in range(start, stop):
        a, b = ends[edge, 0], ends[edge, 1]
        # Without this scrambled constant, a flat area would become one patch with a long border.
        square = 1 + random_bits(0, edge) / 2**32
        for channel in range(1, sums.shape[1]):
            square += (sums[a, channel] / sums[a, 0] - sums[b, channel] / sums[b, 0]) ** 2
        size = sums[a, 0] * sums[b, 0] / (sums[a, 0] + sums[b, 0])
        prices[edge] = square * size / (weights[edge] + TINY)


def merge(energy: Energy[Graph], count: int | None = None) -> Ints:
    """Return `count` regions of nodes; by default, as few as it pays to have."""
    groups = np.arange(energy.graph.nodes, dtype=np.int32)
    graph, counts = energy.graph, energy.content
    smooth = energy.appearance.smooth(counts)
    while graph.nodes > (count or 1):
        ends, saved = _candidates(graph, counts)
        own = _cost(counts, smooth)
        chunks = spans(len(ends), 1 << 12)
        both = parallel(partial(_joint_cost, counts, smooth, ends), chunks)
        loss = np.concatenate(both) - own[ends[:, 0]] - own[ends[:, 1]]
        few = graph.nodes <= FEW
        prices = loss / (saved + few * energy.label_cost + TINY)  # below 1, a merger pays
        if few and not count and prices.min() >= 1:
            break
        joins = 1 if few else min(graph.nodes // 5, graph.nodes - (count or 1))
        # Only the smaller moves, or a speck could join two unlike regions to each other.
        sizes = counts.sum(axis=1)[ends]
        ends = np.where(sizes[:, :1] <= sizes[:, 1:], ends, ends[:, ::-1])
        joined = join(graph.nodes, ends, prices.astype(np.float32), joins, sides=1)
        graph, groups = contract(graph, joined), joined[groups]
        counts, smooth = totals(joined, counts, graph.nodes), totals(joined, smooth, graph.nodes)
    return groups


def _candidates(graph: Graph, counts: Floats) -> tuple[Ints, Floats]:
    """Return the pairs that may merge, and the boundary cost that each would save."""
    if graph.nodes <= FEW:
        shared = np.zeros((graph.nodes, graph.nodes), np.float32)
        shared[*graph.ends.T] = graph.weights
        pairs = np.triu_indices(graph.nodes, 1)
        return np.column_stack(pairs).astype(np.int32), shared[pairs]
    if len(graph.ends) >= graph.nodes // 2:
        return graph.ends, graph.weights
    # The mask is in pieces: pair those whose commonest shades are alike.
    order = np.argsort(counts.argmax(axis=1), kind="stable").astype(np.int32)
    return np.column_stack([order[:-1], order[1:]]), np.zeros(len(order) - 1, np.float32)


def _joint_cost(counts: Floats, smooth: Floats, ends: Ints, start: int, stop: int) -> Doubles:
    a, b = ends[start:stop].T
    return _cost(counts[a] + counts[b], smooth[a] + smooth[b])


def _cost(counts: Floats, smooth: Floats) -> Doubles:
    """Return each region's data cost under its smoothed histogram, which needs no fitting."""
    sizes = counts.sum(axis=1).astype(float)
    return sizes * np.log(sizes) - np.einsum("rs,rs->r", counts, np.log(smooth))
