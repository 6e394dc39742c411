"""An image together with its place in space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mrfseg._arrays import Bools, Doubles, Labels
from mrfseg.errors import InputError
from mrfseg.jit.machine import check_memory

if TYPE_CHECKING:
    from nibabel import Nifti1Image

MAX_VOXELS = 1 << 30  # 1024 cubed; a 256 mm field of view at 0.3 mm is 853 cubed
_POSSIBLE = (0.004, 200)  # the longest side of a voxel that any scanner makes, in millimetres
_WORKING_BYTES = 7  # per voxel of the grid, beside the image: masks, labels and one float map
_PLACEMENT = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "xyzt_units"),
)


class Segment(NamedTuple):
    """A region that its file names: the voxels of one value in one layer."""

    name: str
    layer: int
    value: int


@dataclass(frozen=True)
class Volume:
    """Voxels on three spatial axes; a slice is one voxel thick, and colour adds a fourth axis."""

    data: NDArray[Any]
    affine: Doubles | None = None  # voxel indices to RAS millimetres; None without geometry
    name: str = "array"  # what messages call it
    header: Any = None  # the NIfTI header it came with, whose forms and units outputs copy
    picture: bool = False  # from a PNG or JPEG: the axes are rows and columns
    placed: bool = True  # False where the affine gives the voxel size but no place in space
    axes: int = 3  # how many axes it came with, colour aside: 2 for (x, y), 4 for (x, y, z, 1)
    palette: Labels | None = None  # (256, 3): the colours of a picture whose data are indices
    opaque: Bools | None = None  # the voxels that a picture's alpha leaves visible
    contrasts: bool = False  # whether a fourth axis holds further contrasts, and no colours
    segments: tuple[Segment, ...] = ()  # 3D Slicer's; several layers add a fourth axis

    @property
    def grid(self) -> tuple[int, ...]:
        """Return the number of voxels along each spatial axis."""
        return self.data.shape[:3]

    @property
    def spacing(self) -> Doubles:
        """Return the voxel size along each axis, in millimetres."""
        if self.affine is None:
            return np.ones(3)
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float | None:
        """Return the volume of one voxel in millilitres, if it is known."""
        if self.affine is None:
            return None
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def holding(self, data: NDArray[Any]) -> "Volume":
        """Return other voxels on the same grid."""
        return replace(self, data=data, palette=None, opaque=None, segments=())

    def to_array(self) -> NDArray[Any]:
        """Return the voxels with as many axes as the input had."""
        shape = self.grid[:2] if self.axes == 2 else self.grid + (1,) * (self.axes - 3)
        return self.data.reshape(shape + self.data.shape[3:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.to_array(), dtype, copy=copy)

    def to_nibabel(self) -> "Nifti1Image":
        """Return an unscaled NIfTI image with the input's qform, sform, codes and units."""
        import nibabel

        data = self.to_array() if self.axes == 2 else self.data
        data = data.view(np.uint8) if data.dtype == bool else data
        second = isinstance(self.header, nibabel.Nifti2Header) or max(self.grid) >= 1 << 15
        kind = nibabel.Nifti2Image if second else nibabel.Nifti1Image
        header = kind.header_class()
        header.set_data_dtype(data.dtype)
        header.set_data_shape(data.shape)
        if self.header is not None:
            for field in _PLACEMENT:
                header[field] = self.header[field]
            header["pixdim"][:4] = self.header["pixdim"][:4]
        elif self.affine is not None:
            header.set_xyzt_units("mm")
            header["pixdim"][1:4] = self.spacing
            if self.placed:
                header.set_qform(self.affine, "scanner")
                header.set_sform(self.affine, "scanner")
        image = kind(data, header.get_best_affine(), header)
        image.header["pixdim"] = header["pixdim"]  # nibabel forgets the thickness of a 2-D image
        return image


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
        _check_scale(affine, grid, name)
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


def _check_scale(affine: Doubles, grid: tuple[int, ...], name: str) -> None:
    sizes = np.linalg.norm(affine[:3, :3], axis=0)[np.greater(grid, 1)]
    if sizes.size and not _POSSIBLE[0] < sizes.max() < _POSSIBLE[1]:
        raise InputError(
            f"{name}: its header gives voxels of {' x '.join(f'{each:g}' for each in sizes)} mm, "
            "which no scan has; correct its unit of length (metres, millimetres or microns)"
        )


def check_shape(name: str, shape: Sequence[int], itemsize: int) -> None:
    """Refuse a shape that is no single volume or slice, or is too large to segment here."""
    shape = [int(count) for count in shape]
    size = " x ".join(map(str, shape))
    if len(shape) < 2 or min(shape) < 1:
        raise InputError(f"{name}: its shape ({size}) is not that of a 2-D or 3-D image")
    if (volumes := math.prod(shape[3:])) > 1:
        raise InputError(
            f"{name} is a time series or a set of {volumes} volumes; extract one or average them "
            "(fslroi, fslmaths -Tmean), and give further contrasts with --channel"
        )
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{name}: {size} voxels is past the limit of {MAX_VOXELS:,}; "
            "crop or downsample it, or check that its header is sound"
        )
    check_memory(f"{name}: a grid of {size}", math.prod(shape) * (itemsize + _WORKING_BYTES))
