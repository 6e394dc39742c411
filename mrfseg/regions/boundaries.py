"""What a boundary costs: its length, and its length through places without contrast."""

from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Ints, Labels
from mrfseg.image.scan import Scan
from mrfseg.mrf.lattice import numbering
from mrfseg.regions import features
from mrfseg.regions.defaults import scale_of
from mrfseg.regions.graph import cut
from mrfseg.regions.grid import Grid
from mrfseg.settings.method import Settings

_RAYS = 7200


class Boundaries(NamedTuple):
    """The graph of sites, in which a site's price is elastic + beta * its calm."""

    graph: Grid
    elastic: float
    blurred: Bools  # (sites,): on a blurred edge

    def parts(self, labels: Labels) -> dict[str, float]:
        """Return the two boundary terms of a labelling."""
        even = self.graph._replace(prices=np.full_like(self.graph.prices, self.elastic))
        elastic, total = (cut(graph, labels.astype(np.int32)) for graph in (even, self.graph))
        return {"smoothness": max(total - elastic, 0.0), "elastic": elastic}


def boundaries(scan: Scan, scaled: Floats, settings: Settings) -> tuple[Boundaries, Floats]:
    """Return the boundary terms, and the smoothed features whose contrast they follow.

    `scaled` is used up. The unit of length is the side of a square or cube as large as a voxel.
    """
    scale, elastic = scale_of(scan, settings), settings.elastic or 0.0
    grid = numbering(scan.sites, settings.neighbours)
    spacing = scan.spacing / np.exp(np.log(scan.spacing[grid.offsets.any(axis=0)]).mean())
    blurred = features.blurred(scaled, grid)
    smooth = features.smoothed(scaled, scan.sites, scale.blur / spacing)
    contrast = features.contrast(smooth, grid, np.linalg.norm(grid.offsets * spacing, axis=1))
    prices = elastic + (settings.beta or 0.0) * scale.edge / (contrast + scale.edge)
    graph = Grid(
        scan.sites, grid, crofton(grid.offsets, spacing), prices.astype(np.float32, copy=False)
    )
    return Boundaries(graph, elastic, blurred), smooth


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
