"""What voxels mean: intensities, a region or labels, however they were stored."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools
from mrfseg.errors import InputError
from mrfseg.image.volume import Volume

_ROUNDING = 0.1  # how far scaled storage may move a label from its whole number
_FULL = {1: (0.9, 1.5), 255: (230, 380)}  # a binary mask's heights, and their peaks after a spline
_EVEN = 0.02  # most of such a mask is this near its height; no tissue of a stripped scan is
_FAINT = 3  # an interpolated 8-bit edge has values below this, which labels do not
_FEW = 16  # 8-bit values that are this few may be labels, as in 85, 170 and 255


def as_intensities(volume: Volume) -> Volume:
    """Return an image with any palette applied."""
    if volume.palette is None:
        return volume
    colours = volume.palette[volume.data]
    grey = (colours == colours[..., :1]).all()
    return replace(volume, data=colours[..., 0] if grey else colours, palette=None)


def as_contrasts(volume: Volume) -> list[Volume]:
    """Return the images in a file: one, which may be in colour, or each of ImageJ's channels."""
    if not (volume.contrasts and volume.data.ndim == 4):
        return [as_intensities(volume)]
    first, *others = (volume.holding(band) for band in np.moveaxis(volume.data, 3, 0))
    return [first, *(replace(each, name=f"{each.name} ({n})") for n, each in enumerate(others, 2))]


def as_region(volume: Volume) -> Bools:
    """Return the voxels that a mask marks: those that are visible, finite and not zero.

    A binary mask whose edge was blurred, by interpolation or JPEG, is cut at half its height.
    """
    data = as_intensities(volume).data
    if data.ndim == 4:
        data = data.max(axis=3)
    if volume.palette is not None and data.all():  # no black, so index 0 is the background
        data = volume.data
    region = _marked(data)
    if volume.opaque is None or volume.opaque.all():
        return region
    return region & volume.opaque if region[volume.opaque].any() else volume.opaque


def _marked(data: NDArray[Any]) -> Bools:
    region = (data != 0) & np.isfinite(data)
    heights = data.ravel("K")[region.ravel("K")]
    if not heights.size or heights.min() == (peak := float(heights.max())):
        return region
    for top in (top for top, (low, high) in _FULL.items() if low < peak < high):
        flat = np.abs(heights / top - 1) < _EVEN
        binary = heights[flat].sum(dtype=float) > heights.sum(dtype=float) / 2
        if binary and (top == 1 or heights.min() < _FAINT or len(np.unique(heights)) > _FEW):
            return region & (data > top / 2)
    return region


def as_labels(volume: Volume) -> NDArray[Any]:
    """Return a label map as whole numbers, with 0 for NaN and for transparent pixels."""
    data = volume.data
    if data.ndim == 4:
        raise InputError(
            f"{volume.name} holds colours, not labels; save it as a grey or palette image"
        )
    if data.dtype.kind == "f":
        data = np.nan_to_num(data, posinf=0, neginf=0)
        whole = np.rint(data)
        if (between := np.abs(data - whole) > _ROUNDING).any():
            raise InputError(
                f"{volume.name} holds values such as {data[between][0]:.4g}, so it is interpolated "
                "or no label map; resample labels with nearest-neighbour interpolation"
            )
        data = whole.astype(np.int32)
    return data if volume.opaque is None else data * volume.opaque
