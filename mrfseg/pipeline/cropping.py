"""From the voxels that are to be labelled to a Scan: arrays in RAS order, cropped around them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats
from mrfseg.anatomy.head import FAINT, Head
from mrfseg.anatomy.labels import LabelTable
from mrfseg.errors import Flag, InputError
from mrfseg.image import space
from mrfseg.image.channels import Channel
from mrfseg.image.scan import Frame, Scan
from mrfseg.image.values import as_labels, as_region
from mrfseg.image.volume import Volume
from mrfseg.jit.machine import check_memory
from mrfseg.pipeline.classes import crop_priors, crop_rois
from mrfseg.pipeline.conform import Conformed, Subject
from mrfseg.pipeline.order import doubt_order
from mrfseg.settings.method import Settings
from mrfseg.tissue.classes import Hints

_BYTES_PER_SITE = 100  # the least that any model and solver take
RIPPLED = 0.03  # tightly stripped scans have under half this share of nearly zero voxels
_STRIPPED = 0.01  # an image with more zeros than this share of the mask was stripped more tightly


class Lesion(NamedTuple):
    """The excluded voxels among those that are labelled."""

    where: Bools  # in the scan's window
    values: Floats  # (channels, voxels), the finite ones


@dataclass(frozen=True)
class Located:
    """A scan, its classes, and what it takes to bring labels back to the image's grid."""

    scan: Scan
    frame: Frame
    table: LabelTable
    hints: Hints
    masked: bool  # whether a mask was given or found
    lesion: Lesion | None
    truth: Volume | None  # whole numbers, on the output's grid
    counts: dict[str, int]
    flags: list[Flag]
    channels: list[Channel]
    blank: Bools | None = None  # the zeros that stripping left inside a loose mask
    head: Head | None = None  # if an atlas labels the scan


def marked(conformed: Conformed, settings: Settings, zeros: bool = False) -> Located:
    """Return the scan of the mask, or else of the voxels that are not zero.

    With `zeros`, a voxel that is zero is part of the image, and no background.
    """
    subject, _, table, drawn = conformed
    region, flags = _region(subject, zeros or _zeros_are_drawn(subject.image, drawn, table))
    if not region.any():
        raise nothing_to_label(subject, None)
    if table.is_tissues and subject.mask is None and subject.image.data.ndim == 3:
        region = without_ripples(subject.image, region)
    frame = Frame.around(region, subject.image, settings.plane)
    located = crop(conformed, settings, frame, frame.crop(region))
    return replace(located, flags=flags + located.flags)


def crop(conformed: Conformed, settings: Settings, frame: Frame, mask: Bools) -> Located:
    """Return the scan of a mask in a frame's box, less what is excluded or no number."""
    subject, channels, table, drawn = conformed
    image, layers = subject.image, [subject.image, *subject.channels]
    frame.output  # noqa: B018 (it raises if there is no such slice)
    if not (frame.is_in_box and (sites := np.count_nonzero(mask[frame.window]))):
        raise nothing_to_label(subject, settings.slice if mask.any() else None)
    check_memory(f"{image.name}: labelling {sites:,} voxels", int(sites) * _BYTES_PER_SITE)

    values, lesion = _values(layers, frame), None
    if (covered := _covered(subject, frame, mask, values)) is not None:
        np.copyto(values, 0, where=~covered)
    usable = np.isfinite(values).all(axis=0)
    non_finite = np.count_nonzero(mask & ~usable)
    if subject.mask is None and image.data.dtype.kind == "f":  # the mask may have left some out
        non_finite += np.count_nonzero(~_finite(image)) - np.count_nonzero(
            mask & ~np.isfinite(values[0])
        )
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
    scan = Scan(values, mask, space.ras_spacing(image), frame.window, frame.affine, covered)
    flags = []
    if rois is not None and table.is_tissues and image.data.ndim == 3:
        flags = _check_order(subject.roi, doubt_order(scan, rois))
    hints, masked = Hints(len(table), table.is_tissues, rois, priors), subject.mask is not None
    truth = subject.truth and space.take_slice(subject.truth, frame.plane)
    truth = truth and truth.holding(as_labels(truth))
    return Located(scan, frame, table, hints, masked, lesion, truth, counts, flags, channels)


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


def _many(blank: Bools, region: Bools) -> int:
    """Return the number of blank voxels if they are too many for noise, else 0."""
    count = int(np.count_nonzero(blank))
    return count if count > _STRIPPED * np.count_nonzero(region) else 0


def _finite(volume: Volume) -> Bools:
    if volume.data.dtype.kind != "f":
        return np.ones_like(volume.data, bool, shape=volume.grid)
    finite = np.isfinite(volume.data)
    return np.asarray(finite.all(axis=3)) if finite.ndim == 4 else finite


def _non_zero(volume: Volume) -> Bools:
    return np.asarray(volume.data.any(axis=3)) if volume.data.ndim == 4 else volume.data != 0


def nothing_to_label(subject: Subject, empty_slice: str | None) -> InputError:
    """Return the error that says why no voxel is left."""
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


def _zeros_are_drawn(image: Volume, rois: Volume | None, table: LabelTable) -> bool:
    """Return whether black is a colour like any other, or the ROIs make it a class of no tissue."""
    if rois is None or image.data.ndim == 4:
        return rois is not None
    others = (row for row, label in enumerate(table, 1) if not label.tissue)
    return any(not image.data[rois.data == row].any() for row in others)


def without_ripples(image: Volume, region: Bools) -> Bools:
    """Return the region less the faint ripples that resampling leaves around a stripped brain."""
    some = (slice(None, None, 3),) * 3
    values = image.data[some][region[some]].astype(np.float32)
    if not len(values) or (top := np.quantile(values, 0.99)) <= 0:
        return region
    level = np.quantile(values[values > top / 10], 0.75)
    faint = values[np.abs(values) < level / 100]
    stripped = np.mean(region[some]) < 0.9 or np.count_nonzero(faint < 0) > len(faint) / 4
    rippled = stripped and len(faint) > RIPPLED * len(values)
    return region & (image.data > FAINT * level) if rippled else region


def _check_order(roi: Volume | dict[str, Volume] | None, doubt: str | None) -> list[Flag]:
    """Refuse doubtful tissues that only numbers name. Those that the user named are flagged."""
    if doubt and isinstance(roi, Volume):
        raise InputError(
            f"{roi.name}: {doubt}; paint 1 for CSF, 2 for GM and 3 for WM, or name the classes, "
            "as segments of 3D Slicer or with --roi NAME=FILE"
        )
    return [Flag("roi-order", f"Check the names of the ROIs: {doubt}.")] if doubt else []


def _covered(subject: Subject, frame: Frame, mask: Bools, values: Floats) -> Bools | None:
    """Return where each channel has data: in its view, and not stripped from it. None if all do."""
    covered, first = [np.ones_like(mask)] * math.prod(subject.image.data.shape[3:]), values[0] != 0
    for channel in subject.channels:
        seen = np.ones_like(mask) if channel.opaque is None else frame.crop(channel.opaque)
        bands = values[len(covered) :][: math.prod(channel.data.shape[3:])]
        blank = mask & seen & first & ~(bands.any(axis=0) & np.isfinite(bands).all(axis=0))
        covered += [seen & ~blank if _many(blank, mask) else seen] * len(bands)
    return None if all(each[mask].all() for each in covered[1:]) else np.array(covered)
