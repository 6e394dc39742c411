"""How well an atlas, laid over some voxels, explains their intensities.

    cost = mean over voxels of  -ln sum over classes k of  atlas[k](place) * p(bin | k)

p is a histogram for each class, learnt along with the places, so no contrast is assumed
(D'Agostino et al. 2006). For a label map, a voxel's bin is its class.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mrfseg._arrays import Doubles, Floats, Labels
from mrfseg.anatomy.atlas import CERTAIN, WIDTH
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.lanes import summed
from mrfseg.jit.samples import load, spread, store
from mrfseg.jit.threads import parallel, spans

STRAY = 0.01  # the share of voxels that no class explains


class Match(NamedTuple):
    """The cost, and what it takes to lower it."""

    cost: float
    gradients: Floats  # (voxels, 4): of each voxel's cost, by its place; the last column is 0
    counts: Doubles  # (bins, classes): the sum of the posteriors
    posteriors: Floats  # (voxels, classes), if they were asked for


def match(
    classes: Labels,
    step: int,
    places: Floats,
    bins: Labels,
    ratios: Floats,
    posteriors: bool = False,
) -> Match:
    """Return the match at `places`, (voxels, 4), of a pyramid's level of that step.

    `ratios` is p(bin | class) / p(bin), so the cost is 0 where the atlas says nothing.
    """
    gradients = np.empty_like(places)
    each = np.zeros((len(bins) * posteriors, classes.shape[3]), np.float32)
    work = partial(_match, classes, np.float32(1 / step), places, bins, ratios, gradients, each)
    costs, counts = zip(*parallel(work, spans(len(bins), 1 << 13)), strict=True)
    return Match(sum(costs) / len(bins), gradients, np.sum(counts, axis=0, dtype=float), each)


def ratios_of(counts: Doubles, smoothing: Doubles) -> Floats:
    """Return p(bin | class) / p(bin), from counts that a matrix spreads over similar bins."""
    counts = smoothing @ counts + 1e-9
    overall = counts.sum(axis=1, keepdims=True) / counts.sum()
    counts = counts + overall  # one voxel more in each class, so that an unseen one says nothing
    return (counts / counts.sum(axis=0) / overall).astype(np.float32)


@inline
def cell(place: float, size: int) -> tuple[int, np.float32]:
    """Return the lower voxel of the pair around a place, and how far past it that lies."""
    held = min(max(np.float32(place), np.float32(0)), np.float32(size - 1))
    lower = min(int(held), size - 2)
    return lower, held - np.float32(lower)


@inline
def _along(classes: Labels, start: int, jump: int, share: np.float32) -> tuple[Any, Any]:
    """Return the lanes interpolated between two voxels, and their slope."""
    lower = load(classes, start, WIDTH) * np.float32(1)
    slope = load(classes, start + jump, WIDTH) - lower
    return lower + share * slope, slope


@kernel
def _match(
    classes: Labels,
    scale: np.float32,
    places: Floats,
    bins: Labels,
    ratios: Floats,
    gradients: Floats,
    posteriors: Floats,
    start: int,
    stop: int,
) -> tuple[float, Floats]:
    nx, ny, nz, count = classes.shape
    counts, joint = np.zeros_like(ratios), np.empty(count, np.float32)
    row, plane = nz * count, ny * nz * count
    cost, product = 0.0, 1.0
    for voxel in range(start, stop):
        px, py, pz = places[voxel, 0] * scale, places[voxel, 1] * scale, places[voxel, 2] * scale
        (x, fx), (y, fy), (z, fz) = cell(px, nx), cell(py, ny), cell(pz, nz)
        total = gx = gy = gz = spread(0.0, WIDTH)
        for group in range(0, count, WIDTH):
            first = x * plane + y * row + z * count + group
            a, az = _along(classes, first, count, fz)
            b, bz = _along(classes, first + row, count, fz)
            c, cz = _along(classes, first + plane, count, fz)
            d, dz = _along(classes, first + plane + row, count, fz)
            near, far = a + fy * (b - a), c + fy * (d - c)
            near_z, far_z = az + fy * (bz - az), cz + fy * (dz - cz)
            ratio = load(ratios, bins[voxel] * count + group, WIDTH)
            both = ratio * (near + fx * (far - near))
            store(joint, group, both)
            total += both
            gx += ratio * (far - near)
            gy += ratio * (b - a + fx * (d - c - (b - a)))
            gz += ratio * (near_z + fx * (far_z - near_z))
        likelihood = summed(total) + np.float32(STRAY * CERTAIN)
        inverse = np.float32(1) / likelihood
        gradients[voxel, 0] = -scale * inverse * summed(gx) * (0 < px < nx - 1)
        gradients[voxel, 1] = -scale * inverse * summed(gy) * (0 < py < ny - 1)
        gradients[voxel, 2] = -scale * inverse * summed(gz) * (0 < pz < nz - 1)
        gradients[voxel, 3] = 0
        for group in range(0, count, WIDTH):
            posterior, place = inverse * load(joint, group, WIDTH), bins[voxel] * count + group
            store(counts, place, load(counts, place, WIDTH) + posterior)
            if len(posteriors):
                store(posteriors, voxel * count + group, posterior)
        product *= likelihood * np.float32(1 / CERTAIN)
        if voxel % 32 == 0:  # one logarithm serves many voxels
            cost, product = cost - math.log(product), 1.0
    return cost - math.log(product), counts


def learn(
    classes: Labels, step: int, places: Floats, bins: Labels, smoothing: Doubles, rounds: int = 1
) -> Floats:
    """Return the ratios after so many rounds of EM, from knowing nothing."""
    ratios = np.ones((len(smoothing), classes.shape[3]), np.float32)
    for _ in range(rounds):
        ratios = ratios_of(match(classes, step, places, bins, ratios).counts, smoothing)
    return ratios


def label_ratios(classes: Labels) -> Floats:
    """Return the ratios for a label map, in which each bin is one class."""
    return np.eye(classes.shape[3], dtype=np.float32) * 4 + 0.02


def priors_at(classes: Labels, step: int, places: Floats) -> Floats:
    """Return each class's probability at some places, (voxels, classes)."""
    nothing = np.zeros(len(places), np.uint8), np.ones((1, classes.shape[3]), np.float32)
    return match(classes, step, places, *nothing, posteriors=True).posteriors * (1 + STRAY)
