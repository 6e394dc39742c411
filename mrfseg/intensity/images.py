"""A scan's channels on a standard scale, denoised, and the voxels drawn from them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg.arrays import Bools, Doubles, Floats, Ints, Labels
from mrfseg.errors import InputError
from mrfseg.intensity.denoising import estimate_noise
from mrfseg.intensity.filters import MARGIN, Grid
from mrfseg.intensity.mixture import GRADES
from mrfseg.scan import Scan
from mrfseg.settings.intensity import IntensitySettings

PRECISION = 2.0**-13  # standard intensities are rounded to this, so that units leave no trace
REACH = 20.0  # and held within this


def sample(mask: Bools, size: int) -> Ints:
    """Return the indices, (axes, samples), of about `size` voxels spread through a mask.

    They depend on place alone, so one voxel more or less in the mask changes no other's lot.
    """
    stride = 2.0 ** (np.round(4 * np.log2(max(np.count_nonzero(mask) / size, 1))) / 4)
    starts = np.arange(0, mask.size, stride).astype(int)
    places = starts + (np.random.default_rng(0).random(len(starts)) * int(stride)).astype(int)
    places = places[places < mask.size]
    return np.array(np.unravel_index(places[mask.ravel()[places]], mask.shape), np.int32)


class Images:
    """A scan's channels with intensities of the order of 1, whatever their units and outliers.

    Zero stays zero, as a multiplicative field needs, unless much of a channel is negative.
    """

    def __init__(self, scan: Scan, points: Ints, settings: IntensitySettings) -> None:
        lowest, low, high = np.transpose(
            [_levels(scan, c, points) for c in range(len(scan.values))]
        )
        self.zero: Doubles = np.minimum(lowest, 0)
        self.unit: Doubles = high - self.zero
        self.spread: Doubles = (high - low) / self.unit  # how far apart the tissues lie

        self.values = scan.values - self.zero.astype(np.float32)[:, None, None, None]
        self.values /= self.unit.astype(np.float32)[:, None, None, None]
        self.values *= scan.mask
        if settings.robust:
            np.clip(self.values, -REACH, REACH, out=self.values)
            self.values /= PRECISION
            np.rint(self.values, out=self.values)
            self.values *= PRECISION
        self.noise = np.array([estimate_noise(image, scan.mask) for image in self.values])

        # ROIs describe their classes as they are, so only the slices near the sites need filters.
        self._part = _around(scan.window if scan.rois is not None else Scan.window, scan.mask.shape)
        self._scan = scan

    @cached_property
    def _grid(self) -> Grid:
        return Grid(self._scan.mask[self._part], self._scan.spacing)

    def apply(self, stage: Callable[[Grid, Floats, Doubles, Doubles], Floats]) -> None:
        """Filter the values in place with `denoise` or `sharpen`."""
        part = self.values[:, *self._part]
        part[...] = self._grid.crop(
            stage(self._grid, self._grid.pad(part), self.noise, self.spread)
        )

    def grade(self, points: Ints) -> Labels:
        """Return each voxel's quartile of edge strength, or one grade more on the surface."""
        slope = self._grid.crop(self._grid.slope(self._grid.pad(self.values[0])))
        grades = np.zeros(slope.shape, np.uint8)
        for bound in np.quantile(slope[*points], np.arange(1, GRADES - 1) / (GRADES - 1)):
            grades += slope > np.float32(bound)
        grades[self._grid.surface()] = GRADES - 1
        return grades

    def restore(self, standard: NDArray[Any]) -> NDArray[Any]:
        """Return intensities in the scan's units; channels run along the last axis."""
        return standard * self.unit.astype(standard.dtype) + self.zero.astype(standard.dtype)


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


def _around(window: tuple[slice, ...], shape: tuple[int, ...]) -> tuple[slice, ...]:
    ends = (part.indices(size)[:2] for part, size in zip(window, shape, strict=True))
    return tuple(slice(max(start - MARGIN, 0), stop + MARGIN) for start, stop in ends)
