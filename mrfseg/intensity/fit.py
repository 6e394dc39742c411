"""The stages, in order."""

import numpy as np

from mrfseg.errors import InputError
from mrfseg.scan import TISSUES, ClassFit, Scan
from mrfseg.settings.intensity import IntensitySettings


def fit_classes(scan: Scan, settings: IntensitySettings) -> ClassFit:
    """Describe the classes of a scan and return the cost of each at each site."""
    known = scan.values[:, scan.mask].T
    spread = np.ptp(known, axis=0)
    if not spread.all():
        raise InputError("the image is constant inside the mask; check the image and the mask")
    if scan.rois is None:
        names = TISSUES
        order = known[np.argsort(known[:, 0])]
        groups = np.split(order, [len(order) // 6, len(order) * 3 // 5])
    else:
        names = scan.names
        groups = [scan.values[:, scan.rois == label].T for label in names]
    means = np.array([group.mean(axis=0, dtype=float) for group in groups])
    stds = np.maximum([group.std(axis=0, dtype=float) for group in groups], 1e-3 * spread)
    values = np.ascontiguousarray(scan.values[:, *scan.window][:, scan.sites].T)
    costs = np.empty((len(values), len(names)), np.float32)
    for column, (mean, std) in enumerate(zip(means, stds, strict=True)):
        terms = 0.5 * ((values - mean) / std) ** 2 + np.log(std * np.sqrt(2 * np.pi))
        costs[:, column] = terms.sum(axis=1)
    return ClassFit(names, means, stds, costs, values, beta=0.5)
