"""Assemble: from labels for a scan's sites to a Segmentation on the input's grid."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Doubles, Floats
from mrfseg.anatomy.labels import LAST_LABEL, LabelTable
from mrfseg.errors import Flag, InputError
from mrfseg.image.channels import Channel
from mrfseg.image.scores import Scores, score
from mrfseg.image.volume import Volume
from mrfseg.mrf.solving import Solution
from mrfseg.pipeline.checks import check
from mrfseg.pipeline.conform import Conformed, Lesion
from mrfseg.pipeline.fit import Fitted
from mrfseg.pipeline.solve import Solved
from mrfseg.settings.method import Settings
from mrfseg.tissue.model import TissueModel

SAMPLE = 150_000  # sites enough for a smooth histogram


@dataclass(frozen=True)
class ClassSummary:
    """One class of a result. A mean or deviation is a list where there are several channels."""

    label: int
    name: str
    mean: float | list[float]
    std: float | list[float]
    voxels: int
    volume_ml: float | None  # counted; None without geometry
    fraction_ml: float | None = None  # summed from the tissue fractions


@dataclass(frozen=True)
class Segmentation:
    """A label map and all that is known about it."""

    labels: Volume  # uint8 on the input's grid; 0 outside the mask
    image: Volume  # the input on that same grid
    table: LabelTable
    classes: list[ClassSummary]  # one for each row of the table
    solution: Solution
    settings: Settings  # with the solver, beta and neighbours that were used
    sample: tuple[Floats, NDArray[Any]]  # some sites' intensities, as classified, and their rows
    model: TissueModel | None = None  # none for regions without supervision
    # Further volumes on the same grid, each built when called: "pve_<class>",
    # "posterior_<class>", "bias", "corrected", "edges".
    maps: dict[str, Callable[[], Volume]] = field(default_factory=dict)
    scores: Scores | None = None
    counts: dict[str, int] = field(default_factory=dict)  # sites, and voxels left out by cause
    flags: list[Flag] = field(default_factory=list)
    channels: list[Channel] = field(default_factory=list)  # on the whole of the input's grid


def assemble(fitted: Fitted, solved: Solved) -> Segmentation:
    """Return the label map with its classes, scores and maps, and the flags of every stage."""
    conformed, model, (_, fractions, values, maps) = fitted
    flags = [*conformed.flags, *check(fitted, solved)]
    result = paint(conformed, solved, values, model.means, model.stds, fractions)
    per_site = maps | solved.maps
    if fractions is not None:
        per_site |= {
            f"pve_{label.name}": fractions[:, k] for k, label in enumerate(conformed.table)
        }
    painters: dict[str, Callable[[], Volume]] = {
        name: partial(conformed.frame.paint, conformed.scan.sites, each, rest=name == "bias")
        for name, each in per_site.items()
    }
    return replace(result, model=model, maps=painters, flags=flags)


def paint(
    conformed: Conformed,
    solved: Solved,
    values: Floats,
    means: Doubles,
    stds: Doubles,
    fractions: Floats | None = None,
) -> Segmentation:
    """Return the label map with its scores, and classes of these means and deviations."""
    frame, sites, table, truth = (
        conformed.frame,
        conformed.scan.sites,
        conformed.table,
        conformed.truth,
    )
    rows, ml = solved.solution.labels, frame.image.voxel_ml
    numbers = np.zeros(sites.shape, np.uint8)
    numbers[sites] = np.array(table.numbers, np.uint8)[rows]
    classes = []
    for k, label in enumerate(table):
        voxels = int(np.count_nonzero(rows == k))
        share = (
            None
            if fractions is None or ml is None
            else float(fractions[:, k].sum(dtype=float)) * ml
        )
        mean, std = _per_channel(means[k]), _per_channel(stds[k])
        classes.append(
            ClassSummary(label.number, label.name, mean, std, voxels, ml and voxels * ml, share)
        )
    if conformed.lesion is not None:
        table = table.with_lesion()
        classes.append(_lesion(conformed.lesion, table, ml))
        numbers[conformed.lesion.where] = table[-1].number
    labels = frame.paint(numbers != 0, numbers[numbers != 0])
    stride = len(rows) // SAMPLE + 1
    return Segmentation(
        labels,
        frame.output,
        table,
        classes,
        solved.solution,
        replace(solved.settings, solver=solved.solution.solver),
        sample=(values[::stride].copy(), rows[::stride]),
        scores=score(labels.data, truth.data, conformed.table.names) if truth else None,
        counts=conformed.counts,
        flags=conformed.flags,
        channels=conformed.channels,
    )


def _lesion(lesion: Lesion, table: LabelTable, ml: float | None) -> ClassSummary:
    if table[-1].number > LAST_LABEL:
        raise InputError(f"no label is left for the lesion; number the classes below {LAST_LABEL}")
    values = lesion.values if lesion.values.size else np.zeros((len(lesion.values), 1))
    mean, std = (_per_channel(each(values, axis=1, dtype=float)) for each in (np.mean, np.std))
    voxels = int(np.count_nonzero(lesion.where))
    return ClassSummary(table[-1].number, table[-1].name, mean, std, voxels, ml and voxels * ml)


def _per_channel(values: NDArray[Any]) -> float | list[float]:
    return values.tolist() if len(values) > 1 else float(values[0])
