"""What each structure costs at each site, and each tissue's share of the site.

With the atlas's probability p of a structure, and its class's share w of the brain's classes there,

    cost = -ln [ p / w[k] * density[k] ]
    density[k] = w[k] * ( t(y; mean[k]) + PARTIAL * sum over classes j of w[j] * half[k, j](y) )

t is Student's. half[k, j] is the nearer half of a line of equally likely partial volumes from k's
level to j's, blurred by the noise. Both halves carry w[k] w[j], so where two classes differ clearly
their border lies midway whatever the atlas says; where they look alike, the atlas decides.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Floats, Ints, Labels, floats
from mrfseg.anatomy.atlas import CERTAIN
from mrfseg.anatomy.head import Head
from mrfseg.anatomy.labels import TISSUES
from mrfseg.anatomy.levels import Levels
from mrfseg.anatomy.warp import Warp, corner_of, place_of
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.samples import store
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.sparse import UNLISTED, Candidates

PLACES = 4  # candidates for each site
APART = 6.0  # the nearest two tissues lie at most so many deviations of the noise apart
PURE = 1.3  # a pure class's deviation, over the noise's
PARTIAL = 4.0  # the weight of partial volumes, over that of pure voxels
OUTLIERS = 1e-7  # the density of what no class explains, whose label the atlas then decides
DAMAGED = 0.02  # the density with which WM looks like GM, as lesions do; more loses deep folds
LEFT_OVER = 0.01  # in a tightly stripped scan, the weight of all that is neither brain nor CSF


class Classes(NamedTuple):
    """All that the kernel knows of the classes. Intensities are whitened: the noise is 1."""

    whiten: Floats  # (channels,)
    means: Floats  # (classes, channels)
    directions: Floats  # (classes, classes, channels): the unit vector from the one to the other
    cuts: Floats  # (classes, classes): how far along it the second becomes the larger part
    heights: Floats  # (classes, classes): the density along it, times PARTIAL
    tissues: Ints  # (classes,): 0 to 2
    class_of: Ints  # (atlas rows,)
    row_of: Ints  # (atlas rows,): among the structures; 0 for all that is no tissue
    outside: Floats  # (bins, classes): the density of the first channel in those
    per_bin: np.float32
    fluid: int  # the atlas row of the CSF around the brain
    grey: int  # the classes of the cortex and of its WM
    white: int
    leak: np.float32  # the share of the other labels' probability that it also has


def _describe(head: Head, levels: Levels, partial_volume: bool) -> Classes:
    """Return the classes for the kernel."""
    atlas, (csf, gm, wm), tight = head.atlas, levels.main, head.stripping.tight
    whiten = 1 / np.sqrt(levels.variances)
    nearest = min(np.linalg.norm(whiten * (levels.means[k] - levels.means[gm])) for k in (csf, wm))
    whiten *= min(APART / (nearest + 1e-9), 1)
    sizes = np.bincount(atlas.rows[::4, ::4, ::4, 0].ravel(), minlength=len(atlas.table))
    fluid = int(np.argmax(sizes * (np.array(atlas.table.class_rows) == csf)))
    # The ventricles, which are all other labels of that class, become a last class.
    class_of = np.array(atlas.table.class_rows)
    class_of[(class_of == csf) & (np.arange(len(class_of)) != fluid)] = len(levels.means) - 1
    means = levels.means * whiten
    ends = np.repeat(means[:, None], len(means), axis=1)  # [k, j]: k's level where it meets j
    ends[:, csf] += levels.pial[:, None] * (means[csf] - means)
    steps = means - means[:, None]
    lengths = np.linalg.norm(steps, axis=2) + 1e-6
    directions = steps / lengths[..., None]
    cuts = np.sum(((ends + ends.swapaxes(0, 1)) / 2 - means[:, None]) * directions, axis=2)
    heights = PARTIAL * partial_volume * -np.expm1(-(lengths**2) / 16) / lengths

    tissues = sum(row * atlas.of_classes(name) for row, name in enumerate(TISSUES.classes))
    fitted = head.registration
    posteriors, signal = fitted.posteriors, fitted.sample.values != 0
    held = signal @ posteriors / (posteriors.sum(axis=0) + 1e-3)  # the share that is not blank
    outside = levels.densities * held / whiten[0] * (LEFT_OVER if tight else 1)
    return Classes(
        floats(whiten),
        floats(means),
        floats(directions),
        floats(cuts),
        floats(heights),
        np.append(tissues, 0).astype(np.int32),
        class_of.astype(np.int32),
        atlas.structure_rows,
        outside.astype(np.float32),
        np.float32((levels.binning.size - 1) / levels.binning.top),
        fluid,
        gm,
        wm,
        np.float32(tight),
    )


def structure_costs(
    head: Head, partial_volume: bool, levels: Levels, indices: Ints, values: Floats
) -> tuple[Candidates, Floats]:
    """Return the candidates and tissue fractions at (sites, 3) indices, with their values."""
    atlas, sites, classes = head.atlas, len(indices), _describe(head, levels, partial_volume)
    labels, costs = np.empty((sites, PLACES), np.uint8), np.empty((sites, PLACES), np.float32)
    found, fractions = Candidates(labels, costs, len(atlas.structures)), np.empty((sites, 3), "f4")
    given = head.warp, classes, np.ascontiguousarray(indices), floats(values)
    work = partial(_price, atlas.rows, atlas.shares, *given, found, fractions)
    parallel(work, spans(sites, 1 << 15))
    costs -= np.log(classes.whiten[0])
    return found, fractions


@inline
def _tail(square: np.float32) -> np.float32:
    """Return Student's density with 15 degrees of freedom, over its peak."""
    root = np.float32(15) / (np.float32(15) + square)
    root *= root
    root *= root
    return root * root


@inline
def _beyond(t: np.float32) -> np.float32:
    """Return about the normal probability of exceeding t, with tails like `_tail`'s."""
    odds = np.float32(1) + np.float32(1.7 / 16) * abs(t)
    odds *= odds
    odds *= odds
    odds *= odds
    odds *= odds
    return (np.float32(1) if t > 0 else odds) / (np.float32(1) + odds)


@inline
def _gather(rows: Labels, shares: Labels, place: Floats, priors: Floats, seen: Ints) -> int:
    """Add each label's probability at a place to `priors`, list those labels and count them."""
    nx, ny, nz, kept = rows.shape
    count = 0
    for corner in range(8):
        x, y, z, weight = corner_of(place, nx, ny, nz, corner)
        weight = (weight + np.float32(1e-6)) * np.float32(1 / CERTAIN)
        for slot in range(kept):
            if not shares[x, y, z, slot]:
                break
            row = rows[x, y, z, slot]
            seen[count] = row
            count += priors[row] == 0
            priors[row] += weight * np.float32(shares[x, y, z, slot])
    return count


@inline
def _density(
    classes: Classes, k: int, present: Ints, weights: Floats, y: Floats, amounts: Floats
) -> np.float32:
    """Return a class's density over its weight, and add its share of each tissue to `amounts`."""
    square = np.float32(0)
    for channel in range(len(y)):
        square += (y[channel] - classes.means[k, channel]) ** 2
    total = np.float32(0.4 / PURE) * _tail(square / np.float32(PURE**2)) + np.float32(OUTLIERS)
    if k == classes.white:
        darker = (y[0] - classes.means[classes.grey, 0]) / np.float32(2 * PURE)
        total += np.float32(DAMAGED) * _tail(darker * darker)
    own = total
    for j in present:
        if j != k:
            along = np.float32(0)
            for channel in range(len(y)):
                along += (y[channel] - classes.means[k, channel]) * classes.directions[
                    k, j, channel
                ]
            cut = classes.cuts[k, j]
            half = abs(_beyond(along - cut) - _beyond(along)) * classes.heights[k, j] * weights[j]
            half *= _tail(square - along * along) if len(y) > 1 else np.float32(1)
            other = half * min(
                max(along / (cut + cut + np.float32(1e-6)), np.float32(0)), np.float32(0.5)
            )
            amounts[classes.tissues[j]] += weights[k] * other
            total, own = total + half, own + half - other
    amounts[classes.tissues[k]] += weights[k] * own
    return total


@kernel
def _price(
    rows: Labels,
    shares: Labels,
    warp: Warp,
    classes: Classes,
    indices: Ints,
    values: Floats,
    found: Candidates,
    fractions: Floats,
    start: int,
    stop: int,
) -> None:
    channels, count = len(values), len(classes.means)
    place, y, amounts = (
        np.empty(4, np.float32),
        np.empty(channels, np.float32),
        np.empty(3, np.float32),
    )
    priors, seen = (
        np.zeros(len(classes.row_of), np.float32),
        np.empty(len(classes.row_of) + 1, np.int32),
    )
    sums, weights, densities = np.zeros((3, count), np.float32)
    present, best = np.empty(count + 1, np.int32), np.empty(PLACES + 1, np.float32)
    for site in range(start, stop):
        store(place, 0, place_of(warp, indices[site, 0], indices[site, 1], indices[site, 2]))
        labels = _gather(rows, shares, place, priors, seen)
        for channel in range(channels):
            y[channel] = classes.whiten[channel] * values[channel, site]

        level = int(min(max(values[0, site] * classes.per_bin, 0), len(classes.outside) - 2)) + 1
        other = leaked = np.float32(0)
        for row in seen[:labels]:
            if not classes.row_of[row]:
                other += priors[row] * classes.outside[level, classes.class_of[row]]
                leaked += priors[row] * classes.leak
        seen[labels] = classes.fluid
        if leaked > 0:
            labels += priors[classes.fluid] == 0
            priors[classes.fluid] += leaked

        kinds, brain = 0, np.float32(0)
        for row in seen[:labels]:
            if classes.row_of[row]:
                present[kinds] = k = classes.class_of[row]
                kinds += sums[k] == 0
                sums[k] += priors[row]
                brain += priors[row]
        for k in present[:kinds]:
            weights[k] = sums[k] / brain
        amounts[:] = 0
        for k in present[:kinds]:
            densities[k] = _density(classes, k, present[:kinds], weights, y, amounts)
        whole = amounts[0] + amounts[1] + amounts[2] + np.float32(1e-30)
        for tissue in range(3):
            fractions[site, tissue] = amounts[tissue] / whole

        best[:], best[0], found.labels[site, 0] = 0, other + np.float32(1e-30), 0
        for row in seen[:labels]:
            if classes.row_of[row]:
                chance, slot = priors[row] * densities[classes.class_of[row]], PLACES
                while slot and chance > best[slot - 1]:
                    best[slot] = best[slot - 1]
                    if slot < PLACES:
                        found.labels[site, slot] = found.labels[site, slot - 1]
                    slot -= 1
                if slot < PLACES:
                    best[slot], found.labels[site, slot] = chance, classes.row_of[row]
            priors[row] = 0
        for k in present[:kinds]:
            sums[k] = 0
        found.costs[site, 0] = -math.log(best[0])
        for slot in range(1, PLACES):
            if best[slot] > best[0] * np.float32(1e-12):
                found.costs[site, slot] = -math.log(best[slot])
            else:
                found.labels[site, slot] = found.labels[site, 0]
                found.costs[site, slot] = found.costs[site, 0] + np.float32(UNLISTED)


def agreeing(fractions: Floats, numbers: Labels) -> Floats:
    """Return fractions whose largest is each site's tissue, and 0 where there is none.

    Where the neighbours overruled a site's own evidence, its tissue and the largest trade shares.
    """
    agreed = np.empty_like(fractions)
    parallel(partial(_agree, fractions, numbers, agreed), spans(len(numbers), 1 << 18))
    return agreed


@kernel
def _agree(fractions: Floats, numbers: Labels, agreed: Floats, start: int, stop: int) -> None:
    for site in range(start, stop):
        own = largest = max(numbers[site] - 1, 0)
        for tissue in range(3):
            agreed[site, tissue] = fractions[site, tissue] * (numbers[site] > 0)
            largest = tissue if fractions[site, tissue] > fractions[site, largest] else largest
        agreed[site, own], agreed[site, largest] = agreed[site, largest], agreed[site, own]
