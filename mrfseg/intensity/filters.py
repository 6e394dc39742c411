"""Filters on a padded, flattened grid, where a step in any direction is one fixed jump."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg.arrays import Bools, Doubles, Floats
from mrfseg.jit import inline, kernel
from mrfseg.threads import parallel, spans

MARGIN = 4  # voxels around the image: as far as any filter reaches
LANES = 32  # a kernel may run this far past the last margin, so as to finish a vector


class Grid:
    """A mask with its margin. A slice gets none across its plane."""

    def __init__(self, mask: Bools, spacing: Doubles) -> None:
        thinnest = int(np.argmin(mask.shape))
        self.axes = [axis for axis in range(3) if axis != thinnest or mask.shape[axis] > 1]
        margins = [MARGIN * (axis in self.axes) for axis in range(3)]
        self.shape = tuple(n + 2 * margin for n, margin in zip(mask.shape, margins, strict=True))
        self.inner = tuple(slice(m, m + n) for n, m in zip(mask.shape, margins, strict=True))
        self.jumps = np.array([self.shape[1] * self.shape[2], self.shape[2], 1])[self.axes]
        self.steps = spacing[self.axes] / spacing[self.axes].min()  # the finest is 1
        self.mask = self.pad(mask)

    def pad(self, images: NDArray[Any]) -> Floats:
        """Return an image, or a stack of them, on this grid."""
        flat = np.zeros((*images.shape[:-3], int(np.prod(self.shape)) + LANES), np.float32)
        self.crop(flat)[...] = images
        return flat

    def crop(self, flat: Floats) -> Floats:
        """Return a view that undoes `pad`."""
        return flat[..., :-LANES].reshape(*flat.shape[:-1], *self.shape)[..., *self.inner]

    def smooth(self, flat: Floats, width: float) -> Floats:
        """Return the Gaussian mean of the mask's voxels around each voxel, inside it or near.

        `width` is the deviation in finest steps, up to about 1. `flat` is 0 outside the mask.
        """
        weight = self.blur(self.mask, width)
        weight += 1e-20
        smooth = self.blur(flat, width)
        smooth /= weight
        return smooth

    def blur(self, flat: Floats, width: float) -> Floats:
        buffers = np.zeros_like(flat), np.zeros_like(flat)
        for turn, (jump, step) in enumerate(zip(self.jumps, self.steps, strict=True)):
            near, far = np.exp(-0.5 * (np.array([1, 2]) * step / width) ** 2).astype(np.float32)
            work = partial(_convolve, flat, buffers[turn % 2], jump, near, far)
            parallel(work, spans(len(flat) - 4 * jump, 1 << 19))
            flat = buffers[turn % 2]
        return flat

    def slope(self, flat: Floats) -> Floats:
        """Return the squared gradient magnitude of an image, up to a constant factor."""
        total = np.zeros_like(flat)
        for jump, step in zip(self.jumps, self.steps, strict=True):
            work = partial(_add_slope, flat, total, jump, np.float32(step**-2))
            parallel(work, spans(len(flat) - 2 * jump, 1 << 19))
        return total


@inline
def at(flat: Floats, start: int, index: int) -> np.float32:
    """Return `flat[start + index]` without the test for a negative index, which bars vectors."""
    return flat[np.uint64(start + index)]


@kernel
def _convolve(
    source: Floats, out: Floats, jump: int, near: float, far: float, start: int, stop: int
) -> None:
    for i in range(start, stop):
        out[np.uint64(i + 2 * jump)] = (
            at(source, 2 * jump, i)
            + near * (at(source, jump, i) + at(source, 3 * jump, i))
            + far * (at(source, 0, i) + at(source, 4 * jump, i))
        )


@kernel
def _add_slope(source: Floats, out: Floats, jump: int, scale: float, start: int, stop: int) -> None:
    for i in range(start, stop):
        change = at(source, 2 * jump, i) - at(source, 0, i)
        out[np.uint64(i + jump)] += scale * change * change
