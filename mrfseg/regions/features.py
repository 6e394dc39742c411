"""What regions are told apart by: values on a common scale, smoothed, and their contrast."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats
from mrfseg.image.filters import masked_means
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.lattice import Numbering

RANGE = 100.0  # features span about this much
OUTLIERS = 0.001  # the share of sites at each end that does not count towards the range
SAMPLE = 20_000
BLURRED = 2.0  # a product of two steps that is so many typical squared steps marks a slope
# From red, green and blue to lightness, red against green, and yellow against blue.
OPPONENTS = np.array([[0.3, 0.6, 0.1], [1.6, -1.6, 0.0], [0.6, 0.6, -1.2]], np.float32)
# For objects in colour; `python -m benchmarks.regions photographs` scores the choice. More weight
# on hue or texture parts more objects from their surroundings, and also cuts more of them up.
HUE, TEXTURE = 2.0, 30.0
FLARE = 3.0  # added to each value before its root is taken, or noise would dominate the shadows
POOLING = 1.5  # blurs over which texture is averaged: more is steadier, and spills further


def picks(count: int) -> NDArray[np.intp]:
    """Return some site numbers from all over. A fixed stride could follow one column."""
    if count <= SAMPLE:
        return np.arange(count)
    return np.sort(np.arange(SAMPLE) * 0.6180339887498949 % 1 * count).astype(np.intp)


def sample(rows: Floats) -> Floats:
    """Return enough rows to estimate their distribution."""
    return rows[picks(len(rows))]


def scaled(values: Floats, mixing: Floats | None = None, root: bool = False) -> Floats:
    """Return (sites, channels) values on a scale on which they span `RANGE`.

    With `mixing`, they share one scale, and the features are those combinations of them.
    """
    axis = 0 if mixing is None else None
    low, high = np.quantile(sample(values), [OUTLIERS, 1 - OUTLIERS], axis=axis)
    if np.any(low == high):
        low, high = values.min(axis=axis), values.max(axis=axis)
    span = np.where(high > low, high - low, 1).astype(np.float32)
    features = np.empty((len(values), len(values.T if mixing is None else mixing)), np.float32)

    def fill(start: int, stop: int) -> None:
        part = (values[start:stop] - np.float32(low)) / (span / np.float32(RANGE))
        part = part.clip(-RANGE / 2, 1.5 * RANGE)
        part = np.sqrt(RANGE * (part.clip(0) + FLARE)) if root else part
        features[start:stop] = part if mixing is None else part @ mixing.T

    parallel(fill, spans(len(values), 1 << 14))
    return features


def of_objects(values: Floats, mask: Bools, blur: float) -> Floats:
    """Return lightness, two hues and texture, from red, green and blue.

    After a square root, a shadow changes an object's hue less. Texture is

        ln(1 + the local mean of |lightness - blurred lightness|)
    """
    mixing = np.array([[1], [HUE], [HUE], [0]], np.float32) * OPPONENTS[[0, 1, 2, 0]]
    features = scaled(values, mixing, root=True)
    widths = np.full(mask.ndim, blur)
    detail = smoothed(features[:, :1].copy(), mask, widths)
    np.abs(np.subtract(detail, features[:, :1], out=detail), out=detail)
    detail = smoothed(detail, mask, POOLING * widths)
    np.multiply(np.log1p(detail, out=detail), TEXTURE, out=features[:, 3:])
    return features


def smoothed(features: Floats, mask: Bools, widths: Doubles) -> Floats:
    """Return each site's local mean over the mask. `features` is used up.

    `widths` are each axis's SD, in voxels.
    """
    if mask.all():
        return _blur(widths, features.reshape(*mask.shape, -1)).reshape(features.shape)
    image = np.zeros((*mask.shape, features.shape[1]), np.float32)
    image[mask] = features
    [means] = masked_means(partial(_blur, widths), mask[..., None].astype(np.float32), [image])
    return means[mask]


def _blur(widths: Doubles, image: Floats) -> Floats:
    """Filter to and fro along each axis, twice, which is nearly Gaussian at any width."""
    for axis in np.flatnonzero(np.array(image.shape[:-1]) > 1):
        variance = widths[axis] ** 2 / 2
        decay = np.float32((variance + 1 - np.sqrt(2 * variance + 1)) / variance)
        lines = image.reshape(int(np.prod(image.shape[:axis])), image.shape[axis], -1)
        blocks = spans(len(lines), 1 + (1 << 16) // lines[0].size)
        tasks = [
            (lines[slice(*rows)], decay, *columns)
            for rows in blocks
            for columns in spans(lines.shape[2], 1 << 10)
        ]
        parallel(_recur, tasks)
    return image


@kernel
def _recur(lines: Floats, decay: np.float32, start: int, stop: int) -> None:
    """Run an exponential filter to and fro along the middle axis, twice, in some columns."""
    keep, length = np.float32(1) - decay, lines.shape[1]
    tiny = np.float32(1e-20)  # keeps a long tail of zeros clear of slow subnormal numbers
    for turn in range(4):
        for step in range(1, length):
            here = np.uint64(length - 1 - step if turn % 2 else step)
            last = np.uint64(length - step if turn % 2 else step - 1)
            for block in range(len(lines)):
                for column in range(np.uint64(start), np.uint64(stop)):
                    now, before = lines[block, here, column], lines[block, last, column]
                    lines[block, here, column] = keep * now + decay * before + tiny


def contrast(smooth: Floats, grid: Numbering, steps: Doubles) -> Floats:
    """Return each site's squared gradient over the mean of that; `steps` are the distances."""
    squares = np.empty(len(smooth), np.float32)
    shares = (steps**-2).astype(np.float32)
    parallel(partial(_gradients, smooth, grid, shares, squares), spans(len(grid.numbers)))
    ceiling = np.quantile(sample(squares), 1 - OUTLIERS)
    squares /= np.float32(np.minimum(squares, ceiling).mean(dtype=float) + 1e-6)
    return squares


@inline
def _either_side(grid: Numbering, place: int, direction: int) -> tuple[Any, Any]:
    """Return two opposite neighbours of the site at a place; for a missing one, the site."""
    site, jump = grid.numbers[place], grid.jumps[direction]
    back, on = grid.numbers[np.uint64(place + jump)], grid.numbers[np.uint64(place - jump)]
    return np.uint32(back if back >= 0 else site), np.uint32(on if on >= 0 else site)


@kernel
def _gradients(
    smooth: Floats, grid: Numbering, shares: Floats, squares: Floats, start: int, stop: int
) -> None:
    for place in range(start, stop):
        if grid.numbers[place] >= 0:
            total = np.float32(0)
            for direction in range(len(shares) // 2):
                back, on = _either_side(grid, place, direction)
                for channel in range(smooth.shape[1]):
                    total += shares[direction] * (smooth[on, channel] - smooth[back, channel]) ** 2
            squares[grid.numbers[place]] = total


def blurred(features: Floats, grid: Numbering) -> Bools:
    """Return the sites that lie between opposite neighbours in value, beyond what noise explains.

    A sharp edge has none. Those of a blurred edge look like a region of their own, and are not.
    """
    some = picks(len(features))
    beside = grid.numbers[np.flatnonzero(grid.numbers >= 0)[some, None] + grid.jumps].max(axis=1)
    noise = np.median(np.square(features[some] - features[beside]).sum(axis=1))
    sloping = np.zeros(len(features), bool)
    parallel(
        partial(_slopes, features, grid, BLURRED * (float(noise) + 1), sloping),
        spans(len(grid.numbers)),
    )
    return sloping


@kernel
def _slopes(
    features: Floats, grid: Numbering, least: float, sloping: Bools, start: int, stop: int
) -> None:
    """Mark the sites where the step to them times the next in that direction exceeds `least`."""
    for place in range(start, stop):
        site = grid.numbers[place]
        for direction in range(len(grid.jumps) // 2 if site >= 0 else 0):
            back, on = _either_side(grid, place, direction)
            product = np.float32(0)
            for channel in range(features.shape[1]):
                here = features[site, channel]
                product += (here - features[back, channel]) * (features[on, channel] - here)
            sloping[site] |= product > least
