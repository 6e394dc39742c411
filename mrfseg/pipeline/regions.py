"""The second paper's own pipeline: conform, find regions, and paint them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Doubles, Floats, Labels
from mrfseg.anatomy.labels import LabelTable
from mrfseg.errors import UsageError
from mrfseg.image.scan import Scan
from mrfseg.image.volume import Volume
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.solving import Progress
from mrfseg.pipeline.assemble import Segmentation, paint
from mrfseg.pipeline.conform import Subject, conform
from mrfseg.pipeline.cropping import marked
from mrfseg.pipeline.solve import Solved
from mrfseg.regions.finding import find_regions
from mrfseg.settings.method import Settings


def segment_regions(
    subject: Subject, settings: Settings, progress: Progress | None
) -> Segmentation:
    """Label an image whose classes are not known."""
    if subject.priors:
        raise UsageError(
            "the label-cost model finds its own regions; leave out --prior or add --roi"
        )
    located = marked(conform(subject, settings), settings, zeros=True)
    scan = located.scan
    if scan.mask.all() and not scan.is_cut:  # a large photograph is spared a copy
        values = scan.values.reshape(len(scan.values), -1).T
    else:
        values = np.stack([scan.at_sites(channel) for channel in scan.values], axis=1)
    kind = _kind(located.frame.image, scan, values)
    solved = Solved(*find_regions(scan, values, kind, settings, progress))
    means, stds = _moments(values, solved.solution.labels)
    table = LabelTable.of({number: f"region{number}" for number in range(1, len(means) + 1)})
    return paint(
        replace(located, table=table), solved, solved.solution.labels + 1, values, means, stds
    )


def _kind(image: Volume, scan: Scan, values: Floats) -> str:
    """Tell photographs from scans. A slice saved as a picture still has dark air around it."""
    if image.data.shape[3:] == (3,) and len(scan.values) == 3:
        return "colour"
    if image.affine is not None or min(image.grid) > 1:
        return "scan"
    plane = np.atleast_2d(scan.values[0].squeeze())
    rim = np.r_[plane[0], plane[-1], plane[:, 0], plane[:, -1]]
    low, high = values[:, 0].min(), values[:, 0].max()
    return "scan" if np.quantile(rim, 0.6) < low + (high - low) / 8 else "grey"


def _moments(values: Floats, labels: Labels) -> tuple[Doubles, Doubles]:
    """Return each region's means and deviations."""
    count = int(labels.max()) + 1

    def sums(start: int, stop: int) -> list[NDArray[Any]]:
        rows, bands = labels[start:stop].astype(np.intp), values[start:stop].T.astype(float)
        return [np.bincount(rows, each, count) for each in (None, *bands, *bands**2)]

    totals = np.sum(parallel(sums, spans(len(labels))), axis=0)
    means, squares = np.split((totals[1:] / totals[0]).T, 2, axis=1)
    return means, np.sqrt(np.maximum(squares - means**2, 0))
