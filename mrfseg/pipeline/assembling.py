"""From labels for a scan's sites to a Segmentation on the input's grid."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg import metrics
from mrfseg.errors import Flag, InputError
from mrfseg.pipeline.energy import Minimum
from mrfseg.pipeline.preparing import Lesion, Prepared
from mrfseg.pipeline.rois import LAST_LABEL
from mrfseg.result import ClassSummary, Segmentation
from mrfseg.scan import ClassFit

LESION = "lesion"


def assemble(
    prepared: Prepared, fit: ClassFit, minimum: Minimum, flags: Iterable[Flag] = ()
) -> Segmentation:
    """Return the label map with its classes, scores and maps, and the flags of every stage."""
    frame, sites, truth = prepared.frame, prepared.scan.sites, prepared.truth
    numbers = np.zeros(sites.shape, np.uint8)
    numbers[sites] = np.array(list(fit.names), np.uint8)[minimum.classes]
    classes = _classes(fit, numbers, frame.image.voxel_ml)
    if prepared.lesion is not None:
        classes.append(_lesion(prepared.lesion, max(fit.names) + 1, frame.image.voxel_ml))
        numbers[prepared.lesion.where] = classes[-1].label
    labels = frame.paint(numbers != 0, numbers[numbers != 0])

    per_site = fit.maps | minimum.maps
    if fit.fractions is not None:
        per_site |= {
            f"pve_{name}": fit.fractions[:, k] for k, name in enumerate(fit.names.values())
        }
    return Segmentation(
        labels=labels,
        image=frame.output,
        classes=classes,
        fit=fit,
        solution=minimum.solution,
        settings=minimum.settings,
        maps={name: partial(frame.paint, sites, values) for name, values in per_site.items()},
        scores=None if truth is None else metrics.score(labels.data, truth.data, fit.names),
        counts=prepared.counts,
        flags=list(dict.fromkeys([*prepared.flags, *fit.flags, *flags])),
    )


def _classes(fit: ClassFit, numbers: NDArray[Any], voxel_ml: float | None) -> list[ClassSummary]:
    classes = []
    for k, (label, name) in enumerate(fit.names.items()):
        voxels = int(np.count_nonzero(numbers == label))
        share = None if fit.fractions is None else float(fit.fractions[:, k].sum(dtype=float))
        mean, std = _per_channel(fit.means[k]), _per_channel(fit.stds[k])
        classes.append(
            ClassSummary(
                label, name, mean, std, voxels, _ml(voxels, voxel_ml), _ml(share, voxel_ml)
            )
        )
    return classes


def _lesion(lesion: Lesion, label: int, voxel_ml: float | None) -> ClassSummary:
    if label > LAST_LABEL:
        raise InputError(f"no label is left for the lesion; number the classes below {LAST_LABEL}")
    values = lesion.values if lesion.values.size else np.zeros((len(lesion.values), 1))
    mean, std = (_per_channel(each(values, axis=1, dtype=float)) for each in (np.mean, np.std))
    voxels = int(np.count_nonzero(lesion.where))
    return ClassSummary(label, LESION, mean, std, voxels, _ml(voxels, voxel_ml))


def _per_channel(values: NDArray[Any]) -> float | list[float]:
    return values.tolist() if len(values) > 1 else float(values[0])


def _ml(voxels: float | None, voxel_ml: float | None) -> float | None:
    return None if voxels is None or voxel_ml is None else voxels * voxel_ml
