"""The stages that lead from a scan to its class costs, in order."""

from dataclasses import replace

import numpy as np

from mrfseg.arrays import Doubles, Floats, Ints
from mrfseg.intensity.classes import class_names, describe, prior_table
from mrfseg.intensity.costs import blended_costs, pure_costs
from mrfseg.intensity.estimation import Search, best_search, starts
from mrfseg.intensity.field import Field
from mrfseg.intensity.head import refuse_head
from mrfseg.intensity.images import Images, sample
from mrfseg.intensity.mixture import Mixture, Voxels
from mrfseg.scan import TISSUES, ClassFit, Scan
from mrfseg.settings.intensity import IntensitySettings

SAMPLE = 16_000  # about this many voxels estimate the classes and the field
ROI_SAMPLE = 5_000  # or the field alone
BETA = 1.5  # the Potts weight per unit of relative noise


def fit_classes(scan: Scan, settings: IntensitySettings) -> ClassFit:
    """Describe the classes of a scan and return the cost of each at each site."""
    names = class_names(scan, len(TISSUES) if settings.classes == "auto" else int(settings.classes))
    tissues = names == TISSUES
    points = sample(scan.mask, SAMPLE if scan.rois is None else ROI_SAMPLE)
    if tissues:
        refuse_head(scan)
    images = Images(scan, points, settings)

    def gather(*steps: tuple) -> Voxels:
        priors = {name: _pick(each, steps) for name, each in scan.priors.items()}
        values = np.array([_pick(image, steps) for image in images.values])
        return Voxels(values, _pick(images.edges, steps), prior_table(priors, names))

    def search(candidates: list[Doubles], voxels: Voxels) -> Search:
        field = Field(scan.mask.shape, scan.spacing, points) if settings.bias else None
        wide = np.tile(np.diag((images.spread / 8) ** 2), (len(names), 1, 1))
        mixtures = (Mixture.even(m, wide, settings.partial_volume, tissues) for m in candidates)
        return best_search(
            [Search(m, voxels, field, images.spread, settings.robust) for m in mixtures]
        )

    gains = None
    if scan.rois is None:
        voxels = gather(tuple(points))
        found = search(starts(voxels, len(names), settings.contrast if tissues else None), voxels)
        mixture = found.mixture
        gains = found.gains() if settings.bias else None
    else:
        if settings.bias:
            means = _from_rois(scan, images, None, settings).means
            gains = search([means], gather(tuple(points))).gains()
        mixture = _from_rois(scan, images, gains, settings)

    sites = gather(scan.window, (scan.sites,))
    maps = {}
    if gains is not None:
        gain = np.array([each[scan.window][scan.sites] for each in gains])
        sites.values[...] /= gain
        maps = {"bias": gain[0], "corrected": scan.values[0][scan.window][scan.sites] / gain[0]}
    return _result(names, mixture, sites, images, maps, settings)


def _pick(array: Floats, steps: tuple) -> Floats:
    for step in steps:
        array = array[step]
    return array


def _from_rois(scan, images, gains, settings) -> Mixture:
    """Return the mixture whose pure classes are the ROIs."""
    places = np.flatnonzero(scan.rois)
    labels = scan.rois.ravel()[places]
    values = images.values.reshape(len(images.values), -1)[:, places]
    if gains is not None:
        values /= gains.reshape(len(gains), -1)[:, places]
    described = [describe(values[:, labels == label], settings.robust) for label in scan.names]
    means, covariances = (np.array(each) for each in zip(*described, strict=True))
    tissues = scan.names == TISSUES
    mixture = Mixture.even(means, covariances, settings.partial_volume, tissues).floored(
        images.spread
    )
    if tissues or mixture.separations.min(initial=np.inf) > 2:
        return mixture
    return Mixture.even(means, mixture.covariances, False, tissues)


def _result(names, mixture, sites, images, maps, settings) -> ClassFit:
    fractions, beta = None, None
    if mixture.levels:
        costs, fractions = blended_costs(mixture, sites)
        beta = round(BETA * float(np.min(images.noise / images.spread)), 2)
    else:
        costs = pure_costs(mixture, sites, settings.robust)
    costs += np.float32(np.log(images.unit).sum())
    return ClassFit(
        names,
        images.restore(mixture.means),
        np.sqrt(np.diagonal(mixture.covariances, 0, 1, 2)) * images.unit,
        costs,
        images.restore(sites.values.T),
        beta,
        fractions,
        maps,
        float(images.noise[0] * images.unit[0]),
    )
