"""What is known of the classes before EM: ROIs, prior maps, and the ranks of their intensities."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Doubles, Floats, Ints, Labels
from mrfseg.errors import InputError
from mrfseg.image.scan import Scan
from mrfseg.tissue.mixture import Voxels

DOUBT = 0.01  # added to every prior, so that no map rules a class out
ENOUGH = 50_000  # voxels of an ROI, for robust statistics
TRIM = 3.0  # robust deviations beyond which an ROI voxel is an outlier
# Where CSF, GM and WM usually lie among a brain's sorted intensities.
RANKS = {
    "t1": (0.05, 0.45, 0.88),
    "t2": (0.95, 0.55, 0.15),
    "pd": (0.95, 0.55, 0.15),
    "flair": (0.04, 0.8, 0.35),
}


class Hints(NamedTuple):
    """What the user says about the classes, which are known by their rows."""

    classes: int = 3
    tissues: bool = True  # whether they are CSF, GM and WM
    rois: Labels | None = None  # 1 + the class of each voxel that was drawn, and 0 elsewhere
    priors: dict[int, Floats] = {}  # noqa: RUF012 (probability maps, never changed)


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


def require_values(scan: Scan, points: Ints, count: int) -> None:
    """Raise if the image cannot have `count` classes for want of different values."""
    for voxels in (points, [scan.mask]):  # the sample nearly always settles it
        values = scan.values[:, *voxels]
        if any(len(np.unique(channel)) >= count for channel in values):
            return
    if (found := np.unique(values, axis=1).shape[1]) < count:
        raise InputError(
            f"the mask holds only {found} different values, so one of {count} classes would be "
            "empty; check that the image is a scan, or give fewer --classes"
        )


def prior_table(given: dict[int, Floats], count: int) -> Floats:
    """Return probabilities, (classes, voxels). A class without a map may have all that is left."""
    if not given:
        return np.empty((count, 0), np.float32)
    rest = np.maximum(1 - np.sum([*given.values()], axis=0), 0)
    table = np.array([given.get(row, rest) for row in range(count)]) + np.float32(DOUBT)
    return table / table.sum(axis=0)


def separations(means: Doubles, stds: Doubles) -> dict[tuple[int, int], float]:
    """Return, for each pair of classes, how many deviations apart their means are."""
    return {
        (a, b): float(
            np.sqrt(np.sum(2 * (means[a] - means[b]) ** 2 / (stds[a] ** 2 + stds[b] ** 2)))
        )
        for a, b in combinations(range(len(means)), 2)
    }


def describe_rois(images: Floats, rois: Labels, robust: bool) -> tuple[Doubles, Doubles]:
    """Return the mean and covariance of each ROI's voxels."""
    groups = (np.array([image[rois == row + 1] for image in images]) for row in range(rois.max()))
    means, covariances = zip(*(_describe(group, robust) for group in groups), strict=True)
    return np.array(means), np.array(covariances)


def _describe(values: Floats, robust: bool) -> tuple[Doubles, Doubles]:
    if robust:
        values = values[:, :: values.shape[1] // ENOUGH + 1]
        distance = np.abs(values - np.median(values, axis=1, keepdims=True))
        deviation = 1.4826 * np.median(distance, axis=1, keepdims=True)
        usual = (distance <= TRIM * deviation).all(axis=0)
        values = values[:, usual] if usual.any() else values
    return values.mean(axis=1, dtype=float), np.atleast_2d(np.cov(values, bias=True))
