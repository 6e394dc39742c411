"""An image together with its place in space."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mrfseg.arrays import Bools, Doubles, Labels

if TYPE_CHECKING:
    from nibabel import Nifti1Image

_PLACEMENT = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "xyzt_units"),
)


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
        return replace(self, data=data, palette=None, opaque=None)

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
