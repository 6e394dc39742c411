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

from mrfseg.arrays import Bools, Floats, Ints, Labels
from mrfseg.jit.graph import inline, kernel
from mrfseg.jit.lanes import count, popcount
from mrfseg.lattice import Lattice
from mrfseg.models.pairwise import checked_costs

BLUR = 0.8  # voxels; the scale at which gradients are measured


class Compound(NamedTuple):
    """A label field coupled to a boundary field. The weights include beta."""

    costs: Floats  # (sites, labels)
    lattice: Lattice  # the whole window: 8 or 26 neighbours
    weights: Floats  # (directions,): w / 2, and 0 for the directions that form no pair
    templates: (
        Ints  # the far side of each straight edge, one bit for each direction; smallest first
    )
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


def edge_evidence(values: Floats, mask: Bools, faces: Lattice, labels: Labels) -> Floats:
    """Return R: the log odds that a site's gradient is one of those on the labels' boundaries.

    `values` is (sites, channels) in units of the noise, and `labels` is a first labelling.
    """
    from scipy import ndimage

    inside = mask.squeeze() if mask.squeeze().ndim > 1 else mask
    coverage = ndimage.gaussian_filter(inside.astype(np.float32), BLUR)
    squares = np.zeros(len(values), np.float32)
    for channel in values.T:
        # The image is continued past the mask, whose border is no edge between classes.
        image = np.zeros(inside.shape, np.float32)
        image[inside] = channel
        spilled = ndimage.gaussian_filter(image, BLUR) / np.maximum(coverage, 1e-20)
        image = np.where(inside, image, np.where(coverage > 0, spilled, 0))
        squares += ndimage.gaussian_gradient_magnitude(image, BLUR)[inside] ** 2
    gradient = np.sqrt(squares)

    boundary = np.zeros(len(labels), bool)
    for others in faces.neighbours.T:
        boundary |= (others >= 0) & (labels[others] != labels)
    if boundary.all() or not boundary.any():
        return np.zeros_like(gradient)
    on, off = gradient[boundary], gradient[~boundary]
    variance = max((on.var() + off.var()) / 2, 1e-12)
    odds = (on.mean() - off.mean()) * (gradient - (on.mean() + off.mean()) / 2) / variance
    return odds.clip(-2, 2)
