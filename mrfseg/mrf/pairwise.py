"""Energies whose terms are pairs of neighbours: Potts, and any table of label-pair costs."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mrfseg._arrays import Doubles, Floats, Ints
from mrfseg.errors import InputError
from mrfseg.jit.kernels import inline
from mrfseg.jit.samples import instance_test
from mrfseg.mrf.costs import largest_size
from mrfseg.mrf.lattice import Lattice

MAX_LABELS = 256
LARGEST = 1e25  # of a pair's cost, and 1 over the least of a model's scale: float32 must sum them


class Pairwise(NamedTuple):
    """E = data + sum over pairs of weight * table[earlier's label, later's label] + label costs."""

    costs: Floats  # (sites, labels)
    lattice: Lattice
    weights: Floats  # (sites, directions), or one row for all sites
    tables: Floats  # (2, labels, labels): [own label, neighbour's] for earlier, later neighbours
    label_costs: Doubles  # (labels,): paid once for each label in use
    offset: float = 0.0  # a constant in the data term

    def prior(self, labels: Any, site: int) -> Any:
        neighbours = self.lattice.neighbours
        own = labels[site]
        total = 0.0
        for direction in _later(neighbours):
            other = neighbours[np.uint32(site), direction]
            if other >= 0:
                cost = self.tables[1, own, labels[other]]
                total += np.float64(weight(self.weights, site, direction)) * cost
        return total


class Potts(Pairwise):
    """A pair costs its weight if its labels differ. That is quicker than a table."""

    def prior(self, labels: Any, site: int) -> Any:
        neighbours = self.lattice.neighbours
        own = labels[site]
        total = 0.0
        for direction in _later(neighbours):
            other = neighbours[np.uint32(site), direction]
            other = other if other >= 0 else site
            total += weight(self.weights, site, direction) * (labels[other] != own)
        return total


# A pair belongs to its earlier site, so solvers have fewer terms to sum.
is_pairwise = instance_test(Pairwise)


@inline
def _later(neighbours: Ints) -> range:
    """Return the directions to later sites. Unsigned indices need no test for being negative."""
    return range(np.uint64(neighbours.shape[1] // 2), np.uint64(neighbours.shape[1]))


@inline
def weight(weights: Floats, site: int, direction: int) -> Any:
    """Return the weight between a site and its neighbour in one direction."""
    return weights[np.uint32(site if len(weights) > 1 else 0), direction]


def clear_margin(model: Pairwise) -> float:
    """Return a difference in a site's costs that all its neighbours cannot overturn."""
    spread = np.ptp(model.tables.astype(float), axis=1).max()
    return float(spread * np.einsum("sd->s", model.weights, dtype=float).max())


def potts(costs: ArrayLike, lattice: Lattice, beta: float) -> Pairwise:
    """Return the Potts model, in which neighbours that disagree cost `beta` times their weight."""
    return pairwise(costs, lattice, weights=np.float64(beta) * lattice.weights)


def pairwise(
    costs: ArrayLike,
    lattice: Lattice,
    table: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    label_costs: ArrayLike = 0.0,
) -> Pairwise:
    """Return a pairwise model; by default, with Potts's table and the lattice's weights.

    `weights` has one entry for each direction, or one for each site and direction; the two
    ends of a pair must then agree.
    """
    costs, offset = _centred(_numbers(costs, "costs"))
    costs = checked_costs(costs, lattice)
    count = costs.shape[1]
    differ = 1 - np.eye(count, dtype=np.float32)
    table = differ if table is None else _numbers(table, "the table")
    if table.shape != differ.shape or not np.isfinite(table).all():
        raise InputError(f"the table must be {count} x {count} and finite, not {table.shape}")
    weights = np.atleast_2d(_numbers(lattice.weights if weights is None else weights, "weights"))
    if weights.shape not in (lattice.neighbours.shape, (1, len(lattice.weights))):
        raise InputError(f"weights must be {lattice.neighbours.shape} or one row of that")
    if np.shape(label_costs) not in ((), (count,)):
        raise InputError(f"label_costs must be one number or {count}, not {np.shape(label_costs)}")
    label_costs = np.zeros(count) + _numbers(label_costs, "label_costs")
    if not all(each.min() >= 0 and each.max() < np.inf for each in (weights, label_costs)):
        raise InputError("weights and label costs must be finite and not negative")
    factors = float(weights.max()), float(np.abs(table).max())
    if any(each and not 1 / LARGEST < each < LARGEST for each in (*factors, math.prod(factors))):
        raise InputError(f"pair costs must lie between {1 / LARGEST} and {LARGEST}; rescale them")
    kind = Potts if np.array_equal(table, differ) else Pairwise
    weights, tables = np.require(weights, "f4", ["C", "W"]), np.array([table.T, table], np.float32)
    return kind(costs, lattice, weights, tables, label_costs, offset)


def _numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    with suppress(ValueError):  # rows of different lengths
        if (array := np.asarray(values)).dtype.kind in "buif":
            return array
    raise InputError(f"{name} must be an array of real numbers")


def _centred(costs: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """Take each site's least cost out before rounding to float32, and return the sum of those.

    What then remains of a large cost forbids its label just as well when it is capped.
    """
    if costs.ndim < 2 or not costs.size:
        return costs, 0.0
    if (costs.dtype == np.float32 and largest_size(costs) < LARGEST) or not np.isfinite(
        costs
    ).all():
        return costs, 0.0
    least = costs.min(axis=-1, keepdims=True).astype(float)
    return np.minimum(costs - least, 1e9 * LARGEST), float(least.sum())


def checked_costs(costs: ArrayLike, lattice: Lattice) -> Floats:
    """Return costs as the kernels need them: one C-ordered row of finite float32 for each site."""
    costs = np.require(costs, np.float32, ["C", "W"])
    sites = len(lattice.neighbours)
    if not sites or costs.ndim < 2 or costs.size != sites * costs.shape[-1]:
        raise InputError(f"expected a row of costs for each of {sites} sites, not {costs.shape}")
    if not 1 <= costs.shape[-1] <= MAX_LABELS:
        raise InputError(f"expected 1 to {MAX_LABELS} labels, not {costs.shape[-1]}")
    if not np.isfinite(largest_size(costs)):
        raise InputError("costs must be finite; give a forbidden label a large cost")
    return costs.reshape(sites, -1)
