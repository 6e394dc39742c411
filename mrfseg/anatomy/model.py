"""The tissue model joined to an atlas: from a scan and its head to each structure's cost."""

from dataclasses import replace
from functools import partial

import numpy as np

from mrfseg._arrays import Floats, Ints, floats
from mrfseg.anatomy.contrasts import Contrast, fit_contrast
from mrfseg.anatomy.costs import structure_costs
from mrfseg.anatomy.head import Head
from mrfseg.anatomy.labels import TISSUES, LabelTable
from mrfseg.anatomy.lesions import lesion_channel, with_lesions
from mrfseg.anatomy.levels import Pure
from mrfseg.anatomy.likelihood import priors_at
from mrfseg.anatomy.registration import FIELD_DEGREE
from mrfseg.anatomy.target import Misfit
from mrfseg.image.scan import Scan
from mrfseg.settings.method import TissueSettings
from mrfseg.tissue.bias import Basis, Field
from mrfseg.tissue.classes import starts
from mrfseg.tissue.denoising import sharpen
from mrfseg.tissue.estimation import TRUST, Estimate, Estimator
from mrfseg.tissue.mixture import Mixture, Voxels
from mrfseg.tissue.model import THOROUGH, Denoised, Evidence, TissueModel, beta_for, denoised, grade
from mrfseg.tissue.scale import Scale, sample

EM_SAMPLES = 40_000  # with fewer, chance in the field moves WM by 2 %
LEVEL_SAMPLES = 100_000  # enough for the smallest nucleus
DOUBT = 0.05  # added to the atlas's probabilities in EM, since it does not know a person's folds
PLAIN = 0.8  # EM sees the voxels where the large classes are at least this likely
ALIKE = 0.5  # deviations between GM and WM, below which labels would be the atlas's alone
ROUNDS = 20
RESIDUE = 0.25  # the share of the noise that denoising leaves in flat places


def fit_structures(
    scan: Scan, head: Head, settings: TissueSettings
) -> tuple[TissueModel, Evidence, LabelTable]:
    """Denoise a scan, find its bias fields and levels, and price the structures at each site."""
    points = sample(scan.mask, LEVEL_SAMPLES)
    places = head.warp.places(floats(points.T))
    first, gain, mixture, pure = _first_contrast(scan, head, points, places, settings)
    left = first.scale.noise[0] * (RESIDUE if settings.denoise else 1)
    contrasts, levels = [first], pure.levels(first.sampled, left, first.variance)
    price = partial(structure_costs, head, settings.partial_volume)
    if len(scan.values) > 1:
        shares = price(levels, points.T, first.sampled[None])[1]
        plain = _plain_priors(head, places).sum(axis=0) > PLAIN
        for channel in range(1, len(scan.values)):
            contrast, fluid = fit_contrast(scan, channel, points, shares, plain, settings)
            levels = levels.with_channel(pure.medians(contrast.sampled), fluid, contrast.variance)
            contrasts.append(contrast)

    _, gm, wm = levels.means[list(levels.main)]
    if np.sum((gm - wm) ** 2 / levels.variances) < ALIKE**2:
        raise Misfit("where it has GM and WM, the scan looks the same")

    indices = np.argwhere(scan.sites).astype(np.int32, order="C")
    indices += np.array([each.start or 0 for each in scan.window], np.int32)
    values = np.array([scan.at_sites(each.image) for each in contrasts])
    costs, fractions = price(levels, indices, values)
    if scan.covered is not None:  # where a channel has no data, the first decides alone
        gap = ~scan.at_sites(np.all(scan.covered, axis=0))
        alone, fractions[gap] = price(levels.of_first(), indices[gap], values[:1, gap])
        costs.labels[gap], costs.costs[gap] = alone.labels, alone.costs
    costs.costs[...] += np.float32(np.log(first.scale.unit[0]))
    table = head.atlas.structures
    if (shown := lesion_channel(levels, settings.contrast)) is not None:
        costs = with_lesions(head, levels, shown, indices, values[shown], costs, fractions)
        table = table.with_white_matter_lesions()

    scale = Scale(*map(np.concatenate, zip(*(each.scale for each in contrasts), strict=True)))
    variances = [mixture.covariances[:, 0, 0], *(pure.variances(c.sampled) for c in contrasts[1:])]
    spreads = [np.diag(each) for each in np.transpose(variances)]
    mixture = replace(mixture, means=levels.means[list(levels.main)], covariances=np.array(spreads))
    fields = tuple(field for each in contrasts for field in each.fields)
    model = TissueModel(scale, mixture, fields, beta_for(first.scale, settings))
    kept = fractions if settings.partial_volume else None
    return model, Evidence(costs, kept, scale.restore(values.T), gain), table


def _first_contrast(
    scan: Scan, head: Head, points: Ints, places: Floats, settings: TissueSettings
) -> tuple[Contrast, Floats | None, Mixture, Pure]:
    """Return the first channel, its gain, its tissues, and the pure voxels of a sample."""
    # The registration's rough field goes first, so that a strong one sways no filter.
    rough = _rough_field(scan, head) if settings.bias else np.float32(1)
    images = denoised(replace(scan, values=scan.values[:1] / rough), settings, EM_SAMPLES)
    slopes, scale = images.slopes(), images.scale
    images.values[0] *= rough
    mixture, fields, _ = _estimate(scan, head, images, slopes, settings)
    images, gain = images.corrected(fields)
    sampled = images.values[0][*points]
    pure = Pure(head.atlas, places, sampled, slopes[*points])
    if settings.denoise:
        images = images.filtered(sharpen)  # only now, as its overshoot would part the levels
    variance = mixture.covariances.min() + (scale.noise[0] / 2) ** 2 + (scale.spread[0] / 50) ** 2
    return Contrast(images.values[0], sampled, scale, fields, variance), gain, mixture, pure


def _rough_field(scan: Scan, head: Head) -> Floats:
    points, spacing = sample(scan.mask, 3000), scan.spacing * head.atlas.to_adult
    basis = Basis(scan.mask.shape, spacing, points, FIELD_DEGREE)
    return Field.through(basis, head.gain(floats(points.T))).on_grid()


def _plain_priors(head: Head, places: Floats) -> Floats:
    """Return the probabilities of CSF, GM and WM, without their small classes, such as nuclei."""
    priors = priors_at(head.atlas.classes, 1, places)
    sizes = priors.sum(axis=0) * [head.atlas.of_classes(name) for name in TISSUES.classes]
    return floats(sizes > 0.1 * sizes.max(axis=1, keepdims=True)) @ priors.T


def _estimate(
    scan: Scan, head: Head, images: Denoised, slopes: Floats, settings: TissueSettings
) -> Estimate:
    """Run EM for three tissues and the field, on the voxels where no nucleus is likely."""
    atlas, points = head.atlas, images.points
    priors = _plain_priors(head, head.warp.places(floats(points.T)))
    plain = priors.sum(axis=0) > PLAIN
    if np.count_nonzero(plain) < 100 or priors[:, plain].sum(axis=1).min() < 5:
        raise Misfit("the mask holds too little of CSF, GM or WM")
    points, priors = points[:, plain], priors[:, plain] + np.float32(DOUBT)
    grades = grade(slopes[*points], slopes[*points], images.grid.surface()[*points])
    voxels = Voxels(images.values[:, *points], grades, priors / priors.sum(axis=0))

    basis, fields, values = None, tuple[Field, ...](), voxels.values.copy()
    if settings.bias:
        basis = Basis(scan.mask.shape, scan.spacing * atlas.to_adult, points, THOROUGH[1])
        fields = (Field.through(basis, head.gain(floats(points.T))),)
        values[0] /= fields[0].at_points()
    # Large voxels leave no pure WM near the surface, where a coil's field is steepest.
    grey = float(np.clip(np.prod(scan.spacing * atlas.to_adult) * TRUST[2], TRUST[2], 1))
    options = (True, settings.partial_volume, settings.robust, ROUNDS, (0, TRUST[1], grey))
    estimator = Estimator(voxels, basis, images.scale.spread, images.scale.noise, *options)
    return estimator.best(starts(voxels._replace(values=values), 3, None), fields)
