"""Telling a whole head from a stripped brain, by the skull.

In every contrast, bone is a dark sheet between a brighter scalp and the brain. Sulci are dark
too, but they do not follow the surface, so they vanish in the median of neighbouring rays.
"""

import numpy as np

from mrfseg.arrays import Bools, Doubles
from mrfseg.errors import InputError
from mrfseg.scan import Scan

REMEDY = "give a brain --mask or a skull-stripped scan"
STEPS = 200  # samples along a ray
DEPTH = 0.4  # the skull lies within this share of a ray's length from the surface
AIR = 0.25  # what is darker than this share of the brain's level is outside the head
BONE = 0.6  # the skull is darker than this share of what lies on either side of it
# By the number of dimensions: the angular spread of a bundle of rays, and the share of bundles in
# which a head shows its skull. A slice cuts some sulci lengthwise, so more is asked of it.
SPREAD = {2: 0.35, 3: 0.12}
ENCLOSED = {2: 0.5, 3: 0.25}


def refuse_head(scan: Scan) -> None:
    """Raise if the mask holds a skull and scalp, or air."""
    extent = (np.array(scan.mask.shape) - 1) * scan.spacing
    spanned = extent > extent.max() / 3  # a slab counts as its middle slice
    if spanned.sum() < 2 or (profiles := _profiles(scan, spanned)) is None:
        return
    if skull_share(profiles) >= ENCLOSED[spanned.sum()]:
        raise InputError(
            f"this is a whole head, whose scalp would be labelled as brain tissue; {REMEDY}"
        )
    corners = profiles[..., -1].ravel()
    if not scan.masked and scan.mask.mean() > 0.9 and np.quantile(corners, 0.75) < AIR / 2:
        raise InputError(f"the background is not zero, and would be labelled as tissue; {REMEDY}")


def skull_share(profiles: Doubles) -> float:
    """Return the share of bundles in which a dark layer lies under a bright surface."""
    surface = STEPS - 1 - np.argmax(profiles[..., ::-1] > AIR, axis=-1)
    inwards = np.rint(surface[..., None] * (1 - np.linspace(0, DEPTH, 60))).astype(int)
    layers = np.median(np.take_along_axis(profiles, inwards, axis=-1), axis=1)
    outer = np.maximum.accumulate(layers, axis=1)
    inner = np.maximum.accumulate(layers[:, ::-1], axis=1)[:, ::-1]
    return float(np.mean((layers < BONE * np.minimum(np.minimum(outer, inner), 1)).any(axis=1)))


def _profiles(scan: Scan, spanned: Bools) -> Doubles | None:
    """Return intensities, (bundles, rays, steps), from the middle of the brain to the box's faces.

    They are relative to the brain's level.
    """
    image = scan.values[0]
    stride = np.maximum(np.array(image.shape) // 32, 1)
    coarse = image[:: stride[0], :: stride[1], :: stride[2]]
    bright = (
        np.argwhere(
            coarse >= np.quantile(coarse[coarse != 0], 0.5) if coarse.any() else coarse == 0
        )
        * stride
    )
    centre = np.median(bright, axis=0)

    rng = np.random.default_rng(0)
    directions = _unit(rng.normal(size=(100, 1, 3)) * spanned)
    directions = (
        _unit(directions + rng.normal(0, SPREAD[spanned.sum()], (100, 15, 3)) * spanned)
        / scan.spacing
    )
    room = np.where(directions > 0, np.array(image.shape) - 1 - centre, centre)
    lengths = np.min(room[..., spanned] / np.abs(directions[..., spanned]), axis=-1, keepdims=True)
    along = np.linspace(0, 1, STEPS, dtype=np.float32)
    ends = np.moveaxis(directions * lengths, -1, 0).astype(np.float32)
    index = [
        (end[..., None] * along + np.float32(c + 0.5)).astype(int)
        for c, end in zip(centre, ends, strict=True)
    ]
    profiles = image[*index].astype(float)
    level = np.median(profiles[..., STEPS // 5 : STEPS // 2 : 4])
    return profiles / level if level > 0 else None


def _unit(vectors: Doubles) -> Doubles:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
