"""Results that cannot be right, and results that may not be."""

import numpy as np

from mrfseg.arrays import Labels
from mrfseg.errors import Flag, InputError
from mrfseg.scan import ClassFit, Scan
from mrfseg.settings.intensity import IntensitySettings


def check_result(
    scan: Scan, fit: ClassFit, labels: Labels, settings: IntensitySettings
) -> list[Flag]:
    """Return the doubts about a labelling, or raise if it is impossible."""
    counts = np.bincount(labels, minlength=len(fit.names))
    for name, count in zip(fit.names.values(), counts, strict=True):
        if not count and scan.rois is None:
            raise InputError(f"class {name} ended up empty; lower --beta or --classes")
    return []
