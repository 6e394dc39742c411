"""What regions are told apart by: values on a common scale, smoothed, and their contrast."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats, Ints
from mrfseg.image.filters import masked_means
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans

RANGE = 100.0  # features span about this much
OUTLIERS = 0.001  # the share of sites at each end that does not count towards the range
SAMPLE = 20_000
BLURRED = 2.0  # a product of two steps that is so many typical squared steps marks a slope
# From red, green and blue to lightness, red against green, and yellow against blue.
OPPONENTS = np.array([[0.3, 0.6, 0.1], [1.6, -1.6, 0.0], [0.6, 0.6, -1.2]], np.float32)


def picks(count: int) -> NDArray[np.intp]:
    """Return some site numbers from all over. A fixed stride could follow one column."""
    if count <= SAMPLE:
        return np.arange(count)
    return np.sort(np.arange(SAMPLE) * 0.6180339887498949 % 1 * count).astype(np.intp)


def sample(rows: Floats) -> Floats:
    """Return enough rows to estimate their distribution."""
    return rows[picks(len(rows))]


def scaled(values: Floats, colour: bool) -> Floats:
    """Return (sites, channels) values on a scale on which they span `RANGE`."""
    axis = None if colour else 0
    low, high = np.quantile(sample(values), [OUTLIERS, 1 - OUTLIERS], axis=axis)
    if np.any(low == high):
        low, high = values.min(axis=axis), values.max(axis=axis)
    span = np.where(high > low, high - low, 1).astype(np.float32)
    features = values - np.float32(low)
    features /= span / np.float32(RANGE)
    np.clip(features, -RANGE / 2, 1.5 * RANGE, out=features)
    return np.einsum("sc,oc->so", features, OPPONENTS) if colour else features


def smoothed(features: Floats, mask: Bools, widths: Doubles) -> Floats:
    """Return each site's local mean over the mask; `widths` are each axis's SD, in voxels."""
    planes = np.zeros((features.shape[1], *mask.shape), np.float32)
    for plane, column in zip(planes, features.T, strict=True):
        plane[mask] = column
    means = masked_means(partial(_blur, widths), mask.astype(np.float32), planes)
    return np.stack([plane[mask] for plane in means], axis=1)


def _blur(widths: Doubles, plane: Floats) -> Floats:
    """Filter to and fro along each axis, twice, which is nearly Gaussian at any width."""
    for axis in np.flatnonzero(np.array(plane.shape) > 1):
        variance = widths[axis] ** 2 / 2
        decay = np.float32((variance + 1 - np.sqrt(2 * variance + 1)) / variance)
        lines = plane.reshape(int(np.prod(plane.shape[:axis])), plane.shape[axis], -1)
        for _ in range(2):
            _recur(lines, decay)
    return plane


@kernel
def _recur(lines: Floats, decay: np.float32) -> None:
    """Run an exponential filter forwards and then backwards along the middle axis."""
    keep, length = np.float32(1) - decay, lines.shape[1]
    tiny = np.float32(1e-20)  # keeps a long tail of zeros clear of slow subnormal numbers
    for block in lines:
        for back in range(2):
            for step in range(1, length):
                here = length - 1 - step if back else step
                now, before = block[here], block[here - 1 + 2 * back]
                for index in range(len(now)):
                    now[index] = keep * now[index] + decay * before[index] + tiny


def contrast(smooth: Floats, neighbours: Ints, steps: Doubles) -> Floats:
    """Return each site's squared gradient over the mean of that; `steps` are the distances."""
    squares = np.empty(len(smooth), np.float32)
    shares = (steps**-2).astype(np.float32)
    parallel(partial(_gradients, smooth, neighbours, shares, squares), spans(len(smooth)))
    ceiling = np.quantile(sample(squares), 1 - OUTLIERS)
    squares /= np.float32(np.minimum(squares, ceiling).mean(dtype=float) + 1e-6)
    return squares


@kernel
def _gradients(
    smooth: Floats, neighbours: Ints, shares: Floats, squares: Floats, start: int, stop: int
) -> None:
    for site in range(start, stop):
        total = np.float32(0)
        for direction in range(len(shares) // 2):
            back, on = neighbours[site, direction], neighbours[site, len(shares) - 1 - direction]
            back, on = back if back >= 0 else site, on if on >= 0 else site
            for channel in range(smooth.shape[1]):
                total += shares[direction] * (smooth[on, channel] - smooth[back, channel]) ** 2
        squares[site] = total


def blurred(features: Floats, neighbours: Ints) -> Bools:
    """Return the sites that lie between opposite neighbours in value, beyond what noise explains.

    A sharp edge has none. Those of a blurred edge look like a region of their own, and are not.
    """
    some = picks(len(features))
    steps = np.square(features[some] - features[neighbours[some].max(axis=1)]).sum(axis=1)
    slopes = np.empty(len(features), np.float32)
    parallel(partial(_slopes, features, neighbours, slopes), spans(len(slopes)))
    return slopes > BLURRED * (np.median(steps) + 1)


@kernel
def _slopes(features: Floats, neighbours: Ints, slopes: Floats, start: int, stop: int) -> None:
    """Find each site's greatest product of the step to it and the next step in that direction."""
    last = neighbours.shape[1] - 1
    for site in range(start, stop):
        slopes[site] = 0
        for direction in range(neighbours.shape[1] // 2):
            back, on = neighbours[site, direction], neighbours[site, last - direction]
            back, on = back if back >= 0 else site, on if on >= 0 else site
            product = np.float32(0)
            for channel in range(features.shape[1]):
                here = features[site, channel]
                product += (here - features[back, channel]) * (features[on, channel] - here)
            slopes[site] = max(slopes[site], product)
