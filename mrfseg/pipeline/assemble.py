"""Assemble: from labels for a scan's sites to a Segmentation on the input's grid."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats, Labels
from mrfseg.anatomy.costs import agreeing
from mrfseg.anatomy.labels import LAST_LABEL, LabelTable
from mrfseg.errors import Flag, InputError
from mrfseg.image.channels import Channel
from mrfseg.image.scores import Scores, score
from mrfseg.image.volume import Volume
from mrfseg.mrf.solving import Solution
from mrfseg.pipeline.checks import check
from mrfseg.pipeline.cropping import Lesion, Located
from mrfseg.pipeline.fit import Fitted
from mrfseg.pipeline.parcels import Parcel
from mrfseg.pipeline.quality import assess
from mrfseg.pipeline.solve import Solved
from mrfseg.pipeline.structures import Anatomy, measure
from mrfseg.pipeline.totals import totals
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
    anatomy: Anatomy | None = None  # if an atlas labelled it
    totals: dict[str, float] = field(default_factory=dict)  # mL of the large parts of its brain
    parcels: list[Parcel] = field(default_factory=list)
    quality: dict[str, float | None] = field(default_factory=dict)
    # Further volumes on the same grid, each built when called: "pve_<class>",
    # "posterior_<class>", "bias", "corrected", "brain", "edges".
    maps: dict[str, Callable[[], Volume]] = field(default_factory=dict)
    scores: Scores | None = None
    counts: dict[str, int] = field(default_factory=dict)  # sites, and voxels left out by cause
    flags: list[Flag] = field(default_factory=list)
    channels: list[Channel] = field(default_factory=list)  # on the whole of the input's grid


def assemble(fitted: Fitted, solved: Solved) -> Segmentation:
    """Return the label map with its classes, scores and maps, and the flags of every stage."""
    located, model, (_, fractions, values, gain), table = fitted
    scan, paint_sites = located.scan, partial(located.frame.paint, located.scan.sites)
    if not located.head:
        anatomy, numbers = None, np.array(table.numbers, np.uint8)[solved.solution.labels]
    else:
        anatomy, numbers = measure(located, table, solved.solution.labels)
        fractions = fractions if fractions is None else agreeing(fractions, numbers)
    result = paint(located, solved, numbers, values, model.means, model.stds, fractions)

    per_site = dict(solved.maps)
    if fractions is not None:
        per_site |= {f"pve_{label.name}": fractions[:, k] for k, label in enumerate(located.table)}
    maps: dict[str, Callable[[], Volume]] = {
        name: partial(paint_sites, each) for name, each in per_site.items()
    }

    def corrected(where: Bools | bool) -> Volume:
        return paint_sites(scan.at_sites(scan.values[0] / (1 if gain is None else gain)) * where)

    maps["brain"] = lambda: corrected(numbers > 0)
    if gain is not None:
        maps |= {
            "bias": lambda: paint_sites(scan.at_sites(gain), rest=1),
            "corrected": lambda: corrected(True),
        }
    flags = [*located.flags, *check(fitted, solved, numbers)]
    sizes = totals(located, anatomy) if anatomy else {}
    quality, doubts = assess(fitted, numbers, anatomy, sizes)
    return replace(
        result,
        model=model,
        maps=maps,
        flags=flags + doubts,
        anatomy=anatomy,
        totals=sizes,
        quality=quality,
    )


def paint(
    located: Located,
    solved: Solved,
    numbers: Labels,
    values: Floats,
    means: Doubles,
    stds: Doubles,
    fractions: Floats | None = None,
) -> Segmentation:
    """Return the map of the sites' label numbers, its scores, and classes of these moments."""
    frame, sites, table, truth = located.frame, located.scan.sites, located.table, located.truth
    ml, classes = frame.image.voxel_ml, []
    for k, label in enumerate(table):
        voxels = int(np.count_nonzero(numbers == label.number))
        share = (
            None
            if fractions is None or ml is None
            else float(fractions[:, k].sum(dtype=float)) * ml
        )
        mean, std = _per_channel(means[k]), _per_channel(stds[k])
        classes.append(
            ClassSummary(label.number, label.name, mean, std, voxels, ml and voxels * ml, share)
        )
    box = np.zeros(sites.shape, np.uint8)
    box[sites] = numbers
    if located.lesion is not None:
        table = table.with_lesion()
        classes.append(_lesion(located.lesion, table, ml))
        box[located.lesion.where] = table[-1].number
    labels, shown = frame.place(box), np.arange(0, len(numbers), len(numbers) // SAMPLE + 1)
    shown = shown[numbers[shown] > 0]
    return Segmentation(
        labels,
        frame.output,
        table,
        classes,
        solved.solution,
        replace(solved.settings, solver=solved.solution.solver),
        sample=(values[shown], np.searchsorted(table.numbers, numbers[shown])),
        scores=score(labels.data, truth.data, located.table.names) if truth else None,
        counts=located.counts,
        flags=located.flags,
        channels=located.channels,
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
