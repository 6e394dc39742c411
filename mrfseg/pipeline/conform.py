"""Conform: from a subject's files to arrays on one grid, in RAS order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats
from mrfseg.anatomy.labels import LabelTable
from mrfseg.errors import Flag, InputError
from mrfseg.image import space
from mrfseg.image.channels import Channel, bring_channel
from mrfseg.image.resampling import bring_labels, bring_map, bring_mask
from mrfseg.image.scan import Frame, Scan
from mrfseg.image.values import as_contrasts, as_labels, as_region
from mrfseg.image.volume import Volume
from mrfseg.jit.machine import check_memory
from mrfseg.pipeline.classes import (
    as_numbered,
    by_name,
    class_table,
    crop_priors,
    crop_rois,
    draw_rois,
    named_rois,
)
from mrfseg.pipeline.order import doubt_order
from mrfseg.settings.method import Settings
from mrfseg.tissue.classes import Hints

_BYTES_PER_SITE = 100  # the least that any model and solver take
_STRIPPED = 0.01  # an image with more zeros than this share of the mask was stripped more tightly
_DARK = 0.05  # below this share of an image's bright tissue lies its background
_MISSED = 0.7  # a mask in its place is mostly bright, or if it is loose, holds most that is bright


@dataclass(frozen=True)
class Subject:
    """Images of one head, each on any grid."""

    image: Volume
    mask: Volume | None = None
    roi: Volume | dict[str, Volume] | None = None  # one label map, or a mask for each class name
    exclude: Volume | None = None
    channels: tuple[Volume, ...] = ()
    priors: dict[str, Volume] = field(default_factory=dict)
    truth: Volume | None = None


class Lesion(NamedTuple):
    """The excluded voxels among those that are labelled."""

    where: Bools  # in the scan's window
    values: Floats  # (channels, voxels), the finite ones


@dataclass(frozen=True)
class Conformed:
    """A scan, its classes, and what it takes to bring labels back to the image's grid."""

    scan: Scan
    frame: Frame
    table: LabelTable
    hints: Hints
    masked: bool  # whether the user gave the mask
    lesion: Lesion | None
    truth: Volume | None  # whole numbers, on the output's grid
    counts: dict[str, int]
    flags: list[Flag]
    channels: list[Channel] = field(default_factory=list)


def conform(subject: Subject, settings: Settings, zeros: bool = False) -> Conformed:
    """Match a subject's files, check them, and crop them to the mask.

    With `zeros`, a voxel that is zero is part of the image, and no background.
    """
    subject, channels = _on_one_grid(subject, settings)
    image, layers = subject.image, [subject.image, *subject.channels]
    count = settings.classes if isinstance(settings.classes, int) else None
    drawn, table = (None, None) if subject.roi is None else draw_rois(subject.roi, count)
    table = class_table(table, by_name(subject.priors), count)
    zeros = zeros or _zeros_are_drawn(image, drawn, table)
    region, flags = _region(subject, zeros)
    gaps = [_gap(channel, image, region, zeros) for channel in subject.channels]

    region, narrowing = _narrowed(region, gaps, subject.channels)
    flags += narrowing

    if not space.take_slice(image.holding(region), settings.plane).data.any():
        raise _nothing_to_label(subject, settings.slice if region.any() else None)
    frame = Frame.around(region, image, settings.plane)
    mask = frame.crop(region)
    sites = np.count_nonzero(mask[frame.window])
    check_memory(f"{image.name}: labelling {sites:,} voxels", int(sites) * _BYTES_PER_SITE)

    values, lesion = _values(layers, frame), None
    bands = [math.prod(layer.data.shape[3:]) for layer in layers]
    covered = None
    if any(gap.any() for gap in gaps):
        covered = np.repeat(
            [np.ones_like(mask), *(~frame.crop(gap) for gap in gaps)], bands, axis=0
        )
        np.copyto(values, 0, where=~covered)
    usable = np.isfinite(values).all(axis=0)
    non_finite = np.count_nonzero(mask & ~usable)
    if subject.mask is None:  # the default mask has already left out the image's own
        non_finite += region.size - np.count_nonzero(_finite(image))
    if subject.exclude is not None:
        excluded = frame.crop(as_region(subject.exclude)) & mask
        measured = (excluded & usable)[frame.window]
        lesion = Lesion(excluded[frame.window], values[:, *frame.window][:, measured])
        usable &= ~excluded
    mask &= usable
    np.copyto(values, 0, where=~mask)
    if not mask[frame.window].any():
        raise InputError(
            f"{image.name}: every voxel of the mask is excluded, NaN or infinite; "
            "check the image and --exclude"
        )
    _check_contrast(layers, values, mask)

    counts = {
        "sites": int(np.count_nonzero(mask[frame.window])),
        "non_finite": int(non_finite),
        "excluded": 0 if lesion is None else int(np.count_nonzero(lesion.where)),
    }
    rois = None
    if drawn is not None:
        rois = crop_rois(drawn, table, frame, mask)
        counts["roi_outside_mask"] = int(np.count_nonzero(drawn.data) - np.count_nonzero(rois))
    maps = crop_priors(subject.priors, frame, mask)
    priors = {row: maps[label.name] for row, label in enumerate(table) if label.name in maps}
    spacing = space.ras_spacing(image)
    blur = np.repeat([spacing, *(each.blur for each in channels)], bands, axis=0)
    sized = image.affine is not None
    scan = Scan(values, mask, spacing, frame.window, frame.affine, covered, blur if sized else None)
    if rois is not None and table.is_tissues and image.data.ndim == 3:
        flags += _check_order(subject.roi, doubt_order(scan, rois))
    hints, masked = Hints(len(table), table.is_tissues, rois, priors), subject.mask is not None
    truth = subject.truth and space.take_slice(subject.truth, frame.plane)
    truth = truth and truth.holding(as_labels(truth))
    return Conformed(scan, frame, table, hints, masked, lesion, truth, counts, flags, channels)


def _on_one_grid(subject: Subject, settings: Settings) -> tuple[Subject, list[Channel]]:
    """Return the subject with every file on the image's grid, and how its channels came there."""
    image, *others = (
        each for given in (subject.image, *subject.channels) for each in as_contrasts(given)
    )
    roi = subject.roi and named_rois(subject.roi)
    mask = subject.mask and bring_mask(subject.mask, image)
    truth = subject.truth and bring_labels(as_numbered(subject.truth), image)
    for given, brought in ((subject.mask, mask), (subject.truth, truth)):
        if given and brought and not space.is_same_grid(given, image):
            _check_overlap(brought, image)
    if isinstance(roi, dict):
        roi = {name: bring_mask(each, image) for name, each in roi.items()}
    elif roi:
        roi = bring_labels(roi, image)
    exclude = subject.exclude and bring_mask(subject.exclude, image)
    priors = {name: bring_map(each, image) for name, each in subject.priors.items()}
    channels = [bring_channel(each, image, settings.register) for each in others]
    volumes = tuple(each.volume for each in channels)
    return Subject(image, mask, roi, exclude, volumes, priors, truth), channels


def _check_overlap(brain: Volume, image: Volume) -> None:
    """Refuse a region that lies on the background and leaves out much of the image."""
    step = (slice(None, None, 2),) * 3
    marked, values = as_region(brain)[step], np.abs(np.nan_to_num(image.data[step] * 1.0))
    values = values.max(axis=3) if values.ndim == 4 else values
    bright = values > _DARK * np.quantile(values[values >= values.mean()], 0.9)
    shared = np.count_nonzero(marked & bright)
    if shared < _MISSED * min(marked.sum(), bright.sum()):
        raise InputError(
            f"{brain.name} misses the brain: {1 - shared / marked.sum():.0%} of it lies on the "
            f"background of {image.name}; check that it is that image's, or correct its header"
        )


def _check_order(roi: Volume | dict[str, Volume] | None, doubt: str | None) -> list[Flag]:
    """Refuse doubtful tissues that only numbers name. Those that the user named are flagged."""
    if doubt and isinstance(roi, Volume):
        raise InputError(
            f"{roi.name}: {doubt}; paint 1 for CSF, 2 for GM and 3 for WM, or name the classes, "
            "as segments of 3D Slicer or with --roi NAME=FILE"
        )
    return [Flag("roi-order", f"Check the names of the ROIs: {doubt}.")] if doubt else []


def _zeros_are_drawn(image: Volume, rois: Volume | None, table: LabelTable) -> bool:
    """Return whether black is a colour like any other, or the ROIs make it a class of no tissue."""
    if rois is None or image.data.ndim == 4:
        return rois is not None
    others = (row for row, label in enumerate(table, 1) if not label.tissue)
    return any(not image.data[rois.data == row].any() for row in others)


def _region(subject: Subject, zeros: bool) -> tuple[Bools, list[Flag]]:
    """Return the voxels to segment on the image's grid, lesions included."""
    image, flags = subject.image, []
    if subject.mask is not None:
        region = as_region(subject.mask)
        if not zeros and (count := _many(region & ~_non_zero(image), region)):
            message = f"The image is zero in {count:,} voxels of the mask, which still get a label."
            flags.append(Flag("loose-mask", message))
    elif zeros:
        region = _finite(image)
    else:
        region = _finite(image) & _non_zero(image)
    return region if image.opaque is None else region & image.opaque, flags


def _gap(channel: Volume, image: Volume, region: Bools, zeros: bool) -> Bools:
    """Return the region's voxels that are beyond a channel's view, or were stripped from it."""
    gap = np.zeros_like(region) if channel.opaque is None else region & ~channel.opaque
    if not zeros:
        blank = region & ~gap & ~(_non_zero(channel) & _finite(channel)) & _non_zero(image)
        if _many(blank, region):
            gap |= blank
    return gap


def _narrowed(
    region: Bools, gaps: list[Bools], channels: Sequence[Volume]
) -> tuple[Bools, list[Flag]]:
    """Leave out the voxels where any channel has no data."""
    flags = []
    for gap, channel in zip(gaps, channels, strict=True):
        if count := np.count_nonzero(region & gap):
            region = region & ~gap
            message = f"{count:,} voxels were left out because {channel.name} has no data there."
            flags.append(Flag("channel-coverage", message))
    return region, flags


def _many(blank: Bools, region: Bools) -> int:
    """Return the number of blank voxels if they are too many for noise, else 0."""
    count = int(np.count_nonzero(blank))
    return count if count > _STRIPPED * np.count_nonzero(region) else 0


def _finite(volume: Volume) -> Bools:
    finite = np.isfinite(volume.data)
    return np.asarray(finite.all(axis=3)) if finite.ndim == 4 else finite


def _non_zero(volume: Volume) -> Bools:
    return np.asarray(volume.data.any(axis=3)) if volume.data.ndim == 4 else volume.data != 0


def _nothing_to_label(subject: Subject, empty_slice: str | None) -> InputError:
    if empty_slice:
        return InputError(
            f"{subject.image.name}: the mask is empty on slice {empty_slice}; choose another"
        )
    if subject.mask is not None:
        return InputError(f"{subject.mask.name}: the mask is empty; give one that marks the brain")
    return InputError(
        f"{subject.image.name} is empty: every voxel is zero, NaN or transparent; check the file"
    )


def _values(layers: list[Volume], frame: Frame) -> Floats:
    """Return a channel for each image, or for each band of a colour image."""
    bands = [
        band for layer in layers for band in np.moveaxis(layer.data.reshape(*layer.grid, -1), 3, 0)
    ]
    with np.errstate(over="ignore"):
        return np.stack([frame.crop(band, np.float32) for band in bands])


def _check_contrast(layers: list[Volume], values: Floats, mask: Bools) -> None:
    ends = np.cumsum([math.prod(layer.data.shape[3:]) for layer in layers])
    for layer, bands in zip(layers, np.split(values, ends[:-1]), strict=True):
        first = bands.reshape(len(bands), -1)[:, mask.argmax()]
        if not any(
            (mask & (band != value)).any() for band, value in zip(bands, first, strict=True)
        ):
            raise InputError(
                f"{layer.name} is constant ({first[0]:g}) inside the mask, so it has no classes; "
                "check that it is the scan and not a mask"
            )
