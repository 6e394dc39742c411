"""Fit: the tissue model, and what each label costs at each site."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg._arrays import Bools, Floats
from mrfseg.anatomy.labels import LabelTable
from mrfseg.anatomy.model import fit_structures
from mrfseg.pipeline.cropping import Located
from mrfseg.settings.method import Settings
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
        return Fitted(located, *fit_structures(scan, head, settings), head.atlas.structures)
    measured = scan if blank is None else replace(scan, mask=scan.mask & ~blank)
    model, evidence = fit_tissues(measured, located.hints, settings)
    if blank is not None:
        evidence = _extended(evidence, scan.at_sites(blank))
    return Fitted(located, model, evidence, located.table)


def _extended(evidence: Evidence, blank: Bools) -> Evidence:
    """Return the evidence of the other sites, with that of pure CSF at the `blank` ones."""

    def extended(rows: Floats, filling: ArrayLike) -> Floats:
        full = np.empty((len(blank), *rows.shape[1:]), rows.dtype)
        full[blank], full[~blank] = filling, rows
        return full

    costs, fractions, values, gain = evidence
    assert isinstance(costs, np.ndarray)
    csf = np.arange(costs.shape[1]) == 0
    return Evidence(
        extended(costs, SURE * ~csf),
        None if fractions is None else extended(fractions, csf),
        extended(values, 0),
        gain,
    )
