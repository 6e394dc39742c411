"""The noise in an image, and its removal by non-local means (Buades, Coll and Morel, 2005)."""

from functools import partial
from itertools import product

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Ints
from mrfseg.image.filters import LANES, MARGIN, Grid, at
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.threads import parallel, spans

CELLS = 60_000  # at most this many cells estimate the noise
RUN = 16 * LANES  # voxels denoised together
# Each setting of the filter is interpolated between these levels of relative noise.
LEVELS = (0.0, 0.045, 0.12)
GUIDE = (0.5, 0.62, 0.86)  # how much the copy on which patches are compared is smoothed, in voxels
TOLERANCE = (0.8, 0.7, 0.38)  # how far alike patches differ there, in noise deviations
SEARCH = 2.2  # the deviation of the search window, in voxels
SHARPEN = 0.55  # the most detail added back
RADIUS = 1.2  # and its scale, in voxels
OWN = 0.6  # a voxel's own weight: lower than its perfect match would earn


def estimate_noise(image: Floats, mask: Bools) -> float:
    """Return the deviation of the white noise in an image.

    In a cell two voxels wide, the checkerboard component holds almost nothing but noise. It is
    independent of the cell's other components, so choosing the flatter cells does not bias it.
    """
    axes = [axis for axis in range(3) if image.shape[axis] > 1]
    stride = max(round((np.count_nonzero(mask) / CELLS) ** (1 / len(axes))), 1)
    corners = list(product((0, 1), repeat=len(axes)))
    views = []
    for corner in corners:
        view = [slice(None)] * 3
        for axis, side in zip(axes, corner, strict=True):
            view[axis] = slice(side, image.shape[axis] - 1 + side, stride)
        views.append(tuple(view))
    whole = np.all([mask[view] for view in views], axis=0)
    cells = np.array([image[view][whole] for view in views], float)
    cells = cells[:, cells.max(axis=0) < cells.max(initial=0)]  # saturated voxels have no noise
    if not cells.size:
        return 0.0
    checker = ((-1.0) ** np.sum(corners, axis=1) @ cells) ** 2 / len(corners)
    others = cells.var(axis=0) * len(corners) - checker
    flat = checker[others <= np.quantile(others, 0.3)]
    return float(np.sqrt(flat[flat <= 30 * np.quantile(flat, 0.6)].mean()))  # within 4.6 sigma


def denoise(grid: Grid, images: Floats, noise: Doubles, spread: Doubles) -> Floats:
    """Return padded channels with less noise. `spread` is the range of each one's tissues.

    All channels share their weights, so an edge that one of them shows is kept in all.
    """
    if not noise.all():
        return images
    levels = _levels(grid, noise, spread)
    guides = np.empty_like(images)
    level = np.sum(levels**-2) ** -0.5  # of all channels together; each counts by its clarity
    for guide, image, own, deviation in zip(guides, images, levels, noise, strict=True):
        tolerance = float(deviation * np.interp(level, LEVELS, TOLERANCE) * own / level)
        np.divide(grid.smooth(image, float(np.interp(level, LEVELS, GUIDE))), tolerance, out=guide)

    offsets = np.array(list(product(range(1 - MARGIN, MARGIN), repeat=len(grid.axes))))
    lengths = np.linalg.norm(offsets * grid.steps, axis=1)
    near = (lengths > 0) & (lengths < MARGIN - 0.9)
    weights = np.exp(-0.5 * (lengths[near] / SEARCH) ** 2).astype(np.float32)
    patch = np.append(grid.jumps, 0)[:3]  # a slice's third arm folds onto the centre
    clean = np.zeros(images.shape, np.float32)
    work = partial(_average, images, guides, grid.mask, offsets[near] @ grid.jumps, weights, patch)
    parallel(partial(work, clean), spans(len(grid.mask)))
    return clean


def sharpen(grid: Grid, images: Floats, noise: Doubles, spread: Doubles) -> Floats:
    """Restore, by an unsharp mask, the thin sulci and blades of WM that `denoise` wore down."""
    amount = SHARPEN * min(_levels(grid, noise, spread).min() / LEVELS[1], 1) ** 2
    for image in images:
        usual = np.clip(image, -0.5, 1.5)  # an outlier must cast no halo
        detail = grid.smooth(usual, RADIUS)
        detail -= usual
        detail *= grid.mask
        detail *= float(amount)
        image -= detail
    return images


def _levels(grid: Grid, noise: Doubles, spread: Doubles) -> Doubles:
    """Return each channel's relative noise. It counts for less where a voxel holds more detail."""
    return noise / spread / max(grid.finest, 1)


@kernel
def _average(
    images: Floats,
    guides: Floats,
    mask: Floats,
    jumps: Ints,
    weights: Floats,
    patch: Ints,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Fill `out[:, start:stop]` with weighted means of the voxels that lie `jumps` away."""
    scratch = np.empty((len(images) + 2, RUN), np.float32)
    while start < stop:
        length = 0
        while length < RUN and start + length < stop and mask[start + length]:
            length += LANES
        if length:
            _sum_run(images, guides, mask, jumps, weights, patch, scratch, start, length)
        for channel in range(len(images)):
            for i in range(min(length, stop - start)):
                out[channel, start + i] = mask[start + i] * scratch[channel, i] / scratch[-1, i]
        start += max(length, 1)


@inline
def _sum_run(
    images: Floats,
    guides: Floats,
    mask: Floats,
    jumps: Ints,
    weights: Floats,
    patch: Ints,
    sums: Floats,
    start: int,
    length: int,
) -> None:
    """Put each channel's weighted sums in its row of `sums`, and the weights' in the last row."""
    weight, total = sums[-2], sums[-1]
    x, y, z = patch[0], patch[1], patch[2]
    for i in range(length):
        total[i] = OWN
        for channel in range(len(images)):
            sums[channel, i] = OWN * images[channel, start + i]
    for offset in range(len(jumps)):
        jump, nearness = jumps[offset], weights[offset]
        for i in range(length):
            weight[i] = 0
        for channel in range(len(images)):
            guide = guides[channel]
            for i in range(length):
                weight[i] += (
                    _arms(guide, start + i, jump, 0)
                    + _arms(guide, start + i, jump, x)
                    + _arms(guide, start + i, jump, y)
                    + _arms(guide, start + i, jump, z)
                )
        for i in range(length):
            root = np.float32(64) / (np.float32(64) + weight[i])  # root**8 is near exp(-mean)
            root *= root
            root *= root
            weight[i] = (root * root + np.float32(1e-20)) * nearness * at(mask, start + jump, i)
            total[i] += weight[i]
        for channel in range(len(images)):
            image, row = images[channel], sums[channel]
            for i in range(length):
                row[i] += weight[i] * at(image, start + jump, i)


@inline
def _arms(guide: Floats, centre: int, jump: int, arm: int) -> np.float32:
    """Return the squared differences of two patches, `jump` apart, at both ends of one arm."""
    before = at(guide, centre, -arm) - at(guide, centre, jump - arm)
    after = at(guide, centre, arm) - at(guide, centre, jump + arm)
    return before * before + after * after
