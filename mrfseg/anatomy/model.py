"""The tissue model joined to an atlas: from a scan and its head to each structure's cost."""

from dataclasses import replace

import numpy as np

from mrfseg._arrays import Floats, Ints, floats
from mrfseg.anatomy.atlas import Atlas
from mrfseg.anatomy.costs import describe, structure_costs
from mrfseg.anatomy.head import Head
from mrfseg.anatomy.labels import TISSUES
from mrfseg.anatomy.levels import class_levels
from mrfseg.anatomy.likelihood import priors_at
from mrfseg.anatomy.registration import FIELD_DEGREE
from mrfseg.anatomy.target import Misfit
from mrfseg.image.scan import Scan
from mrfseg.settings.method import TissueSettings
from mrfseg.tissue.bias import Basis, Field
from mrfseg.tissue.classes import starts
from mrfseg.tissue.denoising import sharpen
from mrfseg.tissue.estimation import TRUST, Estimate, Estimator
from mrfseg.tissue.mixture import Voxels
from mrfseg.tissue.model import THOROUGH, Denoised, Evidence, TissueModel, beta_for, denoised, grade
from mrfseg.tissue.scale import sample

LEVEL_SAMPLES = 100_000  # enough for the smallest nucleus
DOUBT = 0.05  # added to the atlas's probabilities in EM, since it does not know a person's folds
ROUNDS = 20
RARITY = 0.07  # more rounds off the nuclei; less leaves their borders ragged
NEVER = 1e-4  # the contact of structures that never touch, over the largest
RESIDUE = 0.25  # the share of the noise that denoising leaves in flat places


def fit_structures(
    scan: Scan, head: Head, settings: TissueSettings
) -> tuple[TissueModel, Evidence]:
    """Denoise a scan, find its bias field and levels, and price the structures at each site."""
    atlas, warp, structures = head.atlas, head.warp, head.atlas.structures
    # The registration's rough field goes first, so that a strong one sways no filter.
    rough = _rough_field(scan, head) if settings.bias else np.ones(scan.mask.shape, np.float32)
    level = scan.values.copy()
    level[0] /= rough
    images = denoised(replace(scan, values=level), settings, THOROUGH[0])
    slopes, points = images.slopes(), sample(scan.mask, LEVEL_SAMPLES)
    images.values[0] *= rough
    mixture, fields, _ = _estimate(scan, head, images, slopes, settings)
    images, gain = images.corrected(fields)
    flatness = slopes[*points]
    levels = class_levels(
        atlas,
        warp.places(_as_points(points)),
        images.values[:, *points],
        flatness,
        images.scale.noise * (RESIDUE if settings.denoise else 1),
    )
    if settings.denoise:
        images = images.filtered(sharpen)

    fitted = head.registration
    held = (
        (np.abs(fitted.sample.values) > head.stripping.faint)
        @ fitted.posteriors
        / (fitted.posteriors.sum(axis=0) + 1e-3)
    )
    noise = mixture.covariances[np.linalg.slogdet(mixture.covariances)[1].argmin()]
    noise = noise + np.diag((images.scale.noise / 2) ** 2 + (images.scale.spread / 50) ** 2)
    classes = describe(atlas, levels, noise, held, head.stripping.tight, settings.partial_volume)
    values = np.array([scan.at_sites(channel) for channel in images.values])
    indices = np.argwhere(scan.sites).astype(np.int32, order="C")
    indices += np.array([each.start or 0 for each in scan.window], np.int32)
    costs, fractions = structure_costs(atlas, warp, classes, indices, values, len(structures))
    costs.costs[...] += np.float32(np.log(images.scale.unit / classes.whiten.diagonal()).sum())

    mixture = replace(mixture, means=levels.means[list(levels.main)])
    model = TissueModel(images.scale, mixture, fields, beta_for(images.scale, settings))
    shares = fractions if settings.partial_volume else None
    return model, Evidence(costs, shares, images.scale.restore(values.T), gain)


def _estimate(
    scan: Scan, head: Head, images: Denoised, slopes: Floats, settings: TissueSettings
) -> Estimate:
    """Run EM for three tissues and the field, on the voxels where no nucleus is likely."""
    atlas, points = head.atlas, images.points
    priors = priors_at(atlas.classes, 1, head.warp.places(_as_points(points)))
    sizes = priors.sum(axis=0)
    large = [
        atlas.of_classes(name) * (sizes > 0.1 * np.max(sizes * atlas.of_classes(name)))
        for name in TISSUES.classes
    ]
    priors = np.array(large) @ priors.T
    plain = priors.sum(axis=0) > 0.8
    if np.count_nonzero(plain) < 100 or priors[:, plain].sum(axis=1).min() < 5:
        raise Misfit("the mask holds too little of CSF, GM or WM")
    points, priors = points[:, plain], priors[:, plain] + np.float32(DOUBT)
    grades = grade(slopes[*points], slopes[*points], images.grid.surface()[*points])
    voxels = Voxels(images.values[:, *points], grades, priors / priors.sum(axis=0))

    basis, fields, values = None, tuple[Field, ...](), voxels.values.copy()
    if settings.bias:
        basis = Basis(scan.mask.shape, scan.spacing * atlas.to_adult, points, THOROUGH[1])
        fields = (Field.through(basis, head.gain(_as_points(points))),)
        values[0] /= fields[0].at_points()
    # Large voxels leave no pure WM near the surface, where a coil's field is steepest.
    grey = float(np.clip(np.prod(scan.spacing * atlas.to_adult) * TRUST[2], TRUST[2], 1))
    options = (True, settings.partial_volume, settings.robust, ROUNDS, (0, TRUST[1], grey))
    estimator = Estimator(voxels, basis, images.scale.spread, images.scale.noise, *options)
    return estimator.best(starts(voxels._replace(values=values), 3, None), fields)


def _as_points(indices: Ints) -> Floats:
    return floats(indices.T)


def pair_costs(atlas: Atlas, beta: float, scale: float) -> Floats:
    """Return what a border between two structures costs: more, the less they touch in the atlas.

        cost(a, b) = beta + scale * RARITY * ln(the largest contact / contact(a, b))

    So the folded borders of the cortex cost least. No cost exceeds that of a detour through other
    structures, which makes the table a metric, as graph cuts need. A beta of 0 turns all off.
    """
    contacts = atlas.contacts
    rarity = -np.log(contacts / contacts.max() + NEVER)
    costs = (beta + scale * RARITY * (beta > 0) * np.maximum(rarity, 0)) * (1 - np.eye(len(rarity)))
    for detour in range(len(costs)):
        costs = np.minimum(costs, costs[:, detour, None] + costs[detour])
    return floats(costs)


def _rough_field(scan: Scan, head: Head) -> Floats:
    points = sample(scan.mask, 3000)
    basis = Basis(scan.mask.shape, scan.spacing * head.atlas.to_adult, points, FIELD_DEGREE)
    return Field.through(basis, head.gain(_as_points(points))).on_grid()
