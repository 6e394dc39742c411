"""The zeros that stripping left inside a loose mask. They are no measurement of any tissue."""

from dataclasses import replace

import numpy as np

from mrfseg.arrays import Bools, Doubles, Floats
from mrfseg.scan import ClassFit, Scan

FEW = 1e-3  # a smaller share of the mask passes as outliers
CERTAIN = 100.0  # nats against any class but CSF


def find_blank(scan: Scan) -> Bools | None:
    """Return the mask's zero voxels that join the outside, unless they are few or in an ROI."""
    zero = scan.mask & ~scan.values.any(axis=0)
    if np.count_nonzero(zero) <= FEW * np.count_nonzero(scan.mask):
        return None
    from scipy import ndimage

    empty = np.pad((zero | ~scan.mask).squeeze(), 1, constant_values=True)
    pieces = ndimage.label(empty)[0]
    outside = pieces[(slice(1, -1),) * pieces.ndim] == pieces.flat[0]
    blank = zero & outside.reshape(zero.shape)
    return None if scan.rois is not None and scan.rois[blank].any() else blank


def with_blank(fit: ClassFit, blank: Bools) -> ClassFit:
    """Return a fit of the other sites, extended to the `blank` ones, which count as CSF."""

    def extended(rows: Floats, filling: Bools | Doubles | float) -> Floats:
        full = np.empty((len(blank), *rows.shape[1:]), rows.dtype)
        full[blank], full[~blank] = filling, rows
        return full

    csf = np.arange(len(fit.names)) == 0
    return replace(
        fit,
        costs=extended(fit.costs, CERTAIN * ~csf),
        values=extended(fit.values, 0),
        fractions=None if fit.fractions is None else extended(fit.fractions, csf),
        maps={name: extended(rows, name == "bias") for name, rows in fit.maps.items()},
    )
