from functools import cache

import numpy as np

from mrfseg.intensity import fit_classes
from mrfseg.scan import Scan
from mrfseg.settings import Settings
from mrfseg.synthetic import make_phantom

SHAPE = (60, 70, 60)
PLAIN = {"denoise": False, "bias": False, "partial_volume": False, "robust": False}


@cache
def brain(shape=SHAPE, **options):
    return make_phantom(shape, **options)


def scan_of(*images, spacing=3.0, mask=None, **fields):
    values = np.array([np.atleast_3d(image) for image in images], np.float32)
    mask = values[0] != 0 if mask is None else mask
    return Scan(values * mask, mask, np.ones(3) * spacing, **fields)


def fit_of(scan, **options):
    return fit_classes(scan, Settings(**options))


def labels_of(scan, **options):
    """The cheapest class of each site, counted from 1."""
    return fit_of(scan, **options).costs.argmin(axis=1) + 1


def error(scan, truth, **options):
    return np.mean(labels_of(scan, **options) != truth[scan.mask])
