"""A subject's images, and what the voxels of each kind of image mean."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg.arrays import Bools
from mrfseg.errors import InputError
from mrfseg.volume import Volume

_ROUNDING = 0.1  # how far scaled storage may move a label from its whole number
_FEW = 16  # 8-bit values that are this few may be labels, as in 85, 170 and 255


@dataclass(frozen=True)
class Subject:
    """Images of one head, on one grid up to flips and permutations of the axes."""

    image: Volume
    mask: Volume | None = None
    roi: Volume | dict[str, Volume] | None = None  # one label map, or a mask for each class name
    exclude: Volume | None = None
    channels: tuple[Volume, ...] = ()
    priors: dict[str, Volume] = field(default_factory=dict)
    truth: Volume | None = None


def as_intensities(volume: Volume) -> Volume:
    """Return an image with any palette applied."""
    if volume.palette is None:
        return volume
    colours = volume.palette[volume.data]
    grey = (colours == colours[..., :1]).all()
    return replace(volume, data=colours[..., 0] if grey else colours, palette=None)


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
    if 0.9 < peak < 1.5 or 230 < peak < 380:  # 1 or 255, with a spline's overshoot
        top = 1 if peak < 1.5 else 255
        flat = np.abs(heights / top - 1) < 0.02  # no tissue of a stripped scan is this even
        binary = heights[flat].sum(dtype=float) > heights.sum(dtype=float) / 2
        if binary and (top == 1 or heights.min() < 3 or len(np.unique(heights)) > _FEW):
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
