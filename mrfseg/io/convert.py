"""Arrays as readers find them, made into Volumes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mrfseg.arrays import Doubles
from mrfseg.errors import InputError
from mrfseg.io.limits import check_shape
from mrfseg.volume import Volume


def from_array(array: ArrayLike, name: str, colour: bool = False) -> Volume:
    """Return a Volume without geometry. With `colour`, a third axis of 3 or 4 is RGB or RGBA.

    The masked voxels of a masked array are left out, like a picture's transparent ones.
    """
    data = np.asarray(array)
    check_shape(name, data.shape, 0)
    colour = colour and data.shape[2:] in ((3,), (4,))
    volume = as_volume(data[..., :3] if colour else data, None, name, colour=colour)
    if colour and data.shape[2] == 4:
        return replace(volume, opaque=data[..., 3:] > 0)
    if isinstance(array, np.ma.MaskedArray):
        hidden = np.ma.getmaskarray(array).reshape(*volume.grid, -1)
        return replace(volume, opaque=~hidden[..., 0])
    return volume


def as_volume(
    data: NDArray[Any], affine: Doubles | None, name: str, *, colour: bool = False, **fields: Any
) -> Volume:
    """Return a Volume of real, native numbers on three axes. With `colour`, bands come last."""
    if data.dtype.kind not in "buif":
        remedy = "its magnitude" if data.dtype.kind == "c" else "an image of real numbers"
        raise InputError(f"{name} holds {data.dtype.name} values; give {remedy}")
    data = data.astype(data.dtype.newbyteorder("="), copy=False)
    if colour and (data == data[..., :1]).all():
        data, colour = data[..., 0], False
    axes = data.ndim - colour
    grid = (*data.shape[:axes], 1)[:3]
    if affine is not None:
        affine = _sound_affine(affine, grid, name)
    return Volume(data.reshape(grid + data.shape[axes:]), affine, name, axes=axes, **fields)


def _sound_affine(affine: Doubles, grid: tuple[int, ...], name: str) -> Doubles:
    """Return an invertible affine. A slice stored without a thickness gets 1 mm."""
    affine = np.array(affine, float)
    steps = affine[:3, :3].T
    if np.isfinite(affine).all():
        for axis in range(3):
            if grid[axis] == 1 and not steps[axis].any():
                normal = np.cross(steps[axis - 2], steps[axis - 1])
                steps[axis] = normal / (np.linalg.norm(normal) or 1)
        if np.linalg.matrix_rank(steps) == 3:
            return affine
    raise InputError(f"{name}: its voxel size or orientation is zero or NaN; correct its header")
