"""Fit: the tissue model, and what each label costs at each site."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mrfseg._arrays import Bools, floats
from mrfseg.anatomy.labels import LabelTable
from mrfseg.anatomy.model import fit_structures
from mrfseg.errors import InputError
from mrfseg.image.scan import Scan
from mrfseg.pipeline.cropping import Located
from mrfseg.settings.method import Settings
from mrfseg.tissue.classes import Hints
from mrfseg.tissue.model import Evidence, TissueModel, fit_tissues

SURE = 100.0  # nats against any class but CSF, in a blank voxel


class Fitted(NamedTuple):
    """A subject's tissue model, and what it says of each site."""

    located: Located
    model: TissueModel
    evidence: Evidence
    table: LabelTable  # the labels that have costs: the classes, or an atlas's structures


def fit(located: Located, settings: Settings) -> Fitted:
    """Fit the tissue model to the measured voxels. Any blank ones count as CSF."""
    scan, head, blank = located.scan, located.head, located.blank
    if head:
        return Fitted(located, *fit_structures(scan, head, settings))
    measured = scan if blank is None else replace(scan, mask=scan.mask & ~blank)
    model, evidence = _fit_with_gaps(measured, located.hints, settings)
    if blank is not None:
        csf = np.arange(len(located.table)) == 0
        filling = Evidence(floats(SURE * ~csf), floats(csf), floats([0]), None)
        evidence = _joined(evidence, scan.at_sites(blank), filling)
    return Fitted(located, model, evidence, located.table)


def _fit_with_gaps(scan: Scan, hints: Hints, settings: Settings) -> tuple[TissueModel, Evidence]:
    """Fit all channels where all have data, and the complete ones alone for the other sites."""
    if scan.covered is None:
        return fit_tissues(scan, hints, settings)
    both, whole = scan.mask & scan.covered.all(axis=0), scan.covered[:, scan.mask].all(axis=1)
    rois = None if hints.rois is None else hints.rois * both
    lost = rois is not None and len(np.unique(rois[rois > 0])) < hints.classes
    if not both[scan.window].any() or lost:
        raise InputError("a channel has no data on the slice or in an ROI; leave it out")
    part = replace(scan, values=scan.values * both, mask=both)
    model, evidence = fit_tissues(part, hints._replace(rois=rois), settings)
    _, alone = fit_tissues(replace(scan, values=scan.values[whole]), hints, settings)
    gap = scan.at_sites(~both)
    values = np.tile(floats(model.means.mean(axis=0)), (int(gap.sum()), 1))
    values[:, whole] = alone.values[gap]
    assert isinstance(alone.costs, np.ndarray)
    fractions = None if alone.fractions is None else alone.fractions[gap]
    joined = _joined(evidence, gap, Evidence(alone.costs[gap], fractions, values, None))
    return model, joined._replace(gain=alone.gain)


def _joined(evidence: Evidence, others: Bools, filling: Evidence) -> Evidence:
    """Return the evidence of some sites together with that of the `others`."""

    def joined(rows: Any, filling: Any) -> Any:
        if rows is None or filling is None:
            return None
        full = np.empty((len(others), *rows.shape[1:]), rows.dtype)
        full[others], full[~others] = filling, rows
        return full

    costs, fractions, values = map(joined, evidence[:3], filling[:3])
    return Evidence(costs, fractions, values, evidence.gain)
