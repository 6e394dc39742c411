"""Bringing a volume onto another's grid, in the way that suits what it holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats
from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.values import as_intensities, as_labels, as_region
from mrfseg.image.volume import Volume
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.threads import parallel, spans


def bring_labels(volume: Volume, onto: Volume) -> Volume:
    """Return a label map on the grid of `onto`, by nearest neighbour."""
    return _bring(volume, onto, lambda: space.resample(volume.holding(as_labels(volume)), onto))


def bring_mask(volume: Volume, onto: Volume) -> Volume:
    """Return a mask on the grid of `onto`: the voxels that it covers at least half of."""

    def interpolated() -> Volume:
        shares = interpolate(volume.holding(as_region(volume)), onto)
        return shares.holding(shares.data >= 0.5)

    return _bring(volume, onto, interpolated)


def bring_map(volume: Volume, onto: Volume) -> Volume:
    """Return a probability map on the grid of `onto`, by linear interpolation."""
    return _bring(volume, onto, lambda: interpolate(as_intensities(volume), onto))


def _bring(volume: Volume, onto: Volume, interpolated: Callable[[], Volume]) -> Volume:
    if space.is_same_grid(volume, onto):
        return space.align(volume, onto)
    brought = space.crop_or_pad(volume, onto) or interpolated()
    if volume.data.any() and not brought.data.any():
        raise InputError(
            f"{volume.name} marks nothing within the field of view of {onto.name}; "
            "check that it belongs to that image, or correct its header"
        )
    return brought.holding(brought.data)


def interpolate(volume: Volume, onto: Volume, stripped: bool = False) -> Volume:
    """Return trilinear values on the grid of `onto`. They are `opaque` in the field of view.

    Voxels much finer than the grid's are averaged first. With `stripped`, 0 and NaN mean that
    there is no data, and are not mixed into their neighbours.
    """
    index_map = space.index_map(onto, volume)
    assert index_map is not None
    reach = np.linalg.norm(index_map[:3, :3] * np.greater(onto.grid, 1), axis=1)
    factors = np.clip((reach + 0.25).astype(int), 1, volume.grid)
    index_map = np.linalg.inv(binning(factors)) @ index_map
    axes = np.argsort(np.abs(volume.data.strides[:3]))[::-1]  # both arrays are walked as stored
    matrix = np.ascontiguousarray(index_map[axes][:, [2, 1, 0, 3]])
    bands = volume.data.reshape(*volume.grid, -1)
    values = np.zeros((bands.shape[3], *onto.grid[::-1]), np.float32)
    seen = np.zeros(onto.grid[::-1], bool)
    for band, out in zip(np.moveaxis(bands, 3, 0), values, strict=True):
        if not (finite := np.isfinite(band)).all():
            band = np.where(finite, band, 0)
        source = binned(band, factors)
        if stripped and factors.max() > 1:
            share = binned(band != 0, factors)
            source *= (share >= 0.5) / np.maximum(share, 0.5)
        work = partial(
            _fill, np.ascontiguousarray(source.transpose(axes)), matrix, stripped, out, seen
        )
        parallel(work, spans(len(out), 8))
    data = values.T.reshape(onto.grid + volume.data.shape[3:])
    return replace(onto.holding(data), name=volume.name, opaque=seen.T)


def binned(data: NDArray[Any], factors: Sequence[int] | NDArray[Any]) -> Floats:
    """Return the means of whole blocks of voxels."""
    for axis in np.argsort(np.abs(data.strides))[::-1]:  # long runs first, while the data is large
        along, factor = np.moveaxis(data, axis, 0), factors[axis]
        if factor > 1:
            along = along[: len(along) // factor * factor]
            total = np.add(along[::factor], along[1::factor], dtype=np.float32)
            for offset in range(2, factor):
                total += along[offset::factor]
            data = np.moveaxis(total, 0, axis)
    if (count := np.prod(factors)) > 1:
        data /= np.float32(count)
    return data.astype(np.float32, copy=False)


def blurred(values: Floats, widths: Doubles) -> Floats:
    """Return the convolution with a Gaussian of these deviations in voxels, whose peak is 1."""
    for width in widths:
        places = np.arange(len(values), dtype=np.float32) / np.float32(width)
        gaussian = np.exp(-0.5 * np.minimum((places - places[:, None]) ** 2, 36))
        values = np.tensordot(values, gaussian, (0, 0))  # which brings the next axis to the front
    return values


def binning(factors: NDArray[Any]) -> Doubles:
    """Return the affine from a block's indices to those of the voxel at its centre."""
    return from_matvec(np.diag(factors).astype(float), (factors - 1) / 2)


@inline
def _neighbours(place: float, count: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """Return the voxel nearest to a place, the next nearest, and that one's weight."""
    near = min(int(place + 0.5), count - 1)
    other = min(near + 1, count - 1) if place > near else max(near - 1, 0)
    return np.uint64(near), np.uint64(other), np.float32(abs(place - near))


@kernel
def _fill(
    source: Floats, matrix: Doubles, stripped: bool, out: Floats, seen: Bools, start: int, stop: int
) -> None:
    """out(v) = sum of w(u) source(u) / sum of w(u), over the 8 voxels u around `matrix @ v`.

    The weights w are trilinear. If `stripped`, they leave out zeros, unless the nearest u is one.
    """
    (nx, ny, nz), one = source.shape, np.float32(1)
    dx, dy, dz = matrix[0, 2], matrix[1, 2], matrix[2, 2]
    for i in range(start, stop):
        for j in range(out.shape[1]):
            x_start = matrix[0, 0] * i + matrix[0, 1] * j + matrix[0, 3]
            y_start = matrix[1, 0] * i + matrix[1, 1] * j + matrix[1, 3]
            z_start = matrix[2, 0] * i + matrix[2, 1] * j + matrix[2, 3]
            for k in range(out.shape[2]):
                x, y, z = x_start + dx * k, y_start + dy * k, z_start + dz * k
                if not (-0.5 <= x <= nx - 0.5 and -0.5 <= y <= ny - 0.5 and -0.5 <= z <= nz - 0.5):
                    continue
                seen[i, j, k] = True
                x0, x1, fx = _neighbours(x, nx)
                y0, y1, fy = _neighbours(y, ny)
                z0, z1, fz = _neighbours(z, nz)
                if stripped and source[x0, y0, z0] == 0:
                    continue
                total = lost = np.float32(0)
                for a, wx in ((x0, one - fx), (x1, fx)):
                    for b, wy in ((y0, one - fy), (y1, fy)):
                        near, far = source[a, b, z0], source[a, b, z1]
                        total += wx * wy * (near + fz * (far - near))
                        if near == 0 or far == 0:
                            lost += wx * wy * ((one - fz) * (near == 0) + fz * (far == 0))
                out[i, j, k] = total / (one - lost) if stripped else total
