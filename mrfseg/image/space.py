"""Matching, turning, slicing and resampling volumes by their place in space."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles
from mrfseg.errors import InputError
from mrfseg.image.volume import Volume

Box = tuple[slice, slice, slice]

TOLERANCE = 0.015  # voxels by which the corners of one grid may differ between files

# For each axis: the axis that it becomes, and -1 if it is reversed.
_AS_STORED = np.array([[0, 1], [1, 1], [2, 1]])
_TRANSPOSED = np.array([[1, 1], [0, 1], [2, 1]])


def orientation(volume: Volume) -> Doubles:
    """Return, for each stored axis, the nearest RAS axis and its direction along it."""
    return _AS_STORED if volume.affine is None else io_orientation(volume.affine)


def ras(volume: Volume) -> NDArray[Any]:
    """Return a view of the voxels in RAS order; without geometry, as they are stored."""
    return apply_orientation(volume.data, orientation(volume))


def ras_spacing(volume: Volume) -> Doubles:
    """Return the voxel size along the axes of `ras(volume)`."""
    return volume.spacing[np.argsort(orientation(volume)[:, 0])]


def take_slice(volume: Volume, plane: tuple[int, int] | None) -> Volume:
    """Return the slice at a RAS axis and index, in its place in space; all of it for None."""
    if plane is None:
        return volume
    turns = orientation(volume)
    axis = list(turns[:, 0]).index(plane[0])
    count, index = volume.grid[axis], plane[1]
    if index >= count:
        raise InputError(
            f"{volume.name}: there is no slice {index} in that plane; choose from 0 to {count - 1}"
        )
    return _slice(volume, axis, index if turns[axis, 1] > 0 else count - 1 - index)


def _slice(volume: Volume, axis: int, index: int) -> Volume:
    where = (slice(None),) * axis + (slice(index, index + 1),)
    shift = np.eye(4)
    shift[axis, 3] = index
    header = volume.header
    if header is not None:
        header = header.copy()
        if header["qform_code"]:
            origin = (header.get_qform() @ shift)[:3, 3]
            header["qoffset_x"], header["qoffset_y"], header["qoffset_z"] = origin
        header["srow_x"], header["srow_y"], header["srow_z"] = (header.get_sform() @ shift)[:3]
    return replace(
        volume,
        data=volume.data[where],
        opaque=None if volume.opaque is None else volume.opaque[where],
        affine=None if volume.affine is None else volume.affine @ shift,
        header=header,
    )


def align(volume: Volume, onto: Volume) -> Volume:
    """Return a view of `volume` in the axis order of `onto`, whose grid it must share.

    Grids match by their place in space, up to flips and permutations of the axes, or by shape
    where either has no place.
    """
    turns = (_by_shape if index_map(volume, onto) is None else _by_place)(volume, onto)
    return replace(
        onto,
        data=apply_orientation(volume.data, turns),
        opaque=None if volume.opaque is None else apply_orientation(volume.opaque, turns),
        palette=volume.palette,
        segments=volume.segments,
        name=volume.name,
    )


def is_same_grid(volume: Volume, onto: Volume) -> bool:
    """Return whether two volumes differ at most in origin and axis order, or have no place."""
    matches = list(_matches(volume, onto))
    same = (_turned_grid(volume, turns) == onto.grid for turns, _ in matches)
    return index_map(volume, onto) is None or any(same)


def crop_or_pad(volume: Volume, onto: Volume) -> Volume | None:
    """Return `volume` on the grid of `onto`, if their voxels coincide wherever both have any.

    The result is 0 beyond the edges of `volume`, and `opaque` within them.
    """
    for turns, offset in _matches(volume, onto):
        if np.abs(offset - (corner := np.rint(offset).astype(int))).max() <= TOLERANCE:
            turned = apply_orientation(volume.data, turns)
            first, last = np.clip([corner, corner + turned.shape[:3]], 0, onto.grid)
            shared = tuple(map(slice, first, last))
            data = np.zeros(onto.grid + turned.shape[3:], turned.dtype, order="F")
            seen = np.zeros(onto.grid, bool, order="F")
            if (last > first).all():
                data[shared] = turned[tuple(map(slice, first - corner, last - corner))]
                seen[shared] = True
            return replace(onto.holding(data), name=volume.name, opaque=seen)
    return None


def bounding_box(region: Bools) -> Box:
    """Return the smallest box around a region that is not empty."""
    footprint = np.asarray(region.any(axis=2))
    profiles = (footprint.any(axis=1), footprint.any(axis=0), region.any(axis=(0, 1)))
    x, y, z = (slice(int(used[0]), int(used[-1]) + 1) for used in map(np.flatnonzero, profiles))
    return x, y, z


def resample(volume: Volume, onto: Volume) -> Volume:
    """Return the nearest voxel of `volume` for each voxel of `onto`, and 0 beyond its edges."""
    matrix = index_map(onto, volume)
    if matrix is None:
        return align(volume, onto)
    from scipy.ndimage import affine_transform

    # A centre midway between two voxels takes the one further right, front or up, so that the
    # result does not depend on how either file is stored.
    matrix[:3, 3] += 1e-3 * orientation(volume)[:, 1]
    data = affine_transform(
        volume.data, matrix, output_shape=onto.grid, order=0, mode="grid-constant"
    )
    return replace(onto.holding(data), name=volume.name)


def index_map(volume: Volume, onto: Volume) -> Doubles | None:
    """Return the affine from one's voxel indices to the other's, if both have a place."""
    if volume.affine is None or onto.affine is None or not (volume.placed and onto.placed):
        return None
    return np.linalg.inv(onto.affine) @ volume.affine


def _has_place(volume: Volume) -> bool:
    return volume.placed and volume.affine is not None


def _by_shape(volume: Volume, onto: Volume) -> Doubles:
    choices = [_AS_STORED]
    if volume.picture != onto.picture:
        # A TIFF, and labels made from one, have their columns first; a PNG has its rows first.
        choices.insert(1 if _has_place(volume) or _has_place(onto) else 0, _TRANSPOSED)
    for turns in choices:
        if _turned_grid(volume, turns) == onto.grid:
            return turns
    raise _other_grid(volume, onto)


def _by_place(volume: Volume, onto: Volume) -> Doubles:
    distances = []
    for turns, offset in _matches(volume, onto):
        if _turned_grid(volume, turns) == onto.grid:
            if np.abs(offset).max() <= TOLERANCE:
                return turns
            distances.append(np.linalg.norm(offset * onto.spacing))
    if not distances:
        raise _other_grid(volume, onto)
    raise InputError(
        f"{volume.name} lies up to {distances[0]:.3g} mm away from {onto.name}, on a grid that is "
        "otherwise the same; check that it belongs to that image, or correct its header"
    )


def _matches(volume: Volume, onto: Volume) -> Iterator[tuple[Doubles, Doubles]]:
    """Yield the turns and the offset, in voxels, that alone lead from one grid to the other."""
    if (first := index_map(volume, onto)) is None:
        return
    maps, header = [first], onto.header
    if header is not None and header["qform_code"] and header["sform_code"]:
        # Where an image's two forms differ, some tools carry only the qform over to a mask.
        maps.append(np.linalg.pinv(header.get_qform()) @ header.get_sform() @ first)
    corners = np.array(list(product(*((0, count - 1) for count in volume.grid))))
    for each in maps:
        turns = io_orientation(each)
        turned = apply_affine(np.linalg.inv(inv_ornt_aff(turns, volume.grid)), corners)
        offsets = apply_affine(each, corners) - turned
        if np.ptp(offsets, axis=0).max() <= 2 * TOLERANCE:
            yield turns, offsets.mean(axis=0)


def _turned_grid(volume: Volume, turns: Doubles) -> tuple[int, ...]:
    return tuple(volume.grid[axis] for axis in np.argsort(turns[:, 0]))


def _other_grid(volume: Volume, onto: Volume) -> InputError:
    first, second = (" x ".join(map(str, each.grid)) for each in (volume, onto))
    return InputError(
        f"{volume.name} ({first} voxels) is not on the grid of {onto.name} ({second}); "
        "resample it onto that grid"
    )
