"""Measures of a scan's quality, and the flags that they raise. docs/quality.md defines them.

The limits lie between sound scans and spoilt ones, as benchmarks/quality.py shows: tighter ones
flag the scans of old people and of old scanners.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Labels, floats
from mrfseg.anatomy.head import CUT_OFF, Head
from mrfseg.errors import Flag
from mrfseg.image import space
from mrfseg.pipeline.cropping import Located
from mrfseg.pipeline.fit import Fitted
from mrfseg.pipeline.structures import Anatomy
from mrfseg.pipeline.totals import expected

GM, WM = 2, 3
SAMPLES = 200_000  # voxels that stand for the brain: an adult's lie 2 mm apart
PROBES = 5.0  # millimetres between the places at which the atlas is asked what to expect
BEYOND = 30.0  # millimetres around the scan, where it may expect brain too
AIR = 1.4  # times the brain's ellipsoid, beyond which the upper half of a human head has only air
RAYLEIGH = 2.08  # the 95th percentile of pure noise in the air, over its median

LEAST_SNR, LEAST_CNR, LEAST_FIT = 9.0, 1.35, 0.22
# Noise makes a scan rough. A smoother one has no such excuse, and is held to higher limits.
SMOOTH_MM, SMOOTH_SNR, SMOOTH_CNR = 3.4, 15.0, 1.7
CLEAR_CNR = 3.0  # which no blurred scan reaches, but a sharp one with large voxels may
MOST_FWHM_MM, MOST_GHOSTING, MOST_BIAS, MOST_MISSING, MOST_ASYMMETRY = 6.0, 0.035, 4.5, 0.01, 0.05
# A structure of at least this share of the brain has at least that share of its expected volume.
LEAST_SIZES = ((0.015, 0.5), (0.002, 0.25))


class Quality(NamedTuple):
    """The measures, each None where it cannot be taken."""

    snr: float | None = None
    cnr: float | None = None
    fwhm_mm: float | None = None
    bias_range: float | None = None
    ghosting: float | None = None
    atlas_fit: float | None = None
    coverage: float | None = None
    missing: float | None = None
    asymmetry: float | None = None


def assess(
    fitted: Fitted, numbers: Labels, anatomy: Anatomy | None, totals: Mapping[str, float]
) -> tuple[dict[str, float | None], list[Flag]]:
    """Return the measures, and the flags of a whole volume that an atlas has labelled."""
    located, head = fitted.located, fitted.located.head
    if not located.table.is_tissues:
        return Quality()._asdict(), []
    tissues = np.zeros(located.scan.sites.shape, np.uint8)
    tissues[located.scan.sites] = numbers
    quality = _intensities(fitted, tissues)
    if head:
        quality = quality._replace(atlas_fit=head.fit, coverage=head.coverage)
    if not (head and anatomy) or located.scan.is_cut:
        return quality._asdict(), []
    left, right = totals["left_hemisphere"], totals["right_hemisphere"]
    missing, ghosting = _surroundings(located, head, tissues)
    quality = quality._replace(
        missing=missing, ghosting=ghosting, asymmetry=_ratio(left - right, (left + right) / 2)
    )
    _, grey, white = fitted.model.means[:, 0]
    flags = [
        *_incomplete(quality, head, anatomy, totals["brain"]),
        *_spoilt(quality, head.atlas.to_adult, white > grey),
    ]
    return quality._asdict(), flags


def _intensities(fitted: Fitted, tissues: Labels) -> Quality:
    """Measure the first channel over its bias field, before any denoising."""
    scan, gain = fitted.located.scan, fitted.evidence.gain
    apart = np.cbrt(np.count_nonzero(tissues) * scan.spacing.prod() / SAMPLES)
    steps = np.maximum(np.rint(apart / scan.spacing), 1).astype(int)
    some = tuple(slice(None, None, step) for step in steps)
    tissues, values = tissues[some], scan.values[0][scan.window][some]
    brain, found = tissues >= GM, Quality()
    if not all((tissues == each).any() for each in (GM, WM)):
        return found
    if gain is not None:
        values = values / (gain := gain[scan.window][some])
        found = found._replace(bias_range=_ratio(*np.quantile(gain[brain], [0.99, 0.01])))
    (grey, grey_sd), (white, white_sd) = (_moments(values[tissues == each]) for each in (GM, WM))
    core = values[_interior(tissues == WM)]
    measured = fitted.located.frame.image.affine is not None
    return found._replace(
        snr=_ratio(*_moments(core)) if len(core) else None,
        cnr=_ratio(abs(white - grey), np.hypot(white_sd, grey_sd)),
        fwhm_mm=_smoothness(values, _interior(brain), steps * scan.spacing) if measured else None,
    )


def _moments(values: Floats) -> tuple[float, float]:
    """Return the median, and the deviation that the median absolute deviation implies."""
    middle = float(np.median(values))
    return middle, 1.4826 * float(np.median(np.abs(values - middle)))


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below else None


def _interior(region: Bools) -> Bools:
    """Return the voxels whose face neighbours are all in a region."""
    inner = region.copy()
    for axis in range(3):
        inner &= np.roll(region, 1, axis) & np.roll(region, -1, axis)
    return inner


def _smoothness(values: Floats, inner: Bools, lags: Floats) -> float | None:
    """Return the geometric mean over the axes of the FWHM (Forman et al. 1995).

    FWHM = lag sqrt(-2 ln 2 / ln r), where r is the correlation of voxels that lie a lag apart.
    """
    here = values[inner].astype(float)
    if not len(here):
        return None
    low, high = np.quantile(here, [0.001, 0.999])  # a few extreme voxels are no roughness
    here, axes = here.clip(low, high), np.flatnonzero(np.greater(values.shape, 1))
    changes = [np.var(np.roll(values, 1, axis)[inner].clip(low, high) - here) for axis in axes]
    if not (variance := here.var()):
        return None
    correlations = np.clip(1 - np.divide(changes, 2 * variance), 1e-3, 1 - 1e-6)
    return float(np.exp(np.log(lags[axes] * np.sqrt(-np.log(4) / np.log(correlations))).mean()))


def _surroundings(located: Located, head: Head, tissues: Labels) -> tuple[float, float | None]:
    """Return the share of the atlas's brain at which the scan has no data, and the ghosting."""
    scan, atlas, image = located.scan, head.atlas, space.ras(located.frame.image)
    corner = np.array([each.start for each in located.frame.box])
    reach, steps = (mm / atlas.to_adult / scan.spacing for mm in (BEYOND, PROBES))
    starts = np.minimum(-corner, -reach)
    stops = np.maximum(image.shape - corner, tissues.shape + reach)
    lines = (
        np.rint(np.arange(*each)).astype(int) for each in zip(starts, stops, steps, strict=True)
    )
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, 3)
    places = head.warp.places(floats(points))[:, :3]

    solid = np.array([label.tissue in ("GM", "WM") for label in atlas.table])
    brain = solid[_at(atlas.rows[..., 0], np.rint(places).astype(int))]
    present = _at(scan.values[0], points[brain]) != 0
    if located.lesion:
        present |= _at(located.lesion.where, points[brain])
    missing = 1 - float(present.mean())
    if head.stripping.done or abs(atlas.to_adult - 1) > 0.15:
        return missing, None

    # A solid ellipsoid's variance is a fifth of the square of its radius.
    offsets = (places - places[brain].mean(axis=0)) / (np.sqrt(5) * places[brain].std(axis=0))
    indices = (points + corner)[(np.linalg.norm(offsets, axis=1) > AIR) & (offsets[:, 2] > 0)]
    air = image[*indices[((indices >= 0) & (indices < image.shape)).all(axis=1)].T]
    white = _at(scan.values[0], points[brain])[_at(tissues, points[brain]) == WM]
    if len(air) < 100 or not len(white):
        return missing, None
    middle, high = np.quantile(np.abs(np.nan_to_num(air.astype(float))), [0.5, 0.95])
    return missing, _ratio(max(high - RAYLEIGH * middle, 0), abs(float(np.median(white))))


def _at(volume: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return a volume's voxels, and 0 beyond its edges."""
    held = indices.clip(0, np.subtract(volume.shape, 1))
    return volume[*held.T] * (held == indices).all(axis=1)


def _incomplete(quality: Quality, head: Head, anatomy: Anatomy, brain_ml: float) -> Iterator[Flag]:
    """Yield the signs that part of the brain is not in the result."""
    if head.coverage <= CUT_OFF:
        yield Flag(
            "cut-off",
            f"About {1 - head.coverage:.0%} of the skull's cavity lies outside the field of view, "
            "so the volumes are too small.",
        )
    elif quality.missing and quality.missing > MOST_MISSING:
        yield Flag(
            "missing-brain",
            f"About {quality.missing:.0%} of the brain is blank, masked out or out of view, so the "
            "volumes are too small. Check the mask or the skull stripping.",
        )
    shares = expected(head.atlas).shares
    small = [
        each.name
        for each in anatomy.structures
        for large, least in LEAST_SIZES
        if (share := shares.get(each.label, 0)) > large
        and each.volume_ml < least * share * brain_ml
    ]
    if small:
        names = ", ".join(dict.fromkeys(small))
        yield Flag("missing-structure", f"Absent, or far smaller than the atlas expects: {names}.")
    if quality.asymmetry and abs(quality.asymmetry) > MOST_ASYMMETRY:
        yield Flag(
            "asymmetry",
            f"The {'right' if quality.asymmetry > 0 else 'left'} hemisphere is "
            f"{abs(quality.asymmetry):.0%} smaller than the other, where under 3% is usual. Look "
            "for a lesion, lost signal or a missing part.",
        )


def _spoilt(quality: Quality, to_adult: float, bright_white: bool) -> Iterator[Flag]:
    """Yield the signs of a poor image. Where WM is dark, as in T2, its SNR is low by nature."""
    snr, cnr = (quality.snr if bright_white else None) or np.inf, quality.cnr or np.inf
    width = (quality.fwhm_mm or 0) * to_adult
    figures = f"CNR {cnr:.2f}" + f", SNR {snr:.1f}" * bool(np.isfinite(snr))
    smooth = width > SMOOTH_MM and (snr < SMOOTH_SNR or cnr < SMOOTH_CNR)
    if smooth or (width > MOST_FWHM_MM and cnr < CLEAR_CNR):
        yield Flag(
            "blurred",
            f"Detail is lost (FWHM {quality.fwhm_mm:.1f} mm, {figures}), as with motion, smoothing "
            "or thick slices. That moves the borders of GM.",
        )
    if snr < LEAST_SNR or cnr < LEAST_CNR:
        yield Flag("noisy", f"Noise, artefacts or weak contrast hide GM from WM ({figures}).")
    if quality.ghosting and quality.ghosting > MOST_GHOSTING:
        yield Flag(
            "ghosting",
            f"The air around the head holds {quality.ghosting:.0%} of WM's signal beyond its "
            "noise, as after motion or wrap-around.",
        )
    if quality.bias_range and quality.bias_range > MOST_BIAS:
        yield Flag(
            "strong-bias",
            f"The signal varies {quality.bias_range:.0f}-fold across the brain. Look for metal or "
            "a dead coil.",
        )
    if quality.atlas_fit and quality.atlas_fit < LEAST_FIT:
        yield Flag(
            "poor-fit",
            f"The atlas explains {quality.atlas_fit:.2f} nats of a voxel, where over 0.3 is usual "
            "in a T1. Check that the structures lie in their places.",
        )
