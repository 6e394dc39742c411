"""A scan: one subject's channels as plain arrays, and the way from its file's grid and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from nibabel.orientations import inv_ornt_aff
from numpy.typing import DTypeLike, NDArray

from mrfseg._arrays import Bools, Doubles, Floats
from mrfseg.image import space
from mrfseg.image.space import Box
from mrfseg.image.volume import Volume


@dataclass(frozen=True)
class Scan:
    """Arrays in RAS axis order and C layout, cropped to the mask's bounding box.

    Nothing downstream can therefore depend on how a file was oriented or padded.
    """

    values: Floats  # (channels, x, y, z); finite, and 0 outside the mask
    mask: Bools  # the voxels that may be used, lesions left out
    spacing: Doubles  # (3,), millimetres
    window: tuple[slice, slice, slice] = (slice(None),) * 3  # the part to label: all, or a slice
    affine: Doubles | None = None  # from indices to RAS millimetres, if it has a place in space
    # (channels, x, y, z): False where a channel has no data, and its value is 0. None without gaps.
    covered: Bools | None = None

    @property
    def sites(self) -> Bools:
        """Return the voxels to label. Per-site arrays list them in C order."""
        return self.mask[self.window]

    @property
    def is_cut(self) -> bool:
        """Return whether one slice of a volume is labelled."""
        return self.sites.shape != self.mask.shape

    def at_sites(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return the value of each site, from an array of the mask's shape."""
        return array[self.window][self.sites]


@dataclass(frozen=True)
class Frame:
    """A box in an image's RAS-ordered voxels, and perhaps one slice through it."""

    image: Volume
    box: Box
    plane: tuple[int, int] | None  # the slice's RAS axis and its index in the whole image

    @classmethod
    def around(cls, region: Bools, image: Volume, plane: tuple[int, int] | None) -> "Frame":
        """Return the bounding box of a region, given on the image's grid."""
        return cls(image, space.bounding_box(space.ras(image.holding(region))), plane)

    @property
    def output(self) -> Volume:
        """Return the part of the image that is labelled: all of it, or the slice."""
        return space.take_slice(self.image, self.plane)

    @property
    def affine(self) -> Doubles | None:
        """Return the map from the box's indices to RAS millimetres, if there is one."""
        if self.image.affine is None or not self.image.placed:
            return None
        turned = self.image.affine @ inv_ornt_aff(space.orientation(self.image), self.image.grid)
        return turned @ from_matvec(np.eye(3), [each.start for each in self.box])

    @property
    def is_in_box(self) -> bool:
        """Return whether the slice, if there is one, passes through the box."""
        return (
            not self.plane
            or self.box[self.plane[0]].start <= self.plane[1] < self.box[self.plane[0]].stop
        )

    @property
    def window(self) -> Box:
        """Return the part of the box that is labelled."""
        if self.plane is None:
            return (slice(None),) * 3
        axis, index = self.plane
        return _pin((slice(None),) * 3, axis, index - self.box[axis].start)

    def crop(self, data: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
        """Return a C-ordered copy of the box, from an array on the image's grid."""
        return np.array(space.ras(self.image.holding(data))[self.box], dtype, order="C")

    def paint(self, where: Bools, values: NDArray[Any], rest: float = 0) -> Volume:
        """Return the output grid with `values` at the window's voxels `where`, else `rest`."""
        part = np.full(where.shape, rest, values.dtype)
        part[where] = values
        return self.place(part, rest)

    def place(self, part: NDArray[Any], rest: float = 0) -> Volume:
        """Return the output grid with an array in the window, and `rest` around it."""
        output = self.output
        volume = output.holding(np.zeros(output.grid, part.dtype, order="F"))
        if rest:
            volume.data[...] = rest
        box = self.box if self.plane is None else _pin(self.box, self.plane[0], 0)
        space.ras(volume)[box] = part
        return volume


def _pin(box: Box, axis: int, index: int) -> Box:
    x, y, z = (slice(index, index + 1) if each == axis else box[each] for each in range(3))
    return x, y, z
