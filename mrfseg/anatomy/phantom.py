"""A synthetic head with known tissues and structures, for demonstrations and tests.

It is one draw from the built-in atlas. Sulci are winding sheets, and at each place the distance
from them picks CSF, GM or WM, each as often as the atlas expects it there.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Labels, floats
from mrfseg.anatomy.atlas import BUILT_IN, CERTAIN, Atlas, load_atlas
from mrfseg.errors import UsageError
from mrfseg.image.volume import Volume

Reals = NDArray[np.floating]
Grid = Sequence[Reals]  # x, y and z of the voxel centres, to be broadcast together

FIELD_OF_VIEW = np.array([176.0, 208.0, 176.0])
CENTRE = (0.5, 0.5, 0.52)  # of the field of view, in the atlas's grid
LEVELS = {  # the intensities of CSF, GM and WM, and of the classes in OUTSIDE
    "t1": (220, 640, 900, 70, 750, 550, 1000, 200, 400),
    "t2": (1000, 480, 330, 50, 400, 250, 400, 1000, 100),
    "pd": (1000, 860, 690, 80, 650, 600, 800, 1000, 300),
    "flair": (130, 760, 540, 60, 650, 450, 850, 130, 200),
}
OUTSIDE = ("bone", "marrow", "soft", "skin", "eye", "vessel")
# How far these classes lie from their own tissue's intensity towards the other's, GM or WM.
NUCLEI = {"thalamus": 0.3, "putamen": 0.15, "pallidum": 0.35, "brainstem": 0.2}


class _Files(NamedTuple):
    image: Volume  # float32; 0 outside the mask unless there is a scalp
    truth: Volume  # each voxel's largest tissue: 1 CSF, 2 GM and 3 WM
    rois: Volume  # a sample of each tissue's purest voxels
    mask: Volume


class Phantom(_Files):
    """A scan and what is known about it. It unpacks into `image`, `truth`, `rois` and `mask`."""

    structures: Volume  # with the built-in atlas's numbers


def phantom(
    shape: Sequence[int] = (88, 104, 88),
    *,
    spacing: float | Sequence[float] | None = None,
    noise: float = 0.03,
    bias: float = 0.2,
    contrast: str = "t1",
    seed: int = 0,
    scalp: bool = False,
) -> Phantom:
    """Return a brain, or with `scalp` a whole head, on a grid of `shape` voxels in RAS order.

    An axis of length 1 gives a central slice. `spacing` is the voxel size in millimetres, by
    default that of a life-sized head. `noise` is the Rician deviation over the brightest tissue's
    intensity, and `bias` the field's range: 0.2 runs from 0.9 to 1.1. The seed decides the shape,
    the folds, the field and the noise; the contrasts of one seed share all but their noise.
    """
    shape = (*shape, 1) if len(shape) == 2 else tuple(shape)
    _check(shape, spacing, noise, bias, contrast, seed)
    extended = np.array(shape) > 1
    step = FIELD_OF_VIEW / shape
    step[~extended] = step.min()
    grid = np.ix_(
        *(((np.arange(n) - (n - 1) / 2) * h).astype("f4") for n, h in zip(shape, step, strict=True))
    )
    rng, atlas = np.random.default_rng(seed), load_atlas(BUILT_IN)
    places = _places(atlas, grid, rng)
    mask, fractions, nucleus = _tissues(atlas, places, grid, step, rng)
    truth, rois = np.zeros((2, *shape), np.uint8)
    truth[mask], rois[mask] = fractions.argmax(axis=0) + 1, _sample_rois(fractions, nucleus, rng)

    csf, gm, wm, *others = LEVELS[contrast]
    image = np.zeros(shape, np.float32)
    if scalp:
        level = dict(zip(OUTSIDE, others, strict=True))
        levels = [level.get(label.intensity, csf * bool(label.number)) for label in atlas.table]
        image += _resampled(floats(levels)[atlas.rows[..., 0]], places)
    shift = nucleus * (wm - gm)
    image[mask] = csf * fractions[0] + (gm + shift) * fractions[1] + (wm - shift) * fractions[2]
    image *= _field(grid, mask, bias, rng)
    noisy = np.ones_like(mask) if scalp else mask
    draws = np.random.default_rng([seed, list(LEVELS).index(contrast), 1])
    real, imaginary = noise * max(csf, gm, wm) * draws.standard_normal((2, noisy.sum()), np.float32)
    image[noisy] = np.hypot(image[noisy] + real, imaginary)

    affine = np.diag([*np.broadcast_to(step if spacing is None else spacing, 3), 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    made = Phantom(
        Volume(image, affine, "phantom"),
        Volume(truth, affine, "phantom_truth"),
        Volume(rois, affine, "phantom_rois"),
        Volume(mask.astype(np.uint8), affine, "phantom_mask"),
    )
    made.structures = Volume(_structures(atlas, places, truth), affine, "phantom_true_structures")
    return made


def _check(
    shape: Sequence[int],
    spacing: float | Sequence[float] | None,
    noise: float,
    bias: float,
    contrast: str,
    seed: int,
) -> None:
    if len(shape) != 3 or min(shape) < 1 or sorted(shape)[1] < 16 or max(shape) > 512:
        raise UsageError(f"shape must be three sizes up to 512, two at least 16, not {shape}")
    sizes = np.atleast_1d(1.0 if spacing is None else spacing)
    if len(sizes) not in (1, 3) or not np.all(np.isfinite(sizes) & (sizes > 0)):
        raise UsageError(f"spacing must be one or three positive sizes, not {spacing}")
    if not 0 <= noise <= 1:
        raise UsageError(f"noise must be between 0 and 1 (0.03 is 3 %), not {noise}")
    if not 0 <= bias <= 1:
        raise UsageError(f"bias must be between 0 and 1 (0.2 is 20 %), not {bias}")
    if contrast not in LEVELS:
        raise UsageError(f"contrast must be one of {', '.join(LEVELS)}, not {contrast!r}")
    if seed < 0:
        raise UsageError(f"seed must be at least 0, not {seed}")


def _places(atlas: Atlas, grid: Grid, rng: np.random.Generator) -> list[Reals]:
    """Return each axis's places in the atlas, stretched unevenly but alike on left and right."""
    places = []
    for axis, mm in enumerate(map(np.ravel, grid)):
        stretch, phase = rng.uniform(0.98, 1.04), rng.uniform(0, 7)
        ripple = np.sin(mm / 25 + phase) if axis else np.sin(mm / 25) * np.cos(phase)
        middle = CENTRE[axis] * (atlas.rows.shape[axis] - 1)
        places.append(middle + (mm * stretch + 1.5 * ripple) / atlas.voxel)
    return places


def _sulci(grid: Grid, width: float, rng: np.random.Generator) -> Reals:
    """Return the distance to winding sheets that lie about `width` apart and run inwards.

    The sheets are the zeros of a sum of plane waves of one length, read off the brain's surface.
    """
    x, y, z = grid
    level = np.sqrt((x / 68) ** 2 + (y / 86) ** 2 + (z / 62) ** 2) + 0.05
    number = np.pi / width
    waves = np.zeros_like(level)
    slopes = np.zeros((3, *level.shape), np.float32)
    for _ in range(12):
        direction = rng.standard_normal(3)
        a, b, c = direction = (direction / np.linalg.norm(direction)).tolist()
        phase = number * (a * x + b * y + c * z) / level**0.6 + rng.uniform(0, 2 * np.pi)
        waves += np.sin(phase)
        rise = np.cos(phase)
        for slope, component in zip(slopes, direction, strict=True):
            slope += component * rise
    return np.arctan2(np.abs(waves), np.linalg.norm(slopes, axis=0)) * level**0.6 / number


def _resampled(volume: NDArray[Any], places: Sequence[Reals]) -> Reals:
    """Return a volume of the atlas's, interpolated linearly on a grid of places."""
    for along in places:
        held = np.clip(along, 0, len(volume) - 1)
        weights = np.maximum(1 - np.abs(held[:, None] - np.arange(len(volume))), 0)
        volume = np.tensordot(volume, weights.astype(np.float32), (0, 1))
    return volume


def _tissues(
    atlas: Atlas, places: Sequence[Reals], grid: Grid, step: Reals, rng: np.random.Generator
) -> tuple[Bools, Reals, Reals]:
    """Return the mask and, in it, the tissues' shares and how far NUCLEI move the intensity."""
    mask = _resampled(atlas.inside, places) > CERTAIN / 2
    tissues = atlas.grouped(atlas.table.tissue_numbers, 4)
    csf, gm, wm = (_resampled(tissues[..., k], places) + 1e-3 for k in (1, 2, 3))
    folded = [label.name.endswith("Cortex") for label in atlas.table]
    cortex = np.minimum(_resampled(atlas.grouped(folded, 2)[..., 1], places) / 25, 1)

    axes = [axis for axis, size in enumerate(mask.shape) if size > 1]
    voxel = float(np.exp(np.log(step[axes]).mean()))
    scale = min(max(1.0, voxel / 1.5) ** 0.5, 1.6)  # a coarse grid gets fewer, thicker folds
    distance, ranks = _sulci(grid, 14 * scale**1.3, rng), np.linspace(0.02, 0.98, 33)
    rank = 0.5 + cortex * (np.interp(distance, np.quantile(distance[mask], ranks), ranks) - 0.5)

    def beyond(share: Reals) -> Reals:
        """Return each voxel's part whose rank exceeds a share, from its distance to that border."""
        excess = floats(rank - share / (csf + gm + wm))
        slope = np.sqrt(sum(np.gradient(excess, step[axis], axis=axis) ** 2 for axis in axes))
        blur = min(voxel, 1.3 * scale)  # so that even a tiny grid has pure voxels
        return np.clip(0.5 + excess[mask] / (slope[mask] * blur + 1e-6), 0, 1)

    solid = beyond(csf)
    white = np.minimum(beyond(csf + gm), solid)
    shifts = floats([NUCLEI.get(label.intensity, 0) for label in atlas.table])
    return (
        mask,
        np.stack([1 - solid, solid - white, white]),
        _resampled(shifts[atlas.rows[..., 0]], places)[mask],
    )


def _structures(atlas: Atlas, places: Sequence[Reals], truth: Labels) -> Labels:
    """Return the likeliest structure of each voxel's tissue, at the nearest voxel of the atlas."""
    nearest = [
        np.rint(p).astype(int).clip(0, n - 1)
        for p, n in zip(places, atlas.rows.shape, strict=False)
    ]
    where = np.nonzero(truth)
    rows = atlas.rows[*(along[index] for along, index in zip(nearest, where, strict=True))]
    agrees = np.array(atlas.table.tissue_numbers, np.uint8)[rows] == truth[where][:, None]
    structures = np.zeros_like(truth)
    numbers = np.array(atlas.table.numbers)[rows[np.arange(len(rows)), agrees.argmax(axis=1)]]
    right = nearest[0][where[0]] > len(atlas.rows) // 2
    structures[where] = np.where(
        agrees.any(axis=1),
        numbers,
        np.array([[24, 24], [3, 42], [2, 41]])[truth[where] - 1, 1 * right],
    )
    return structures


def _sample_rois(fractions: Reals, nucleus: Reals, rng: np.random.Generator) -> Labels:
    """Label up to 2,000 voxels of each tissue, drawn from its purer half, outside the nuclei."""
    largest = fractions.argmax(axis=0)
    rois = np.zeros(len(largest), np.uint8)
    for tissue, share in enumerate(fractions):
        own = (largest == tissue) & (nucleus == 0)
        if own.any():
            pure = np.flatnonzero(own & (share >= np.median(share[own])))
            rois[rng.choice(pure, min(len(pure), 2000), replace=False)] = tissue + 1
    return rois


def _field(grid: Grid, mask: Bools, bias: float, rng: np.random.Generator) -> Reals:
    """Return a smooth field that spans 1 - bias/2 to 1 + bias/2 inside the mask."""
    field = sum(np.sin(axis / 70 + rng.uniform(-1.5, 1.5)) for axis in grid)
    inside = np.asarray(field)[mask]
    return 1 + bias * ((field - inside.min()) / np.ptp(inside) - 0.5)
