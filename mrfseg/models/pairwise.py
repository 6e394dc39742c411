"""Energies whose terms are pairs of neighbours: Potts, and any table of label-pair costs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.arrays import Doubles, Floats
from mrfseg.errors import InputError
from mrfseg.jit.graph import inline
from mrfseg.jit.samples import instance_test
from mrfseg.lattice import Lattice

MAX_LABELS = 256


class Pairwise(NamedTuple):
    """E = data + sum over pairs of weight * table[earlier's label, later's label] + label costs."""

    costs: Floats  # (sites, labels)
    lattice: Lattice
    weights: Floats  # (sites, directions), or one row for all sites
    tables: Floats  # (2, labels, labels): [own label, neighbour's] for earlier, later neighbours
    label_costs: Doubles  # (labels,): paid once for each label in use

    def prior(self, labels: Any, site: int) -> Any:
        neighbours = self.lattice.neighbours
        total = 0.0
        for direction in range(neighbours.shape[1] // 2, neighbours.shape[1]):
            other = neighbours[site, direction]
            if other >= 0:
                cost = self.tables[1, labels[site], labels[other]]
                total += weight(self.weights, site, direction) * np.float64(cost)
        return total


class Potts(Pairwise):
    """A pair costs its weight if its labels differ. Needing no table, this runs on lanes."""

    def prior(self, labels: Any, site: int) -> Any:
        neighbours = self.lattice.neighbours
        own = labels[site]
        total = 0.0
        for direction in range(neighbours.shape[1] // 2, neighbours.shape[1]):
            other = neighbours[site, direction]
            other = other if other >= 0 else site
            total += weight(self.weights, site, direction) * (labels[other] != own)
        return total


# A pair belongs to its earlier site, so solvers have fewer terms to sum.
is_pairwise = instance_test(Pairwise)


@inline
def weight(weights: Floats, site: int, direction: int) -> Any:
    """Return the weight between a site and its neighbour in one direction."""
    return weights[np.uint32(site if len(weights) > 1 else 0), direction]


def clear_margin(model: Pairwise) -> np.float32:
    """Return a difference in a site's costs that all its neighbours cannot overturn."""
    return np.float32(np.ptp(model.tables, axis=1).max() * model.weights.sum(axis=1).max())


def potts(costs: ArrayLike, lattice: Lattice, beta: float) -> Pairwise:
    """Return the Potts model, in which neighbours that disagree cost `beta` times their weight."""
    return pairwise(costs, lattice, weights=beta * lattice.weights)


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
    costs = checked_costs(costs, lattice)
    count = costs.shape[1]
    differ = 1 - np.eye(count, dtype=np.float32)
    table = differ if table is None else np.asarray(table, np.float32)
    if table.shape != differ.shape or not np.isfinite(table).all():
        raise InputError(f"the table must be {count} x {count} and finite, not {table.shape}")
    weights = np.atleast_2d(
        np.require(lattice.weights if weights is None else weights, "f4", ["C", "W"])
    )
    if weights.shape not in (lattice.neighbours.shape, (1, len(lattice.weights))):
        raise InputError(f"weights must be {lattice.neighbours.shape} or one row of that")
    label_costs = np.zeros(count) + np.asarray(label_costs, float)
    if not all(each.min() >= 0 and each.max() < np.inf for each in (weights, label_costs)):
        raise InputError("weights and label costs must be finite and not negative")
    kind = Potts if np.array_equal(table, differ) else Pairwise
    return kind(costs, lattice, weights, np.array([table.T, table]), label_costs)


def checked_costs(costs: ArrayLike, lattice: Lattice) -> Floats:
    """Return costs as the kernels need them: one C-ordered row of finite float32 for each site."""
    costs = np.require(costs, np.float32, ["C", "W"])
    sites = len(lattice.neighbours)
    if not sites or costs.ndim < 2 or costs.size != sites * costs.shape[-1]:
        raise InputError(f"expected a row of costs for each of {sites} sites, not {costs.shape}")
    if not 1 <= costs.shape[-1] <= MAX_LABELS:
        raise InputError(f"expected 1 to {MAX_LABELS} labels, not {costs.shape[-1]}")
    if not (np.isfinite(costs.min()) and np.isfinite(costs.max())):
        raise InputError("costs must be finite; give a forbidden label a large cost")
    return costs.reshape(sites, -1)
