"""Class means for EM to start from. They rest on ranks, which outliers cannot move."""

import numpy as np

from mrfseg.arrays import Doubles
from mrfseg.intensity.mixture import Voxels

# Where CSF, GM and WM usually lie among a brain's sorted intensities.
RANKS = {
    "t1": (0.05, 0.45, 0.88),
    "t2": (0.95, 0.55, 0.15),
    "pd": (0.95, 0.55, 0.15),
    "flair": (0.04, 0.8, 0.35),
}


def starts(voxels: Voxels, classes: int, contrast: str | None) -> list[Doubles]:
    """Return sets of class means to start from. Without a contrast, classes are not tissues."""
    values = voxels.values.astype(float)
    if voxels.priors.size:  # they serve if each class has a map of its own, which leads somewhere
        lead = np.maximum(voxels.priors - voxels.priors.mean(axis=0), 1e-9) ** 2
        if (lead.max(axis=1) > 1e-3).all() and len(np.unique(lead.sum(axis=1))) == classes:
            return [lead @ values.T / lead.sum(axis=1, keepdims=True)]
    ordered = values[:, np.argsort(values[0], kind="stable")]
    candidates = [_cluster_ranks(ordered[0], classes)]
    if contrast is not None:
        usual = np.array(RANKS[contrast])
        candidates = [usual, candidates[0][usual.argsort().argsort()]]
    return [np.array([_around(ordered, rank) for rank in ranks]) for ranks in candidates]


def _around(ordered: Doubles, rank: float) -> Doubles:
    centre, reach = int(rank * ordered.shape[1]), ordered.shape[1] // 100
    return np.median(ordered[:, max(centre - reach, 0) : centre + reach + 1], axis=1)


def _cluster_ranks(ordered: Doubles, classes: int) -> Doubles:
    """Return the middle ranks, from 0 to 1, of the best k-means clusters of sorted values.

    The clusters are found exactly, by dynamic programming over a few hundred quantiles, which
    leaves out the extremes.
    """
    size = 200
    points = ordered[((np.arange(size) + 0.5) / size * len(ordered)).astype(int)]
    sums = np.append(0, points.cumsum())
    lengths = np.arange(size + 1) - np.arange(size + 1)[:, None]
    gains = np.where(lengths > 0, (sums - sums[:, None]) ** 2 / np.maximum(lengths, 1), -np.inf)
    best, choices = gains[0], []
    for _ in range(classes - 1):
        choices.append((best[:, None] + gains).argmax(axis=0))
        best = (best[:, None] + gains).max(axis=0)
    cuts = [size]
    for choice in reversed(choices):
        cuts.append(choice[cuts[-1]])
    return np.convolve([0, *reversed(cuts)], [0.5, 0.5], "valid") / size
