"""Which classes a run has, and what ROIs and prior maps say about them."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from mrfseg.arrays import Doubles, Floats, Ints, Labels
from mrfseg.errors import InputError
from mrfseg.scan import TISSUES, Scan, name_labels

DOUBT = 0.01  # added to every prior, so that no map rules a class out
ENOUGH = 50_000  # voxels of an ROI, for robust statistics
TRIM = 3.0  # robust deviations beyond which an ROI voxel is an outlier


def class_names(scan: Scan, count: int) -> dict[int, str]:
    """Return the ROIs' names, else those of a full set of priors, else default ones."""
    names = name_labels(range(1, count + 1))
    if scan.rois is not None:
        names = scan.names
    elif len(scan.priors) == count and not set(scan.priors) <= set(names.values()):
        ranked = sorted(scan.priors, key=lambda name: (name not in TISSUES.values(), name))
        names = dict(enumerate(ranked, 1))
    if unknown := [name for name in scan.priors if name not in names.values()]:
        raise InputError(
            f"the prior {unknown[0]} is for none of the classes {', '.join(names.values())}; "
            "rename it, or give --classes N with a prior for each class"
        )
    return dict(names)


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


def prior_table(given: dict[str, Floats], names: dict[int, str]) -> Floats:
    """Return probabilities, (classes, voxels). A class without a map may have all that is left."""
    if not given:
        return np.empty((len(names), 0), np.float32)
    rest = np.maximum(1 - np.sum([*given.values()], axis=0), 0)
    table = np.array([given.get(name, rest) for name in names.values()]) + np.float32(DOUBT)
    return table / table.sum(axis=0)


def separations(means: Doubles, stds: Doubles) -> dict[tuple[int, int], float]:
    """Return, for each pair of classes, how many deviations apart their means are."""
    return {
        (a, b): float(
            np.sqrt(np.sum(2 * (means[a] - means[b]) ** 2 / (stds[a] ** 2 + stds[b] ** 2)))
        )
        for a, b in combinations(range(len(means)), 2)
    }


def describe_rois(
    images: Floats, rois: Labels, labels: Iterable[int], robust: bool
) -> tuple[Doubles, Doubles]:
    """Return the mean and covariance of each label's voxels."""
    groups = (np.array([image[rois == label] for image in images]) for label in labels)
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
