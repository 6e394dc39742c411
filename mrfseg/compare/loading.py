"""A case's files as a Subject, with the ROIs and mask that its truth supplies."""

import numpy as np

from mrfseg import io, space
from mrfseg.compare.cases import Case
from mrfseg.errors import InputError
from mrfseg.pipeline import Subject
from mrfseg.pipeline.subject import as_labels
from mrfseg.scan import TISSUES
from mrfseg.volume import Volume


def load_case(case: Case, plane: tuple[int, int] | None = None, from_truth: bool = True) -> Subject:
    """Read a case. With `from_truth`, its ROIs are the truth's tissues, on `plane` if given."""
    image, truth = io.read(case.image), io.read(case.truth)
    truth = truth.holding(as_labels(truth))
    mask = io.read(case.mask) if case.mask else None
    if case.truth_mask:  # BrainWeb, whose one truth serves every slice thickness
        truth = space.resample(truth, image)
        mask = truth.holding(np.isin(truth.data, case.truth_mask, kind="sort"))
    else:
        truth = space.align(truth, image)
    return Subject(image, mask, _rois(truth, plane) if from_truth else None, truth=truth)


def _rois(truth: Volume, plane: tuple[int, int] | None) -> dict[str, Volume]:
    """Return a mask for each tissue that is there: many of IBSR's slices have no CSF."""
    rois = {}
    for label, name in TISSUES.items():
        tissue = space.take_slice(truth, plane).data == label
        if np.count_nonzero(tissue) > 1:
            rois[name] = truth.holding(np.zeros_like(truth.data, bool))
            space.take_slice(rois[name], plane).data[...] = tissue
    if len(rois) < 2:
        where = " on that slice; choose another" if plane else "; check that it is a tissue map"
        raise InputError(f"{truth.name}: holds under two of CSF, GM and WM (1, 2, 3){where}")
    return rois
