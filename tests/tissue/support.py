from functools import cache
from typing import NamedTuple

import numpy as np

from mrfseg.anatomy.phantom import phantom
from mrfseg.image.volume import Volume
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject, conform
from mrfseg.pipeline.cropping import marked
from mrfseg.settings.method import Settings

SHAPE = (60, 70, 60)
PLAIN = {"denoise": False, "bias": False, "partial_volume": False, "robust": False}


class Given(NamedTuple):
    """Arrays as a test gives them, and the same as a subject."""

    values: np.ndarray
    mask: np.ndarray
    subject: Subject

    @property
    def scan(self):
        return marked(conform(self.subject, Settings()), Settings()).scan


@cache
def brain(shape=SHAPE, **options):
    return phantom(shape, **options)


def scan_of(*images, spacing=3.0, mask=None, rois=None, priors=None):
    values = np.array([np.atleast_3d(image) for image in images], np.float32)

    def volume(data):
        affine = np.diag([*np.ones(3) * spacing, 1])
        return None if data is None else Volume(data, affine, placed=False)

    first, *others = map(volume, values)
    maps = {name: volume(each) for name, each in (priors or {}).items()}
    subject = Subject(first, volume(mask), volume(rois), None, tuple(others), maps)
    return Given(values, values[0] != 0 if mask is None else mask, subject)


def fit_of(given, **options):
    return stages.describe(given.subject, Settings(**options))


def labels_of(given, **options):
    """The cheapest class of each site, counted from 1."""
    return fit_of(given, **options).evidence.costs.argmin(axis=1) + 1


def error(given, truth, **options):
    return np.mean(labels_of(given, **options) != truth[given.mask])
