"""Locate and fit: which voxels hold tissue, and what each class costs at each site."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg._arrays import Bools, Floats, Labels
from mrfseg.anatomy.head import refuse_head
from mrfseg.errors import InputError
from mrfseg.image.scan import Scan
from mrfseg.pipeline.conform import Conformed
from mrfseg.settings.method import Settings
from mrfseg.tissue.model import Evidence, TissueModel, fit_tissues

FEW = 1e-3  # a smaller share of blank voxels passes as outliers
CERTAIN = 100.0  # nats against any class but CSF, in a blank voxel


class Located(NamedTuple):
    """A subject, and the part of its scan that measures tissue."""

    conformed: Conformed
    measured: Scan  # without the zeros that stripping left inside a loose mask


class Fitted(NamedTuple):
    """A subject's tissue model, and what it says of each site."""

    conformed: Conformed
    model: TissueModel
    evidence: Evidence


def locate(conformed: Conformed, settings: Settings) -> Located:
    """Set blank voxels aside, and refuse what has more in it than the classes describe."""
    scan, table, hints = conformed.scan, conformed.table, conformed.hints
    colour = conformed.frame.image.data.ndim == 4
    if table.is_tissues and colour and hints.rois is None:
        raise InputError(
            "a colour picture has no CSF, GM and WM; add --model label-cost --classes auto"
        )
    if table.is_tissues and settings.robust and (blank := _blank(scan, hints.rois)) is not None:
        scan = replace(scan, mask=scan.mask & ~blank)
    own_classes = hints.rois is not None or len(hints.priors) == len(table)
    only_brain = len(table) <= 3 and any(label.tissue for label in table)
    if only_brain or not (own_classes or colour):
        refuse_head(scan, table.is_tissues and not conformed.masked, hints.rois)
    return Located(conformed, scan)


def fit(located: Located, settings: Settings) -> Fitted:
    """Fit the tissue model to the measured voxels. The blank ones count as CSF."""
    conformed, measured = located
    model, evidence = fit_tissues(measured, conformed.hints, settings)
    if measured is not conformed.scan:
        evidence = _extended(evidence, ~conformed.scan.at_sites(measured.mask))
    return Fitted(conformed, model, evidence)


def _blank(scan: Scan, rois: Labels | None) -> Bools | None:
    """Return the mask's zero voxels that join the outside, unless they are few or in an ROI."""
    zero = scan.mask & ~scan.values.any(axis=0)
    if np.count_nonzero(zero) <= FEW * np.count_nonzero(scan.mask):
        return None
    from scipy import ndimage

    empty = np.pad((zero | ~scan.mask).squeeze(), 1, constant_values=True)
    pieces = ndimage.label(empty)[0]
    outside = pieces[(slice(1, -1),) * pieces.ndim] == pieces.flat[0]
    blank = zero & outside.reshape(zero.shape)
    return None if rois is not None and rois[blank].any() else blank


def _extended(evidence: Evidence, blank: Bools) -> Evidence:
    """Return the evidence of the other sites, with that of pure CSF at the `blank` ones."""

    def extended(rows: Floats, filling: ArrayLike) -> Floats:
        full = np.empty((len(blank), *rows.shape[1:]), rows.dtype)
        full[blank], full[~blank] = filling, rows
        return full

    costs, fractions, values, maps = evidence
    csf = np.arange(costs.shape[1]) == 0
    return Evidence(
        extended(costs, CERTAIN * ~csf),
        None if fractions is None else extended(fractions, csf),
        extended(values, 0),
        {name: extended(rows, name == "bias") for name, rows in maps.items()},
    )
