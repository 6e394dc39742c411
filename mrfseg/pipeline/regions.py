"""The label-cost model: regions found in the image, or classes drawn as ROIs."""

from dataclasses import replace

import numpy as np

from mrfseg import intensity, regions
from mrfseg.arrays import Floats, Labels
from mrfseg.errors import Flag, UsageError
from mrfseg.pipeline.assembling import assemble
from mrfseg.pipeline.energy import Minimum
from mrfseg.pipeline.preparing import Prepared
from mrfseg.result import Segmentation
from mrfseg.scan import ClassFit, Scan
from mrfseg.settings import Settings
from mrfseg.solution import Progress, Solution
from mrfseg.volume import Volume


def segment_regions(
    prepared: Prepared, settings: Settings, progress: Progress | None = None
) -> Segmentation:
    """Label a prepared image with the label-cost model."""
    scan, image = prepared.scan, prepared.frame.image
    if scan.rois is not None:
        fit = intensity.fit_classes(scan, settings)
        minimum = minimise_label_costs(scan, fit, settings, progress)
        return assemble(prepared, fit, minimum, _dropped(fit, minimum.classes))
    if scan.priors:
        raise UsageError(
            "the label-cost model finds its own regions; leave out --prior or add --roi"
        )
    values = np.stack([channel[scan.window][scan.sites] for channel in scan.values], axis=1)
    kind = _kind(image, scan, values)
    minimum = _minimum(*regions.find_regions(scan, values, kind, settings, progress))
    return assemble(prepared, _summary(values, minimum.classes), minimum)


def minimise_label_costs(
    scan: Scan, fit: ClassFit, settings: Settings, progress: Progress | None = None
) -> Minimum:
    """Label the scan's sites with known classes, any of which may go unused."""
    if settings.solver == "split":
        raise UsageError("split finds its own regions; leave out --roi or choose another solver")
    return _minimum(*regions.label_classes(scan, fit.values, fit.costs, settings, progress))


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


def _minimum(solution: Solution, settings: Settings) -> Minimum:
    return Minimum(solution, solution.labels, {}, replace(settings, solver=solution.solver))


def _summary(values: Floats, labels: Labels) -> ClassFit:
    """Describe the regions. Their costs at every site are never laid out, so there are none."""
    columns = labels.astype(np.intp)
    sizes = np.bincount(columns)
    means, stds = np.empty((2, len(sizes), values.shape[1]))
    for band, channel in enumerate(values.T):
        means[:, band] = np.bincount(columns, channel) / sizes
        stds[:, band] = np.sqrt(np.bincount(columns, (channel - means[columns, band]) ** 2) / sizes)
    names = {label: f"region{label}" for label in range(1, len(sizes) + 1)}
    return ClassFit(names, means, stds, np.empty((len(values), 0), np.float32), values)


def _dropped(fit: ClassFit, labels: Labels) -> list[Flag]:
    sizes = np.bincount(labels, minlength=len(fit.names))
    return [
        Flag("class-dropped", f"Class {name} was not worth its label cost, and has no voxels.")
        for name, size in zip(fit.names.values(), sizes, strict=True)
        if not size
    ]
