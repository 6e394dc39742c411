"""gco's alpha-expansion on one of our pairwise models."""

import time

import gco
import numpy as np

from mrfseg.mrf.model import energy


def gco_expansion(model, scale=1000):
    """Return the energy of gco's labels, summed by us, and the seconds that gco took.

    gco works in integers. Left alone, its wrapper divides all costs by the largest and
    truncates, which can erase the problem, so they are scaled and clipped here instead.
    Its time covers building its graph and cutting, and leaves out this conversion.
    """
    neighbours = model.lattice.neighbours
    sites, directions = np.nonzero(neighbours > np.arange(len(neighbours))[:, None])
    edges = np.column_stack([sites, neighbours[sites, directions]]).astype(np.int32)
    weights = np.broadcast_to(model.weights, neighbours.shape)[sites, directions]
    costs = (model.costs - model.costs.min(axis=1, keepdims=True)) * scale
    costs, weights, table = (
        np.rint(each).astype(np.int32)
        for each in (costs.clip(max=1e5), weights * scale, model.tables[1])
    )
    began = time.perf_counter()
    labels = gco.cut_general_graph(edges, weights, costs, table, n_iter=-1, down_weight_factor=1.0)
    seconds = time.perf_counter() - began
    return energy(model, labels.astype(np.int32)), seconds
