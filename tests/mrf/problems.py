"""Small random problems, with a slow and obvious energy that shares no code with the product."""

from itertools import product
from typing import NamedTuple

import numpy as np

from mrfseg.mrf.lattice import grid_lattice
from mrfseg.mrf.pairwise import potts


class Problem(NamedTuple):
    costs: np.ndarray
    edges: list  # (i, j, weight), i < j
    table: np.ndarray
    label_costs: np.ndarray | float = 0.0

    def energies(self, labellings):
        """Return the energy of each row."""
        labellings = np.atleast_2d(labellings)
        total = self.costs.astype(float)[np.arange(len(self.costs)), labellings].sum(axis=1)
        for i, j, weight in self.edges:
            total += weight * self.table[labellings[:, i], labellings[:, j]]
        used = (labellings[:, :, None] == np.arange(len(self.table))).any(axis=1)
        return total + (used * self.label_costs).sum(axis=1)

    def energy(self, labels):
        return self.energies(np.ravel(labels))[0]

    def minimum(self, choices=None):
        """Return the least energy, by trying every labelling or every one of these choices."""
        choices = choices or [range(len(self.table))] * len(self.costs)
        return self.energies(np.array(list(product(*choices)))).min()


def masked_edges(mask, neighbours, spacing):
    """Return each pair of voxels within reach, weighted by smallest spacing over distance."""
    reach = {4: 1, 8: 2, 6: 1, 18: 2, 26: 3}[neighbours]
    voxels = np.argwhere(mask)
    edges = []
    for i, voxel in enumerate(voxels):
        steps = np.abs(voxels - voxel)
        for j in np.flatnonzero((steps.max(axis=1) == 1) & (steps.sum(axis=1) <= reach)):
            if i < j:
                edges.append((i, j, min(spacing) / np.linalg.norm(steps[j] * spacing)))
    return edges


def random_potts(seed, shape=(3, 3), neighbours=4, labels=3, beta=0.6, keep=0.9):
    """Return a Potts model on a ragged anisotropic grid, and its independent description."""
    random = np.random.default_rng(seed)
    mask = random.random(shape) < keep
    mask.flat[0] = True
    spacing = random.uniform(1, 2, len(shape))
    costs = random.uniform(0, 2, (mask.sum(), labels)).astype(np.float32)
    edges = [(i, j, beta * weight) for i, j, weight in masked_edges(mask, neighbours, spacing)]
    model = potts(costs, grid_lattice(mask, neighbours, spacing), beta)
    return model, Problem(costs, edges, 1 - np.eye(labels))


def noisy_blobs(shape, labels=3, noise=0.6, seed=0):
    """Return the costs of smooth regions seen through noise."""
    random = np.random.default_rng(seed)
    axes = np.indices(shape)
    waves = sum(np.sin(axis / 3 + random.uniform(0, 6)) for axis in axes) / len(shape)
    seen = np.rint((waves + 1) / 2 * (labels - 1)) + random.normal(0, noise, shape)
    return ((seen[..., None] - np.arange(labels)) ** 2 / (2 * noise**2)).astype(np.float32)
