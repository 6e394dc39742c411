"""Fitting a tissue model to a scan, and what the model then says of each site."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Doubles, Floats, Ints, Labels
from mrfseg.image.filters import MARGIN, Grid
from mrfseg.image.scan import Scan
from mrfseg.settings.method import TissueSettings
from mrfseg.tissue.bias import Basis, Field
from mrfseg.tissue.classes import (
    Hints,
    describe_rois,
    prior_table,
    require_values,
    separations,
    starts,
)
from mrfseg.tissue.costs import partial_volume_costs, pure_costs
from mrfseg.tissue.denoising import denoise, sharpen
from mrfseg.tissue.estimation import Estimator, touching
from mrfseg.tissue.mixture import GRADES, Mixture, Voxels, floored
from mrfseg.tissue.scale import Scale, sample, standardise

THOROUGH = (16_000, 8)  # about how many voxels EM sees, and the degree of the field
QUICK = (3_000, 4)  # the same, where ROIs label one slice
BETA = {True: 0.4, False: 2.5}  # the Potts weight per unit of relative noise, if denoised or not


@dataclass(frozen=True)
class TissueModel:
    """intensity = scale.restore(gain * a draw from the mixture), for each channel."""

    scale: Scale
    mixture: Mixture
    fields: tuple[Field, ...]  # the gains; none without bias correction
    beta: float | None  # the Potts weight that suits the scan's noise, with partial volume

    @property
    def means(self) -> Doubles:
        """Return the means of pure voxels, (classes, channels), in the scan's units."""
        return self.scale.restore(self.mixture.means)

    @property
    def stds(self) -> Doubles:
        """Return their deviations."""
        return np.sqrt(np.diagonal(self.mixture.covariances, 0, 1, 2)) * self.scale.unit

    @property
    def noise(self) -> float:
        """Return the deviation of the first channel's noise."""
        return float(self.scale.noise[0] * self.scale.unit[0])


class Evidence(NamedTuple):
    """What a tissue model says of each site."""

    costs: Floats  # (sites, classes), nats
    fractions: Floats | None  # (sites, classes): each class's share
    values: Floats  # (sites, channels): the intensities that the classes describe
    maps: dict[str, Floats]  # "bias" and "corrected"


def fit_tissues(scan: Scan, hints: Hints, settings: TissueSettings) -> tuple[TissueModel, Evidence]:
    """Denoise a scan, find its classes and its bias field, and price each class at each site."""
    drawn = hints.rois is not None
    size, degree = QUICK if drawn and scan.is_cut else THOROUGH
    points = sample(scan.mask, size)
    values, scale = standardise(scan, points, settings.robust)
    if not drawn:
        require_values(scan, points, hints.classes)
    # ROIs describe their classes as they are, so only the slices near the sites need filters.
    part = _around(scan.window if drawn else Scan.window, scan.mask.shape)
    grid = Grid(scan.mask[part], scan.spacing)

    def apply(stage: Callable[[Grid, Floats, Doubles, Doubles], Floats]) -> None:
        padded = grid.pad(values[:, *part])
        values[:, *part] = grid.crop(stage(grid, padded, scale.noise, scale.spread))

    if settings.denoise:
        apply(denoise)
    grades = np.zeros(scan.mask.shape, np.uint8) if drawn else _grades(grid, values[0], points)
    gather = partial(_gather, values, grades, hints)

    maps, fields = {}, tuple[Field, ...]()
    if settings.bias or not drawn:
        basis = Basis(scan.mask.shape, scan.spacing, points, degree) if settings.bias else None
        voxels = gather(lambda each: each[*points])
        if hints.rois is None:
            candidates = starts(voxels, hints.classes, settings.contrast if hints.tissues else None)
        else:
            candidates = [describe_rois(values, hints.rois, settings.robust)[0]]
        options = (hints.tissues, settings.partial_volume, settings.robust)
        estimator = Estimator(voxels, basis, scale.spread, scale.noise, *options)
        mixture, fields, _ = estimator.best(candidates)
    for channel, field in enumerate(fields):
        gain = field.on_grid()
        values[channel] /= gain
        if channel == 0:
            bias = scan.at_sites(gain)
            maps = {"bias": bias, "corrected": scan.at_sites(scan.values[0]) / bias}
    if drawn:
        mixture = _from_rois(values, scale, hints, settings)
    if settings.denoise:
        apply(sharpen)  # only now, as its overshoot would push the class means apart

    sites = gather(scan.at_sites)
    fractions, beta = None, None
    if len(mixture.partials):
        costs, fractions = partial_volume_costs(mixture, sites)
        beta = round(BETA[settings.denoise] * float(np.min(scale.noise / scale.spread)), 3)
    else:
        costs = pure_costs(mixture, sites, settings.robust)
    costs += np.float32(np.log(scale.unit).sum())
    evidence = Evidence(costs, fractions, scale.restore(sites.values.T), maps)
    return TissueModel(scale, mixture, fields, beta), evidence


def _gather(
    values: Floats, grades: Labels, hints: Hints, pick: Callable[[NDArray[Any]], NDArray[Any]]
) -> Voxels:
    priors = prior_table({row: pick(each) for row, each in hints.priors.items()}, hints.classes)
    return Voxels(np.array([pick(each) for each in values]), pick(grades), priors)


def _grades(grid: Grid, image: Floats, points: Ints) -> Labels:
    """Return each voxel's quartile of edge strength, or one grade more on the surface."""
    slope = grid.crop(grid.slope(grid.pad(image)))
    grades = np.zeros(slope.shape, np.uint8)
    for bound in np.quantile(slope[*points], np.arange(1, GRADES - 1) / (GRADES - 1)):
        grades += slope > np.float32(bound)
    grades[grid.surface()] = GRADES - 1
    return grades


def _from_rois(values: Floats, scale: Scale, hints: Hints, settings: TissueSettings) -> Mixture:
    """Return the mixture whose pure classes are the ROIs."""
    assert hints.rois is not None
    means, covariances = describe_rois(values, hints.rois, settings.robust)
    covariances = floored(covariances, scale.spread)
    deviations = np.sqrt(np.diagonal(covariances, 0, 1, 2))
    # A class that overlaps another, such as "all the rest", is not one material that could mix.
    distinct = hints.tissues or min(separations(means, deviations).values(), default=0) > 2
    pairs = touching(means, hints.tissues) if settings.partial_volume and distinct else []
    return Mixture.even(means, covariances, pairs, scale.noise)


def _around(window: tuple[slice, ...], shape: tuple[int, ...]) -> tuple[slice, ...]:
    ends = (part.indices(size)[:2] for part, size in zip(window, shape, strict=True))
    return tuple(slice(max(start - MARGIN, 0), stop + MARGIN) for start, stop in ends)
