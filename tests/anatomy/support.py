from functools import cache

import numpy as np

import mrfseg

SHAPE = (52, 62, 52)


@cache
def head(shape=SHAPE, scalp=True, **options):
    return mrfseg.phantom(shape, scalp=scalp, **options)


@cache
def segmented(**options):
    return mrfseg.segment(head(**options).image)


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def wrong(labels, truth):
    """The share of the voxels that either map calls GM or WM on which they differ."""
    return np.mean((labels != truth)[(labels > 1) | (truth > 1)])


def volumes(result):
    return np.array([each.volume_ml for each in result.classes[1:3]])
