"""From a subject's files to the arrays that the later stages work on."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfseg import space
from mrfseg.arrays import Bools, Floats
from mrfseg.errors import Flag, InputError
from mrfseg.io.limits import check_memory
from mrfseg.pipeline.frame import Frame
from mrfseg.pipeline.rois import bind_priors, bind_rois
from mrfseg.pipeline.subject import Subject, as_intensities, as_labels, as_region
from mrfseg.scan import Scan
from mrfseg.settings import Settings
from mrfseg.volume import Volume

_BYTES_PER_SITE = 100  # the least that any model and solver take
_STRIPPED = 0.01  # an image with more zeros than this share of the mask was stripped more tightly


class Lesion(NamedTuple):
    """The excluded voxels among those that are labelled."""

    where: Bools  # in the scan's window
    values: Floats  # (channels, voxels), the finite ones


@dataclass(frozen=True)
class Prepared:
    """A Scan, and what else it takes to turn labels for its sites into a Segmentation."""

    scan: Scan
    frame: Frame
    lesion: Lesion | None
    truth: Volume | None  # whole numbers, on the output's grid
    counts: dict[str, int]
    flags: list[Flag]


def prepare(subject: Subject, settings: Settings) -> Prepared:
    """Match a subject's files, check them, and crop them to the mask in RAS order."""
    image = as_intensities(subject.image)
    layers = [image, *(as_intensities(space.align(each, image)) for each in subject.channels)]
    region, flags = _region(subject, layers, settings)
    if not space.take_slice(image.holding(region), settings.plane).data.any():
        raise _nothing_to_label(subject, settings.slice if region.any() else None)
    frame = Frame.around(region, image, settings.plane)
    mask = frame.crop(region)
    sites = np.count_nonzero(mask[frame.window])
    check_memory(f"{image.name}: labelling {sites:,} voxels", int(sites) * _BYTES_PER_SITE)

    values, lesion = _values(layers, frame), None
    usable = np.isfinite(values).all(axis=0)
    non_finite = np.count_nonzero(mask & ~usable)
    if subject.mask is None:  # the default mask has already left out the image's own
        non_finite += region.size - np.count_nonzero(_finite(image))
    if subject.exclude is not None:
        excluded = frame.crop(as_region(space.align(subject.exclude, image))) & mask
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
    rois, names = None, dict[int, str]()
    if subject.roi is not None:
        rois, names, counts["roi_outside_mask"] = bind_rois(subject.roi, frame, mask)
    priors = bind_priors(subject.priors, frame, mask)
    spacing, masked = space.ras_spacing(image), subject.mask is not None
    scan = Scan(values, mask, spacing, frame.window, rois, names, priors, masked)
    return Prepared(scan, frame, lesion, _truth(subject.truth, frame), counts, flags)


def _region(subject: Subject, layers: list[Volume], settings: Settings) -> tuple[Bools, list[Flag]]:
    """Return the voxels to segment on the image's grid, lesions included."""
    image, flags = layers[0], []
    if subject.mask is not None:
        region = as_region(space.align(subject.mask, image))
        if settings.model != "label-cost" and (count := _many(region & ~_non_zero(image), region)):
            message = f"The image is zero in {count:,} voxels of the mask, which still get a label."
            flags.append(Flag("loose-mask", message))
    elif settings.model == "label-cost":
        region = _finite(image)
    else:
        region = _finite(image) & _non_zero(image)
        for channel in layers[1:]:
            blank = region & ~_non_zero(channel)
            if count := _many(blank, region):
                region &= ~blank
                message = f"{count:,} voxels were left out because {channel.name} is zero there."
                flags.append(Flag("channel-coverage", message))
    return region if image.opaque is None else region & image.opaque, flags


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


def _truth(truth: Volume | None, frame: Frame) -> Volume | None:
    if truth is None:
        return None
    truth = space.take_slice(space.align(truth, frame.image), frame.plane)
    return truth.holding(as_labels(truth))
