"""The way from a file's grid to a Scan's arrays, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mrfseg import space
from mrfseg.arrays import Bools
from mrfseg.volume import Volume

Box = tuple[slice, slice, slice]


@dataclass(frozen=True)
class Frame:
    """A box in an image's RAS-ordered voxels, and perhaps one slice through it."""

    image: Volume
    box: Box
    plane: tuple[int, int] | None  # the slice's RAS axis and its index in the whole image

    @classmethod
    def around(cls, region: Bools, image: Volume, plane: tuple[int, int] | None) -> "Frame":
        """Return the bounding box of a region, given on the image's grid."""
        region = space.ras(image.holding(region))
        used = [np.flatnonzero(region.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        x, y, z = (slice(int(indices[0]), int(indices[-1]) + 1) for indices in used)
        return cls(image, (x, y, z), plane)

    @property
    def output(self) -> Volume:
        """Return the part of the image that is labelled: all of it, or the slice."""
        return space.take_slice(self.image, self.plane)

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

    def paint(self, where: Bools, values: NDArray[Any]) -> Volume:
        """Return the output grid with `values` at the window's voxels `where`, and 0 elsewhere."""
        part = np.zeros(where.shape, values.dtype)
        part[where] = values
        output = self.output
        volume = output.holding(np.zeros(output.grid, values.dtype, order="F"))
        box = self.box if self.plane is None else _pin(self.box, self.plane[0], 0)
        space.ras(volume)[box] = part
        return volume


def _pin(box: Box, axis: int, index: int) -> Box:
    x, y, z = (slice(index, index + 1) if each == axis else box[each] for each in range(3))
    return x, y, z
