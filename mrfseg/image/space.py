"""Matching, turning, slicing and resampling volumes by their place in space."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from numpy.typing import NDArray

from mrfseg._arrays import Doubles
from mrfseg.errors import InputError
from mrfseg.image.volume import Volume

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
    index_map = _index_map(volume, onto)
    turns = _by_shape(volume, onto) if index_map is None else _by_place(volume, onto, index_map)
    return replace(
        onto,
        data=apply_orientation(volume.data, turns),
        opaque=None if volume.opaque is None else apply_orientation(volume.opaque, turns),
        palette=volume.palette,
        name=volume.name,
    )


def slice_at(volume: Volume, onto: Volume) -> Volume:
    """Return the slice of `volume` in which `onto` lies, if `onto` is one; else all of it."""
    index_map = _index_map(volume, onto)
    if index_map is None or onto.grid.count(1) != 1:
        return volume
    axis = list(io_orientation(index_map)[:, 0]).index(onto.grid.index(1))
    index = round(np.linalg.inv(index_map)[axis, 3])
    return _slice(volume, axis, index) if 0 <= index < volume.grid[axis] else volume


def resample(volume: Volume, onto: Volume) -> Volume:
    """Return the nearest voxel of `volume` for each voxel of `onto`, and 0 beyond its edges."""
    index_map = _index_map(onto, volume)
    if index_map is None:
        return align(volume, onto)
    from scipy.ndimage import affine_transform

    # A centre midway between two voxels takes the one further right, front or up, so that the
    # result does not depend on how either file is stored.
    index_map[:3, 3] += 1e-3 * orientation(volume)[:, 1]
    data = affine_transform(
        volume.data, index_map, output_shape=onto.grid, order=0, mode="grid-constant"
    )
    return replace(onto.holding(data), name=volume.name)


def _index_map(volume: Volume, onto: Volume) -> Doubles | None:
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


def _by_place(volume: Volume, onto: Volume, index_map: Doubles) -> Doubles:
    index_maps, header = [index_map], onto.header
    if header is not None and header["qform_code"] and header["sform_code"]:
        # Where an image's two forms differ, some tools carry only the qform over to a mask.
        index_maps.append(np.linalg.pinv(header.get_qform()) @ header.get_sform() @ index_map)
    corners = np.array(list(product(*((0, count - 1) for count in volume.grid))))
    offsets = []
    for each in index_maps:
        turns = io_orientation(each)
        if _turned_grid(volume, turns) == onto.grid:
            wanted = apply_affine(np.linalg.inv(inv_ornt_aff(turns, volume.grid)), corners)
            errors = apply_affine(each, corners) - wanted
            if np.abs(errors).max() <= TOLERANCE:
                return turns
            offsets.append(np.linalg.norm(errors * onto.spacing, axis=1).max())
    if not offsets:
        raise _other_grid(volume, onto)
    raise InputError(
        f"{volume.name} lies up to {offsets[0]:.3g} mm away from {onto.name}; "
        "resample it onto that image's grid, or correct its header"
    )


def _turned_grid(volume: Volume, turns: Doubles) -> tuple[int, ...]:
    return tuple(volume.grid[axis] for axis in np.argsort(turns[:, 0]))


def _other_grid(volume: Volume, onto: Volume) -> InputError:
    first, second = (" x ".join(map(str, each.grid)) for each in (volume, onto))
    return InputError(
        f"{volume.name} ({first} voxels) is not on the grid of {onto.name} ({second}); "
        "resample it onto that grid"
    )
