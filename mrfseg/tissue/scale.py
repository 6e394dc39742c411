"""A scan's channels on a standard scale, and the sample of voxels that stands for them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats, Ints
from mrfseg.errors import InputError
from mrfseg.image.scan import Scan
from mrfseg.tissue.denoising import estimate_noise

PRECISION = 2.0**-13  # standard intensities are rounded to this, so that units leave no trace
EXTREME = 20.0  # and held within this


class Scale(NamedTuple):
    """For each channel, intensity = zero + unit * a standard intensity of the order of 1.

    Zero stays zero, as a multiplicative field needs, unless much of a channel is negative.
    """

    zero: Doubles
    unit: Doubles
    spread: Doubles  # how far apart the tissues lie, in standard units
    noise: Doubles  # the deviation of white noise, likewise

    def restore(self, standard: NDArray[Any]) -> NDArray[Any]:
        """Return intensities in the scan's units; channels run along the last axis."""
        return standard * self.unit.astype(standard.dtype) + self.zero.astype(standard.dtype)


def standardise(scan: Scan, points: Ints, robust: bool) -> tuple[Floats, Scale]:
    """Return the scan's values on the standard scale, whatever their units and outliers."""
    lowest, low, high = np.transpose([_levels(scan, c, points) for c in range(len(scan.values))])
    zero = np.minimum(lowest, 0)
    unit = high - zero
    values = scan.values - zero.astype(np.float32)[:, None, None, None]
    values /= unit.astype(np.float32)[:, None, None, None]
    values *= scan.mask
    if robust:
        np.clip(values, -EXTREME, EXTREME, out=values)
        values /= PRECISION
        np.rint(values, out=values)
        values *= PRECISION
    noise = np.array([estimate_noise(image, scan.mask) for image in values])
    return values, Scale(zero, unit, (high - low) / unit, noise)


def sample(mask: Bools, size: int) -> Ints:
    """Return the indices, (axes, samples), of about `size` voxels spread through a mask.

    They depend on place alone, so one voxel more or less in the mask changes no other's lot.
    """
    stride = 2.0 ** (np.round(4 * np.log2(max(np.count_nonzero(mask) / size, 1))) / 4)
    starts = np.arange(0, mask.size, stride).astype(int)
    places = starts + (np.random.default_rng(0).random(len(starts)) * int(stride)).astype(int)
    places = places[places < mask.size]
    return np.array(np.unravel_index(places[mask.ravel()[places]], mask.shape), np.int32)


def _levels(scan: Scan, channel: int, points: Ints) -> Doubles:
    """Return a channel's lowest intensity but for outliers, and a dark and a bright tissue's."""
    levels = np.quantile(scan.values[channel][*points].astype(float), [0.02, 0.1, 0.9])
    if levels[1] == levels[2]:
        values = scan.values[channel][scan.mask]
        levels[:] = values.min(), values.min(), values.max()
    if levels[1] == levels[2]:
        raise InputError(
            f"{f'channel {channel + 1}' if channel else 'the image'} is constant inside the mask "
            f"({levels[1]:g} throughout), so it has no classes; check that it is a scan"
        )
    return levels
