"""What a boundary costs: its length, and its length through places without contrast."""

from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Ints, Labels
from mrfseg.image.scan import Scan
from mrfseg.jit.kernels import kernel
from mrfseg.mrf.lattice import grid_lattice
from mrfseg.regions import features
from mrfseg.regions.defaults import scale_of
from mrfseg.regions.graph import Graph
from mrfseg.settings.method import Settings

_RAYS = 7200


class Boundaries(NamedTuple):
    """The graph of sites. An edge weighs length * (elastic + beta * its ends' mean calm)."""

    graph: Graph
    directions: Labels  # (edges,)
    elastic: Doubles  # (directions,): the elastic share of an edge's weight
    blurred: Bools  # (sites,): on a blurred edge

    def parts(self, labels: Labels) -> dict[str, float]:
        """Return the two boundary terms of a labelling."""
        cut = labels[self.graph.ends[:, 0]] != labels[self.graph.ends[:, 1]]
        elastic = float(self.elastic[self.directions[cut]].sum())
        total = float(self.graph.weights[cut].sum(dtype=float))
        return {"smoothness": max(total - elastic, 0.0), "elastic": elastic}


def boundaries(scan: Scan, scaled: Floats, settings: Settings) -> tuple[Boundaries, Floats]:
    """Return the boundary terms, and the smoothed features whose contrast they follow.

    The unit of length is the side of a square or cube as large as a voxel.
    """
    scale, elastic = scale_of(scan.sites, settings), settings.elastic or 0.0
    grid = grid_lattice(scan.sites, settings.neighbours, scan.spacing)
    spacing = scan.spacing / np.exp(np.log(scan.spacing[grid.offsets.any(axis=0)]).mean())
    smooth = features.smoothed(scaled, scan.sites, scale.blur / spacing)
    blurred = features.blurred(scaled, grid.neighbours)
    steps = np.linalg.norm(grid.offsets * spacing, axis=1)
    calm = 1 / (1 + features.contrast(smooth, grid.neighbours, steps) / scale.edge)
    prices = (elastic + (settings.beta or 0.0) * calm).astype(np.float32, copy=False)

    lengths, edges = crofton(grid.offsets, spacing), np.count_nonzero(grid.neighbours >= 0) // 2
    graph = Graph(len(prices), np.empty((edges, 2), np.int32), np.empty(edges, np.float32))
    directions = np.empty(edges, np.uint8)
    _list_edges(grid.neighbours, lengths, prices, graph.ends, graph.weights, directions)
    return Boundaries(graph, directions, elastic * lengths, blurred), smooth


def crofton(offsets: Ints, spacing: Doubles) -> Doubles:
    """Return for each direction the boundary length, or area, that a cut pair stands for.

    By the Cauchy-Crofton formula (Boykov and Kolmogorov 2003), that is the direction's share of
    the circle or sphere over the density of its lines.
    """
    axes = offsets.any(axis=0)
    steps = (offsets * spacing)[:, axes]
    lengths = np.linalg.norm(steps, axis=1)
    even = (np.arange(_RAYS) + 0.5) / _RAYS
    if axes.sum() == 2:
        rays, whole = np.array([np.cos(2 * np.pi * even), np.sin(2 * np.pi * even)]), np.pi
    else:  # a Fibonacci spiral
        z, turn = 2 * even - 1, np.pi * (3 - np.sqrt(5)) * np.arange(_RAYS)
        rays, whole = np.array([*np.sqrt(1 - z * z) * [np.cos(turn), np.sin(turn)], z]), 4
    nearest = np.argmax(steps / lengths[:, None] @ rays, axis=0)
    shares = np.bincount(nearest, minlength=len(steps)) / _RAYS
    return whole * (shares + shares[::-1]) / 2 * spacing[axes].prod() / lengths


@kernel
def _list_edges(
    neighbours: Ints, lengths: Doubles, prices: Floats, ends: Ints, weights: Floats, kinds: Labels
) -> None:
    edge = 0
    for site in range(len(neighbours)):
        for direction in range(len(lengths) // 2, len(lengths)):
            other = neighbours[site, direction]
            if other >= 0:
                ends[edge, 0], ends[edge, 1], kinds[edge] = site, other, direction
                weights[edge] = lengths[direction] * (prices[site] + prices[other]) / 2
                edge += 1
