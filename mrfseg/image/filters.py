"""Smoothing within a mask, and filters on a padded, flattened grid where any step is one jump."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.threads import parallel, spans

MARGIN = 4  # voxels around the image: as far as any filter reaches
LANES = 32  # a kernel may run this far past the last margin, so as to finish a vector


def masked_means(
    blur: Callable[[Floats], Floats], mask: Floats, images: Iterable[Floats]
) -> list[Floats]:
    """Return each image's local mean over the mask alone, in it or near it.

    This is normalised convolution (Knutsson and Westin 1993): blur(image) / blur(mask), for
    images that are 0 outside the mask.
    """
    coverage = blur(mask) + np.float32(1e-20)
    return [blur(image) / coverage for image in images]


class Grid:
    """A mask with its margin. A slice gets none across its plane."""

    def __init__(self, mask: Bools, spacing: Doubles) -> None:
        thinnest = int(np.argmin(mask.shape))
        self.axes = [axis for axis in range(3) if axis != thinnest or mask.shape[axis] > 1]
        margins = [MARGIN * (axis in self.axes) for axis in range(3)]
        self.shape = tuple(n + 2 * margin for n, margin in zip(mask.shape, margins, strict=True))
        inner = (slice(m, m + n) for n, m in zip(mask.shape, margins, strict=True))
        self.inner: Any = (..., *inner)
        self.jumps = np.array([self.shape[1] * self.shape[2], self.shape[2], 1])[self.axes]
        self.finest = float(spacing[self.axes].min())
        self.steps = spacing[self.axes] / self.finest
        self.mask = self.pad(mask)

    def pad(self, images: NDArray[Any]) -> Floats:
        """Return an image, or a stack of them, on this grid."""
        flat = np.zeros((*images.shape[:-3], int(np.prod(self.shape)) + LANES), np.float32)
        self.crop(flat)[...] = images
        return flat

    def crop(self, flat: NDArray[Any]) -> NDArray[Any]:
        """Return a view that undoes `pad`."""
        return flat[..., :-LANES].reshape(*flat.shape[:-1], *self.shape)[self.inner]

    def smooth(self, flat: Floats, width: float) -> Floats:
        """Return the Gaussian mean of the mask's voxels around each voxel, inside it or near.

        `width` is the deviation in finest steps, up to about 1. `flat` is 0 outside the mask.
        """
        smooth, reach = np.zeros(len(flat), np.float32), 2 * self.jumps.sum()
        taps = np.exp(-0.5 * (np.outer(self.steps, [1, 2]) / width) ** 2).astype(np.float32)

        def blur(part: Floats) -> Floats:
            for jump, (near, far) in zip(self.jumps, taps, strict=True):
                part = _convolve(part, jump, near, far)
            return part

        def fill(start: int, stop: int) -> None:
            part = slice(start, stop + 2 * reach)
            [smooth[start + reach : stop + reach]] = masked_means(
                blur, self.mask[part], [flat[part]]
            )

        parallel(fill, spans(len(flat) - 2 * reach, 1 << 17))
        return smooth

    def surface(self) -> Bools:
        """Return, without margins, the voxels that share a face with the outside of the mask."""
        outside = self.mask == 0
        near = np.zeros_like(outside)
        for jump in self.jumps:
            near[jump:] |= outside[:-jump]
            near[:-jump] |= outside[jump:]
        return self.crop(near)

    def slope(self, flat: Floats) -> Floats:
        """Return the squared gradient magnitude of an image, up to a constant factor."""
        total = np.zeros(len(flat), np.float32)
        for jump, step in zip(self.jumps, self.steps, strict=True):
            work = partial(_add_slope, flat, total, jump, np.float32(step**-2))
            parallel(work, spans(len(flat) - 2 * jump, 1 << 19))
        return total


@inline
def at(flat: Floats, start: int, index: int) -> np.float32:
    """Return `flat[start + index]` without the test for a negative index, which bars vectors."""
    return flat[np.uint64(start + index)]


@kernel
def _convolve(source: Floats, jump: int, near: float, far: float) -> Floats:
    """Return five-tap sums along one axis. The result loses two jumps at each end."""
    out = np.empty(len(source) - 4 * jump, np.float32)
    for i in range(len(out)):
        out[i] = (
            at(source, 2 * jump, i)
            + near * (at(source, jump, i) + at(source, 3 * jump, i))
            + far * (at(source, 0, i) + at(source, 4 * jump, i))
        )
    return out


@kernel
def _add_slope(
    source: Floats, out: Floats, jump: int, scale: np.float32, start: int, stop: int
) -> None:
    for i in range(start, stop):
        change = at(source, 2 * jump, i) - at(source, 0, i)
        out[np.uint64(i + jump)] += scale * change * change
