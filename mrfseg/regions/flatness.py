"""Is an image flat regions under independent noise, as a chart or a simple phantom is?

If so, every voxel is fresh evidence and light weights find the smallest and faintest regions.
In a photograph or a scan, the same weights would cut shading and texture into pieces.
"""

from dataclasses import replace

import numpy as np

from mrfseg.arrays import Bools, Floats
from mrfseg.regions.features import picks
from mrfseg.regions.merging import merge
from mrfseg.regions.search import Problem

REGIONS = 12
WEIGHT = 0.3  # of an average edge between sites, while finding those regions
LINK = 10.0  # nats: the label cost that lets like regions merge without touching
LAG = 3  # sites: far enough to be clear of what interpolation does to noise
AGREEMENT = 0.1  # photographs show 0.3 or more, and flat images less than 0.05


def is_flat(problem: Problem, values: Floats, ignored: Bools) -> bool:
    """Return whether nearby voxels stray from their region's median independently."""
    sites, patches, coarse, _ = problem
    if len(values) <= LAG:
        return False
    weights = coarse.graph.weights * np.float32(WEIGHT / (sites.graph.mean_weight() or 1))
    labels = merge(
        replace(coarse, graph=coarse.graph._replace(weights=weights), label_cost=LINK), REGIONS
    )
    first = picks(len(values) - LAG)
    first = first[~(ignored[first] | ignored[first + LAG])]
    pairs = np.array([first, first + LAG])
    regions, levels = labels[patches[pairs]], values[pairs].sum(axis=2, dtype=float)
    signs = np.zeros(pairs.shape)
    for region in np.unique(regions):
        inside = regions == region
        signs[inside] = np.sign(levels[inside] - np.median(levels[inside]))
    products = signs.prod(axis=0)[regions[0] == regions[1]]
    return bool(products.sum() <= AGREEMENT * (np.abs(products).sum() + len(products) / 20))
