"""Telling a whole head from a stripped brain, by the skull.

In every contrast, bone is a dark sheet between a brighter scalp and the brain. Sulci are dark
too, but they do not follow the surface, so they vanish in the median of neighbouring rays.
"""

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats, Labels
from mrfseg.errors import InputError
from mrfseg.image.scan import Scan

REMEDY = "give a brain --mask or a skull-stripped scan"
BUNDLES, RAYS, STEPS = 100, 15, 200
DEPTH = 0.4  # the skull lies within this share of a ray's length from the surface
AIR = 0.25  # what is darker than this share of the tissues' level is outside the head
BONE = 0.6  # the skull is darker than this share of what lies on either side of it
FEW = 16  # an image with no more values than this is a drawing, in which any class is flat
# By the number of dimensions: the angular spread of a bundle of rays, and the share of bundles in
# which a head shows its skull. A slice cuts some sulci lengthwise, so more is asked of it.
SPREAD = {2: 0.35, 3: 0.12}
ENCLOSED = {2: 0.5, 3: 0.2}


def refuse_head(scan: Scan, air: bool = True, rois: Labels | None = None) -> None:
    """Raise if the mask holds a skull and scalp, or, with `air`, a background that no ROI is on."""
    extent = (np.array(scan.mask.shape) - 1) * scan.spacing
    spanned = extent > extent.max() / 3  # a slab counts as its middle slice
    if spanned.sum() < 2 or (probed := _probe(scan, spanned)) is None:
        return
    index, darkest, level = probed
    values = scan.values[0].take(index)
    # Air need not be near zero, but in a crop the darkest level is a tissue's.
    zero = darkest if _dark_ends(values, darkest, level) > 0.5 else min(darkest, 0)
    profiles = (values - zero) * scan.mask.take(index) / (level - zero)
    if np.mean(profiles[..., -1] < AIR) > 0.1 and _skull_share(profiles) >= ENCLOSED[spanned.sum()]:
        raise InputError(
            f"this is a whole head, whose scalp would be labelled as brain tissue; {REMEDY}"
        )
    unbounded = air and scan.mask.mean() > 0.9
    if unbounded and _ends_in_background(values, darkest, level) and not _drawn(scan, rois, values):
        raise InputError(f"the background is not zero, and would be labelled as tissue; {REMEDY}")


def _drawn(scan: Scan, rois: Labels | None, values: Floats) -> bool:
    """Return whether an ROI looks like the rays' ends, which makes those a class."""
    low, high = np.quantile(values[..., -1], [0.1, 0.9])
    rows = range(0 if rois is None else rois.max())
    return any(low <= np.median(scan.values[0][rois == row + 1]) <= high for row in rows)


def _ends_in_background(values: Floats, darkest: float, level: float) -> bool:
    """Return whether most rays end in the dark, or in one value that pads a varied image."""
    ends = values[..., -1]
    padding = (ends == np.median(ends)) & (len(np.unique(values)) > FEW)
    return max(_dark_ends(values, min(darkest, 0), level), float(padding.mean())) > 0.7


def _dark_ends(values: Floats, zero: float, level: float) -> float:
    """Return the share of rays that end near `zero`."""
    return float(np.mean(values[..., -1] - zero < AIR / 2 * (level - zero)))


def _skull_share(profiles: Floats) -> float:
    """Return the share of bundles with a dark layer under a bright surface, beyond chance.

    Chance is the dark share of the interior, which is high in a slice that is all sulci.
    """
    surface = STEPS - 1 - np.argmax(profiles[..., ::-1] > AIR, axis=-1)
    inwards = np.rint(surface[..., None] * (1 - np.linspace(0, DEPTH, 60))).astype(int)
    layers = np.sort(np.take_along_axis(profiles, inwards, axis=-1), axis=1)[:, RAYS // 2]
    outer = np.maximum.accumulate(layers, axis=1)
    inner = np.maximum.accumulate(layers[:, ::-1], axis=1)[:, ::-1]
    skull = (layers < BONE * np.minimum(np.minimum(outer, inner), 1)).any(axis=1)
    interior = profiles[np.arange(STEPS) <= (1 - DEPTH) * surface[..., None]]
    return float(skull.mean() - np.mean(interior < BONE * np.median(interior)))


def _probe(scan: Scan, spanned: Bools) -> tuple[NDArray[np.intp], float, float] | None:
    """Return rays from the tissues' middle out, the darkest level, and the tissues' level."""
    stride = np.maximum(np.array(scan.mask.shape) // 32, 1)
    thinned = [slice(None, None, step) for step in stride]
    coarse, inside = scan.values[0][*thinned], scan.mask[*thinned]
    low, high = np.quantile(coarse, [0.02, 0.98])
    coarse = (np.clip(coarse, low, high) - low) * inside
    bright = coarse > coarse.mean()
    if not bright.any():
        return None
    index = _rays(np.median(np.argwhere(bright), axis=0) * stride, scan, spanned)
    return index, float(low), float(low + np.median(coarse[bright]))


def _rays(centre: Doubles, scan: Scan, spanned: Bools) -> NDArray[np.intp]:
    """Return flat voxel indices, (bundles, rays, steps), from a point to the box's faces."""
    rng = np.random.default_rng(0)
    axes = rng.normal(size=(BUNDLES, 1, 3)) * spanned
    axes /= np.linalg.norm(axes, axis=-1, keepdims=True)
    scatter = rng.normal(0, SPREAD[spanned.sum()], (BUNDLES, RAYS, 3)) * spanned
    directions = (axes + scatter) / scan.spacing
    room = np.where(directions > 0, np.array(scan.mask.shape) - 1 - centre, centre)
    ends = directions * np.min(room[..., spanned] / np.abs(directions[..., spanned]), -1)[..., None]
    along = np.linspace(0, 1, STEPS)
    places = ((ends[..., axis, None] * along + centre[axis] + 0.5).astype(int) for axis in range(3))
    return np.ravel_multi_index(tuple(places), scan.mask.shape)
