"""A synthetic brain with known tissues, for demonstrations and tests.

Every structure is a signed distance in millimetres, positive inside. A voxel's share of the
structure follows from the distance at its centre, which gives partial volume at any resolution.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Labels
from mrfseg.errors import UsageError
from mrfseg.image.volume import Volume

Reals = NDArray[np.floating]
Point = tuple[float, float, float]
Grid = Sequence[Reals]  # x, y and z of the voxel centres, to be broadcast together

FIELD_OF_VIEW = np.array([176.0, 208.0, 176.0])
LEVELS = {  # the intensities of CSF, GM, WM, bone and scalp
    "t1": (220, 640, 900, 70, 1000),
    "t2": (1000, 480, 330, 50, 400),
    "pd": (1000, 860, 690, 80, 800),
    "flair": (130, 760, 540, 60, 850),
}


class Phantom(NamedTuple):
    """A scan and what is known about it. Labels are 1 CSF, 2 GM and 3 WM."""

    image: Volume  # float32; 0 outside the mask unless there is a scalp
    truth: Volume  # each voxel's largest tissue
    rois: Volume  # a sample of each tissue's purest voxels
    mask: Volume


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
    """Return a brain that fills a grid of `shape` voxels, with axes in RAS order.

    An axis of length 1 gives a central slice. `spacing` is the voxel size in millimetres, by
    default that of a life-sized head. `noise` is the Rician deviation over the brightest tissue's
    intensity, and `bias` the field's range: 0.2 runs from 0.9 to 1.1. The seed decides the folds,
    the field and the noise; the contrasts of one seed share their anatomy but not their noise.
    """
    shape = (*shape, 1) if len(shape) == 2 else tuple(shape)
    _check(shape, spacing, noise, bias, contrast, seed)
    extended = np.array(shape) > 1
    step = FIELD_OF_VIEW / shape
    step[~extended] = step.min()
    grid = np.ix_(
        *(((np.arange(n) - (n - 1) / 2) * h).astype("f4") for n, h in zip(shape, step, strict=True))
    )
    rng = np.random.default_rng(seed)

    cavity, grey, white = _anatomy(grid, float(np.exp(np.log(step[extended]).mean())), rng)
    mask = cavity > 0
    fractions = np.stack([1 - grey[mask] - white[mask], grey[mask], white[mask]])
    truth = np.zeros(shape, np.uint8)
    truth[mask] = fractions.argmax(axis=0) + 1
    rois = np.zeros_like(truth)
    rois[mask] = _sample_rois(fractions, rng)

    *tissues, bone, skin = LEVELS[contrast]
    image = np.zeros(shape, np.float32)
    if scalp:
        image[cavity > -13] = skin
        image[cavity > -6] = bone
    image[mask] = sum(level * share for level, share in zip(tissues, fractions, strict=True))
    image *= _field(grid, mask, bias, rng)
    noisy = np.ones_like(mask) if scalp else mask
    draws = np.random.default_rng([seed, list(LEVELS).index(contrast), 1])
    real, imaginary = noise * max(tissues) * draws.standard_normal((2, noisy.sum()), np.float32)
    image[noisy] = np.hypot(image[noisy] + real, imaginary)

    affine = np.diag([*np.broadcast_to(step if spacing is None else spacing, 3), 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    return Phantom(
        Volume(image, affine, "phantom"),
        Volume(truth, affine, "phantom_truth"),
        Volume(rois, affine, "phantom_rois"),
        Volume(mask.astype(np.uint8), affine, "phantom_mask"),
    )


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


def _ellipsoid(grid: Grid, centre: Point, radii: Point) -> Reals:
    """Return the signed distance to an ellipsoid, exact to first order at its surface."""
    unit = [(axis - c) / r for axis, c, r in zip(grid, centre, radii, strict=True)]
    level = np.sqrt(sum(u**2 for u in unit)) + 1e-6
    slope = np.sqrt(sum((u / r) ** 2 for u, r in zip(unit, radii, strict=True)))
    return (1 - level) * level / (slope + 1e-6 / min(radii))


def _rounded(first: Reals, second: Reals, radius: float) -> Reals:
    """Return the intersection of two shapes, with its edges rounded off."""
    overlap = np.maximum(radius - np.abs(first - second), 0)
    return np.minimum(first, second) - overlap**2 / (4 * radius)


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


def _anatomy(grid: Grid, voxel: float, rng: np.random.Generator) -> tuple[Reals, Reals, Reals]:
    """Return the distance into the skull's cavity, and each voxel's share of GM and of WM."""
    x, y, z = grid
    side = np.abs(x)
    scale = min(max(1.0, voxel / 1.5) ** 0.5, 1.6)  # a coarse grid gets fewer, thicker folds
    egg = (x * (1 + y / 700), y, z)
    cerebrum = _rounded(_ellipsoid(egg, (0, 0, 4), (70, 88, 64)), z + 46 - np.abs(y - 8) / 4, 20)
    cerebellum = _ellipsoid((side, y, z), (16, -40, -42), (34, 32, 24))
    stem = _ellipsoid((x, y - z / 4, z), (0, 2, -34), (14, 15, 36))
    cavity = np.maximum(np.maximum(cerebrum, cerebellum), stem)

    depth = np.maximum(cerebrum, cerebellum) - 1.2
    reach = 19 + 9 * np.sin(x / 8 + 1) * np.cos(y / 9) * np.cos(z / 11)
    folds = np.hypot(_sulci(grid, 16 * scale**1.3, rng), np.maximum(depth - reach, 0))
    callosum = _ellipsoid(grid, (0, 0, -2), (30, 42, 28))
    fissure = np.hypot(side, np.maximum(callosum, 0))
    pial = _rounded(depth, np.minimum(folds, fissure - 0.3) - 0.6 * scale, 5)
    pial = np.maximum(pial, stem - 1.2)

    arch = (side - y**2 / 90, y, z + y**2 / 90)
    ventricles = np.maximum(
        _ellipsoid(arch, (6, -3, 8), (4.5 + scale, 35, 11)),
        _ellipsoid(grid, (0, -2, -8), (1 + scale, 13, 9)),
    )
    nuclei = np.maximum.reduce(
        [
            _ellipsoid((side, y, z), (11, -10, -5), (8, 13, 10)),  # thalamus
            _ellipsoid((side, y, z), (17, 16, 2), (5, 9, 9)),  # caudate
            _ellipsoid((side + y / 4, y, z), (28, 3, -3), (5, 15, 10)),  # putamen
        ]
    )
    tissue = np.minimum(pial, -ventricles)
    core = np.maximum(pial - 3.0 * scale, stem - 1.2)
    core = np.minimum(np.minimum(core, -nuclei), tissue)
    blur = min(voxel, 1.3 * scale)  # so that even a tiny grid has pure voxels
    solid, white = (np.clip(0.5 + distance / blur, 0, 1) for distance in (tissue, core))
    return cavity, solid - white, white


def _sample_rois(fractions: Reals, rng: np.random.Generator) -> Labels:
    """Label up to 2,000 voxels of each tissue, drawn from the purer half of it."""
    largest = fractions.argmax(axis=0)
    rois = np.zeros(len(largest), np.uint8)
    for tissue, share in enumerate(fractions):
        own = largest == tissue
        if own.any():
            pure = np.flatnonzero(own & (share >= np.median(share[own])))
            rois[rng.choice(pure, min(len(pure), 2000), replace=False)] = tissue + 1
    return rois


def _field(grid: Grid, mask: Bools, bias: float, rng: np.random.Generator) -> Reals:
    """Return a smooth field that spans 1 - bias/2 to 1 + bias/2 inside the mask."""
    field = sum(np.sin(axis / 70 + rng.uniform(-1.5, 1.5)) for axis in grid)
    inside = np.asarray(field)[mask]
    return 1 + bias * ((field - inside.min()) / np.ptp(inside) - 0.5)
