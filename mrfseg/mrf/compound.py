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
    """A label field coupled to a boundary field. The weights include beta."""

    costs: Floats  # (sites, labels)
    lattice: Lattice  # the whole window: 8 or 26 neighbours
    weights: Floats  # (directions,): w / 2, and 0 for the directions that form no pair
    templates: Ints  # the far side of each straight edge, a bit for each direction; smallest first
    kappa: np.float32
    edge_costs: Floats  # (sites,): edge_cost - lambda * R

    def prior(self, labels: Any, site: int) -> Any:
        without_edge, with_edge = _terms(self, labels, site)
        return min(without_edge, with_edge)


@inline
def _terms(model: Compound, labels: Any, site: int) -> tuple[Any, Any]:
    """Return a site's term for d = 0, and for d = 1 unless that is sure to be no lower."""
    neighbours, own = model.lattice.neighbours, labels[site]
    smooth = np.float32(0)
    unlike = outside = np.int32(0)
    for direction in range(neighbours.shape[1]):
        other, bit = neighbours[site, direction], np.int32(1 << direction)
        if other >= 0:
            differs = labels[other] != own
            smooth += model.weights[direction] * differs
            unlike |= bit * differs
        else:
            outside |= bit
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
    return Compound(
        checked_costs(costs, window),
        window,
        (beta / 2 * pairs * window.weights).astype(np.float32),
        _templates(window),
        np.float32(beta * kappa),
        (beta * edge_costs).astype(np.float32),
    )


def _templates(window: Lattice) -> Ints:
    """Return what lies beyond each digital line or plane that has the centre on its near side."""
    offsets = window.offsets[:, window.offsets.any(axis=0)]
    bits, reach = 1 << np.arange(len(offsets)), 2 if window.dimensions == 2 else 1
    normals = product(range(-reach, reach + 1), repeat=window.dimensions)
    sides = (offsets @ v > shift for v in normals for shift in range(max(map(abs, v))))
    return np.array(sorted(np.unique([bits @ side for side in sides]), key=np.bitwise_count), "i4")
