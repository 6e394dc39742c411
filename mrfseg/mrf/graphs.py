"""Pairwise models from lists of edges, or from arrays on a grid."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfseg._arrays import Ints
from mrfseg.errors import InputError
from mrfseg.jit.kernels import kernel
from mrfseg.mrf.lattice import Lattice, grid_lattice
from mrfseg.mrf.pairwise import Pairwise, pairwise

# Every site has room for as many neighbours as the busiest. Past so many places in all, and so
# many for each edge, a graph is too uneven for that.
PLACES, PLACES_PER_EDGE = 1 << 25, 64


def grid_model(
    costs: ArrayLike,
    table: ArrayLike | None = None,
    weights: Any = 1.0,
    label_costs: ArrayLike = 0.0,
) -> Pairwise:
    """Return the model on a 2-D or 3-D grid whose face pairs cost weight * table[a, b].

    `costs` is (*shape, labels), and `a` is the label at the lower index. `weights` is one
    number, or for each axis an array of its pairs' weights, one shorter along that axis.
    """
    shape = np.shape(costs)[:-1]
    if len(shape) not in (2, 3):
        raise InputError(f"costs must be (rows, columns[, slices], labels), not {np.shape(costs)}")
    grid = grid_lattice(np.ones(shape, bool))
    if isinstance(weights, int | float | np.number):
        return pairwise(costs, grid, table, np.float64(weights) * grid.weights, label_costs)
    expected = [tuple(np.subtract(shape, step).tolist()) for step in np.eye(len(shape), dtype=int)]
    weights = list(weights) if np.iterable(weights) else []
    if [np.shape(each) for each in weights] != expected:
        raise InputError(f"weights must be one number, or arrays of the shapes {expected}")
    columns = []
    for offset in grid.offsets:  # a pair's weight stands at both its ends
        padding = [(int(step < 0), int(step > 0)) for step in offset]
        columns.append(np.pad(weights[np.flatnonzero(offset)[0]], padding).ravel())
    return pairwise(costs, grid, table, np.column_stack(columns), label_costs)


def graph_model(
    costs: ArrayLike,
    edges: ArrayLike,
    table: ArrayLike | None = None,
    weights: ArrayLike = 1.0,
    label_costs: ArrayLike = 0.0,
) -> Pairwise:
    """Return the model on any graph whose edge (i, j) costs weight * table[label i, label j].

    `costs` is (sites, labels), `edges` is (edges, 2) and `weights` has one entry for each edge.
    Unless the table is symmetric, each edge must list its lower-numbered site first.
    """
    if np.ndim(costs) != 2:
        raise InputError(f"costs must be (sites, labels), not {np.shape(costs)}")
    sites, pairs = np.shape(costs)[0], np.asarray(edges if np.size(edges) else np.empty((0, 2)))
    if pairs.shape[1:] != (2,) or not np.isin(pairs, np.arange(sites)).all():
        raise InputError(f"edges must be pairs of site numbers from 0 to {sites - 1}")
    ends = np.sort(pairs, axis=1).astype(np.int32, order="C")
    lopsided = table is not None and not np.array_equal(table, np.transpose(table))
    if (ends[:, 0] == ends[:, 1]).any() or (lopsided and (ends != pairs).any()):
        raise InputError("an edge must join two sites, the lower first if the table is asymmetric")
    if np.shape(weights) not in ((), (len(ends),)):
        raise InputError(f"weights must be one number or {len(ends)}, not {np.shape(weights)}")
    degree = int(np.bincount(ends.ravel(), minlength=1).max())
    if 2 * degree * sites > max(PLACES, PLACES_PER_EDGE * len(ends)):
        raise InputError(
            f"a site has {degree:,} edges, and all {sites:,} would need room for as many; "
            "split it into several, joined by heavy edges"
        )
    return from_edges(costs, ends, table, weights, label_costs)


def from_edges(
    costs: ArrayLike,
    ends: Ints,
    table: ArrayLike | None,
    weights: ArrayLike,
    label_costs: ArrayLike,
) -> Pairwise:
    """Return `graph_model` for edges that are known to be sound, the lower end first."""
    sites, degree = np.shape(costs)[0], np.bincount(ends.ravel(), minlength=1).max()
    slots = _directions(ends, np.zeros((sites, 2, 2 * degree), bool))
    half = slots.max(initial=0) + 1
    neighbours = np.full((sites, 2 * half), -1, np.int32)
    strengths = np.zeros(neighbours.shape, np.result_type(np.asarray(weights), np.float32))
    for (own, other), directions in ((ends.T, half + slots), (ends.T[::-1], half - 1 - slots)):
        neighbours[own, directions], strengths[own, directions] = other, weights
    graph = Lattice(
        neighbours,
        weights=np.ones(2 * half, np.float32),
        offsets=np.zeros((2 * half, 1), np.int32),
        positions=np.arange(sites, dtype=np.int32),
        shape=np.array([sites], np.int32),
        span=int(np.diff(ends).max(initial=0)),
    )
    return pairwise(costs, graph, table, strengths, label_costs)


@kernel
def _directions(ends: Ints, used: np.ndarray) -> Ints:
    """Give each edge the first direction that is free at one end, its opposite at the other."""
    slots = np.zeros(len(ends), np.int32)
    for edge in range(len(ends)):
        low, high = ends[edge, 0], ends[edge, 1]
        while used[low, 0, slots[edge]] or used[high, 1, slots[edge]]:
            slots[edge] += 1
        used[low, 0, slots[edge]] = used[high, 1, slots[edge]] = True
    return slots
