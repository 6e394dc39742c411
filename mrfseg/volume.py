"""An image together with its place in space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg.arrays import Doubles


@dataclass(frozen=True)
class Volume:
    """Voxels on three spatial axes; a slice is one voxel thick, and colour adds a fourth axis."""

    data: NDArray[Any]
    affine: Doubles | None = None  # voxel indices to RAS millimetres; None without geometry
    name: str = "array"  # what messages call it
    header: Any = None  # the NIfTI header it came with, whose forms and units outputs copy
    picture: bool = False  # from a PNG or JPEG: the axes are rows and columns

    @property
    def spacing(self) -> Doubles:
        """Return the voxel size along each axis, in millimetres."""
        if self.affine is None:
            return np.ones(3)
        return np.linalg.norm(self.affine[:3, :3], axis=0)
