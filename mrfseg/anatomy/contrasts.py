"""A further contrast, fitted to the tissues that the first one shows.

    y = gain * (the tissues' fractions . their levels) + error

The error holds whatever keeps the channel from following the first: noise, thick slices, motion.
Its variance is the channel's weight, so a poor channel has little say.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints, floats
from mrfseg.errors import InputError
from mrfseg.image.scan import Scan
from mrfseg.settings.method import TissueSettings
from mrfseg.tissue.bias import Basis, Field
from mrfseg.tissue.model import denoised
from mrfseg.tissue.scale import Scale

SAMPLES = 16_000
ROUNDS = 6
WORTH = 1500  # the independent voxels that the sample counts as, against the field's smoothness
DEGREE = 6
# Errors are alike in neighbouring voxels, and largest at borders, where labels are decided. With
# less of this factor a sharp channel helps more, and one with thick slices harms.
CAUTION = 4.0


class Contrast(NamedTuple):
    """A contrast on the standard scale, over its field."""

    image: Floats  # (x, y, z); 0 where it has no data
    sampled: Floats  # at the sample's points; where it has no data, what the tissues predict
    scale: Scale
    fields: tuple[Field, ...]  # one, or none without bias correction
    variance: float  # of its pure voxels, or of its error


def fit_contrast(
    scan: Scan, channel: int, points: Ints, shares: Floats, plain: Bools, settings: TissueSettings
) -> tuple[Contrast, float]:
    """Return a channel, and its level where the first shows CSF.

    `shares`, (points, 3), are the tissues' in a sample, which is `plain` away from the nuclei.
    """
    mask = scan.mask if scan.covered is None else scan.mask & scan.covered[channel]
    used = np.flatnonzero(plain & mask[*points])
    if len(used) < 100:
        raise InputError(f"channel {channel + 1} has next to no data in the brain; leave it out")
    used = used[:: len(used) // SAMPLES + 1]
    own = replace(scan, values=scan.values[channel : channel + 1] * mask, mask=mask)
    images = denoised(own, settings, SAMPLES)
    given, parts = images.values[0][*points[:, used]], shares[used].astype(float)
    basis = Basis(mask.shape, scan.spacing, points[:, used], DEGREE)
    field, weights = Field.flat(basis), np.ones(len(used))
    for _ in range(ROUNDS):
        values = given / field.at_points()
        levels = np.linalg.lstsq(parts.T * weights @ parts, parts.T * weights @ values)[0]
        errors = values - (expected := parts @ levels)
        solid = parts[:, 0] < 0.1  # CSF flows, and mixes with bone
        variance = (1.48 * np.median(np.abs(errors[solid] if solid.any() else errors))) ** 2 + 1e-6
        weights = 1 / (1 + errors**2 / (4 * variance)) ** 2  # lesions and vessels get none
        if settings.bias:
            precisions = WORTH / len(used) * weights * solid / variance
            field = field.stepped(precisions * errors * expected, precisions * expected**2)
    fluid = levels[0] + parts[:, 0] @ errors / (parts[:, 0] @ parts[:, 0])  # none left out
    fields = (field,) * settings.bias
    image = images.corrected(fields)[0].values[0]
    sampled = np.where(mask[*points], image[*points], floats(shares @ levels))
    variance = CAUTION * np.mean(np.minimum(errors**2, 100 * variance))
    return Contrast(image, sampled, images.scale, fields, variance), fluid
