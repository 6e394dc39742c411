"""The compound boundary model, after Wu and Chung (IEEE TIP 16(1), 2007).

Each site i has a label x and an edge flag d, and E = data + beta * sum over sites of

    (1 - d) * sum over neighbours j of w[i, j] / 2 * [x[i] != x[j]]
    + d * (edge_cost + kappa * M[i] - lambda * R[i])

R is the evidence for an edge. M counts the mismatches between the labels in the site's window
and the nearest way in which one straight edge can cross it. With no edges this is Potts.

Given the labels, each flag's best value is plain, so solvers search the labels alone.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints, Labels
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.lanes import count, popcount
from mrfseg.mrf.lattice import Lattice
from mrfseg.mrf.pairwise import checked_costs


class Compound(NamedTuple):
    """A label field coupled to a boundary field. The weights include beta.

    A set of directions has a bit for each, of which the first direction's is the highest.
    """

    costs: Floats  # (sites, labels)
    lattice: Lattice  # the whole window: 8 or 26 neighbours
    weights: Floats  # the values that w / 2 takes
    pairs: Ints  # for each of those, the set of directions that have it
    outside: Ints  # (sites,): the set of directions that lead out of the mask
    templates: Ints  # the far side of each straight edge, as such a set; smallest first
    kappa: np.float32
    edge_costs: Floats  # (sites,): edge_cost - lambda * R

    def prior(self, labels: Any, site: int) -> Any:
        without_edge, with_edge = _terms(self, labels, site)
        return min(without_edge, with_edge)


@inline
def _terms(model: Compound, labels: Any, site: int) -> tuple[Any, Any]:
    """Return a site's term for d = 0, and for d = 1 unless that is sure to be no lower."""
    neighbours, own = model.lattice.neighbours, labels[site]
    unlike, outside = np.int32(0), model.outside[site]
    for direction in range(np.uint64(neighbours.shape[1])):
        other = neighbours[np.uint32(site), direction]
        unlike += unlike + (labels[other if other >= 0 else site] != own)
    smooth = np.float32(0)
    for index in range(len(model.weights)):
        smooth += model.weights[index] * popcount(unlike & model.pairs[index])
    fewest = max(popcount(model.templates[0]) - popcount(unlike | outside), 0)  # no more than M
    if count(smooth > model.edge_costs[site] + model.kappa * fewest):
        fewest = np.int32(neighbours.shape[1])
        for index in range(len(model.templates)):
            fewest = min(fewest, popcount(unlike ^ np.int32(model.templates[index] & ~outside)))
    return smooth, model.edge_costs[site] + model.kappa * fewest


@kernel
def edge_flags(model: Compound, labels: Ints) -> Labels:
    """Return the boundary field that is best for these labels."""
    flags = np.empty(len(labels), np.uint8)
    for site in range(len(labels)):
        without_edge, with_edge = _terms(model, labels, site)
        flags[site] = with_edge < without_edge
    return flags


def compound(
    costs: Floats, window: Lattice, pairs: Bools, beta: float, kappa: float, edge_costs: Floats
) -> Compound:
    """Return the model on a full window, of whose directions `pairs` marks those that count."""
    weights = np.unique(window.weights[pairs])
    return Compound(
        checked_costs(costs, window),
        window,
        (beta / 2 * weights).astype(np.float32),
        _sets(pairs & (window.weights == weights[:, None])),
        _sets(window.neighbours < 0),
        _templates(window),
        np.float32(beta * kappa),
        (beta * edge_costs).astype(np.float32),
    )


def _templates(window: Lattice) -> Ints:
    """Return what lies beyond each digital line or plane that has the centre on its near side."""
    offsets = window.offsets[:, window.offsets.any(axis=0)]
    reach = 2 if window.dimensions == 2 else 1
    normals = product(range(-reach, reach + 1), repeat=window.dimensions)
    sides = [offsets @ v > shift for v in normals for shift in range(max(map(abs, v)))]
    return np.array(sorted(np.unique(_sets(np.array(sides))), key=np.bitwise_count))


def _sets(members: Bools) -> Ints:
    """Return each row of flags as a set of directions."""
    return np.einsum("rd,d->r", members, 1 << np.arange(members.shape[1], dtype=np.int32)[::-1])
