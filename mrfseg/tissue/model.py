"""Fitting a tissue model to a scan, and what the model then says of each site."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats, Ints, Labels
from mrfseg.image.filters import MARGIN, Grid
from mrfseg.image.scan import Scan
from mrfseg.mrf.sparse import Candidates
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

    costs: Floats | Candidates  # (sites, classes), or the few that an atlas leaves; nats
    fractions: Floats | None  # (sites, classes): each class's share
    values: Floats  # (sites, channels): the intensities that the classes describe
    gain: Floats | None  # (x, y, z): the first channel's bias field


class Denoised(NamedTuple):
    """A scan on the standard scale, with less noise."""

    values: Floats  # (channels, x, y, z)
    scale: Scale
    points: Ints  # (axes, samples): the voxels that stand for all
    grid: Grid  # of the part that is filtered
    part: tuple[slice, ...]

    def filtered(self, stage: Callable[[Grid, Floats, Doubles, Doubles], Floats]) -> Self:
        """Return the values after `denoise` or `sharpen`. These are used up."""
        padded = self.grid.pad(self.values[:, *self.part])
        result = stage(self.grid, padded, self.scale.noise, self.scale.spread)
        self.values[:, *self.part] = self.grid.crop(result)
        return self

    def slopes(self) -> Floats:
        """Return the first channel's edge strength."""
        return self.grid.crop(self.grid.slope(self.grid.pad(self.values[0])))

    def corrected(self, fields: Sequence[Field]) -> tuple[Self, Floats | None]:
        """Return the values over their fields, and the first of those. These are used up."""
        gains = [field.on_grid() for field in fields]
        for channel, gain in zip(self.values, gains, strict=False):
            channel /= gain
        return self, gains[0] if gains else None


def denoised(
    scan: Scan, settings: TissueSettings, size: int, near: tuple[slice, ...] = Scan.window
) -> Denoised:
    """Return a scan filtered in and around the slices `near`, with about `size` samples."""
    points, part = sample(scan.mask, size), _around(near, scan.mask.shape)
    images = Denoised(
        *standardise(scan, points, settings.robust),
        points,
        Grid(scan.mask[part], scan.spacing),
        part,
    )
    return images.filtered(denoise) if settings.denoise else images


def fit_tissues(scan: Scan, hints: Hints, settings: TissueSettings) -> tuple[TissueModel, Evidence]:
    """Denoise a scan, find its classes and its bias field, and price each class at each site."""
    drawn = hints.rois is not None
    size, degree = QUICK if drawn and scan.is_cut else THOROUGH
    # ROIs describe their classes as they are, so only the slices near the sites need filters.
    images = denoised(scan, settings, size, scan.window if drawn else Scan.window)
    scale, points = images.scale, images.points
    grades = np.zeros(scan.mask.shape, np.uint8)
    if not drawn:
        require_values(scan, points, hints.classes)
        slopes = images.slopes()
        grades = grade(slopes, slopes[*points], images.grid.surface())

    fields = tuple[Field, ...]()
    if settings.bias or not drawn:
        basis = Basis(scan.mask.shape, scan.spacing, points, degree) if settings.bias else None
        voxels = _gather(images.values, grades, hints, lambda each: each[*points])
        if hints.rois is None:
            candidates = starts(voxels, hints.classes, settings.contrast if hints.tissues else None)
        else:
            candidates = [describe_rois(images.values, hints.rois, settings.robust)[0]]
        options = (hints.tissues, settings.partial_volume, settings.robust)
        mixture, fields, _ = Estimator(voxels, basis, scale.spread, scale.noise, *options).best(
            candidates
        )
    images, gain = images.corrected(fields)
    if drawn:
        mixture = _from_rois(images.values, scale, hints, settings)
    if settings.denoise:
        images = images.filtered(sharpen)  # only now, as its overshoot would part the class means

    sites = _gather(images.values, grades, hints, scan.at_sites)
    fractions, beta = None, None
    if len(mixture.partials):
        costs, fractions = partial_volume_costs(mixture, sites)
        beta = beta_for(scale, settings)
    else:
        costs = pure_costs(mixture, sites, settings.robust)
    costs += np.float32(np.log(scale.unit).sum())
    evidence = Evidence(costs, fractions, scale.restore(sites.values.T), gain)
    return TissueModel(scale, mixture, fields, beta), evidence


def beta_for(scale: Scale, settings: TissueSettings) -> float:
    """Return the Potts weight between tissues that suits a scan's noise."""
    return round(BETA[settings.denoise] * float(np.min(scale.noise / scale.spread)), 3)


def _gather(
    values: Floats, grades: Labels, hints: Hints, pick: Callable[[NDArray[Any]], NDArray[Any]]
) -> Voxels:
    priors = prior_table({row: pick(each) for row, each in hints.priors.items()}, hints.classes)
    return Voxels(np.array([pick(each) for each in values]), pick(grades), priors)


def grade(slopes: Floats, sampled: Floats, surface: Bools) -> Labels:
    """Return each voxel's quartile among the `sampled` slopes, or one more on the surface."""
    grades = np.zeros(slopes.shape, np.uint8)
    for bound in np.quantile(sampled, np.arange(1, GRADES - 1) / (GRADES - 1)):
        grades += slopes > np.float32(bound)
    grades[surface] = GRADES - 1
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
