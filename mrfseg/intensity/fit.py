"""The stages that lead from a scan to its class costs, in order."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg.intensity.blank import find_blank, with_blank
from mrfseg.intensity.classes import (
    class_names,
    describe_rois,
    prior_table,
    require_values,
    separations,
)
from mrfseg.intensity.costs import blended_costs, pure_costs
from mrfseg.intensity.denoising import denoise, sharpen
from mrfseg.intensity.estimation import Search, best_search, touching
from mrfseg.intensity.field import Basis
from mrfseg.intensity.head import refuse_head
from mrfseg.intensity.images import Images, sample
from mrfseg.intensity.mixture import Mixture, Voxels, floored
from mrfseg.intensity.starts import starts
from mrfseg.scan import TISSUES, ClassFit, Scan
from mrfseg.settings.intensity import IntensitySettings

THOROUGH = (16_000, 8)  # about how many voxels EM sees, and the degree of the field
QUICK = (3_000, 4)  # the same, where ROIs label one slice
BETA = {True: 0.4, False: 2.5}  # the Potts weight per unit of relative noise, if denoised or not


def fit_classes(scan: Scan, settings: IntensitySettings) -> ClassFit:
    """Describe the classes of a scan and return the cost of each at each site."""
    names = class_names(scan, len(TISSUES) if settings.classes == "auto" else int(settings.classes))
    if names == TISSUES:
        if settings.robust and (blank := find_blank(scan)) is not None:
            tight = replace(scan, mask=scan.mask & ~blank)
            refuse_head(tight)
            return with_blank(_fit(tight, names, settings), blank[scan.window][scan.sites])
        refuse_head(scan)
    return _fit(scan, names, settings)


def _fit(scan: Scan, names: dict[int, str], settings: IntensitySettings) -> ClassFit:
    quick = scan.rois is not None and scan.sites.shape != scan.mask.shape
    size, degree = QUICK if quick else THOROUGH
    points = sample(scan.mask, size)
    images = Images(scan, points, settings)
    if scan.rois is None:
        require_values(scan, points, len(names))
    if settings.denoise:
        images.apply(denoise)
    grades = images.grade(points) if scan.rois is None else np.zeros(scan.mask.shape, np.uint8)

    def gather(pick: Callable[[NDArray[Any]], NDArray[Any]]) -> Voxels:
        priors = prior_table({name: pick(each) for name, each in scan.priors.items()}, names)
        return Voxels(np.array([pick(each) for each in images.values]), pick(grades), priors)

    def at_sites(array: NDArray[Any]) -> NDArray[Any]:
        return array[scan.window][scan.sites]

    maps = {}
    if scan.rois is None or settings.bias:
        basis = Basis(scan.mask.shape, scan.spacing, points, degree) if settings.bias else None
        search = _search(scan, images, names, gather(lambda each: each[*points]), basis, settings)
        mixture = search.mixture
        for channel, field in enumerate(search.fields):
            gain = field.on_grid()
            images.values[channel] /= gain
            if channel == 0:
                maps["bias"] = at_sites(gain)
                maps["corrected"] = at_sites(scan.values[0]) / maps["bias"]
    if scan.rois is not None:
        mixture = _from_rois(scan, images, settings)
    if settings.denoise:
        images.apply(sharpen)  # only now, as its overshoot would push the class means apart

    sites = gather(at_sites)
    fractions, beta = None, None
    if len(mixture.blends):
        costs, fractions = blended_costs(mixture, sites)
        beta = round(BETA[settings.denoise] * float(np.min(images.noise / images.spread)), 3)
    else:
        costs = pure_costs(mixture, sites, settings.robust)
    costs += np.float32(np.log(images.unit).sum())
    stds = np.sqrt(np.diagonal(mixture.covariances, 0, 1, 2)) * images.unit
    means, values = images.restore(mixture.means), images.restore(sites.values.T)
    noise = float(images.noise[0] * images.unit[0])
    return ClassFit(names, means, stds, costs, values, beta, fractions, maps, noise)


def _search(
    scan: Scan,
    images: Images,
    names: dict[int, str],
    voxels: Voxels,
    basis: Basis | None,
    settings: IntensitySettings,
) -> Search:
    """Return the classes and fields that EM finds in a sample of voxels."""
    tissues = names == TISSUES
    if scan.rois is None:
        candidates = starts(voxels, len(names), settings.contrast if tissues else None)
    else:
        candidates = [describe_rois(images.values, scan.rois, names, settings.robust)[0]]
    return best_search(
        [Search(means, voxels, basis, images, tissues, settings) for means in candidates]
    )


def _from_rois(scan: Scan, images: Images, settings: IntensitySettings) -> Mixture:
    """Return the mixture whose pure classes are the ROIs."""
    assert scan.rois is not None
    means, covariances = describe_rois(images.values, scan.rois, scan.names, settings.robust)
    covariances = floored(covariances, images.spread)
    tissues = scan.names == TISSUES
    deviations = np.sqrt(np.diagonal(covariances, 0, 1, 2))
    # A class that overlaps another, such as "all the rest", is not one material that could blend.
    distinct = tissues or min(separations(means, deviations).values(), default=0) > 2
    pairs = touching(means, tissues) if settings.partial_volume and distinct else []
    return Mixture.even(means, covariances, pairs, images.noise)
