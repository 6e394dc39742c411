"""The image that an atlas is fitted to, and samples of its voxels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Doubles, Floats, Labels
from mrfseg.errors import InputError

BLANK_FACE = 0.12  # past a face of the box that holds less image than this, there is only air


class Sample(NamedTuple):
    """Voxels of a target, in C order."""

    points: Floats  # (voxels, 3): indices, which may lie beyond the image
    values: Floats  # 0 there, and where the image is blank

    def where(self, chosen: Bools | slice) -> "Sample":
        """Return some of the voxels."""
        return Sample(np.ascontiguousarray(self.points[chosen]), self.values[chosen])


@dataclass(frozen=True, eq=False)
class Target:
    """An image in RAS order, cropped to what is not zero."""

    image: NDArray[Any]
    affine: Doubles  # from indices to RAS millimetres
    labelled: bool = False  # whether the values are the atlas's classes, and no intensities

    @property
    def spacing(self) -> Doubles:
        """Return the voxel size."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @cached_property
    def blank_faces(self) -> Bools:
        """Return, (2, axes), which faces the head ends at, and is not cut off by."""
        faces = [[np.moveaxis(self.image, axis, 0)[end] for axis in range(3)] for end in (0, -1)]
        return np.array([[np.mean(np.abs(face) > 0) < BLANK_FACE for face in row] for row in faces])

    def extent(self, margin: float) -> tuple[Doubles, Doubles]:
        """Return the box of indices that says something, with so many millimetres of the air."""
        low, high = np.rint(margin / self.spacing) * self.blank_faces
        return -low, self.image.shape + high

    def at(self, points: Floats) -> Sample:
        """Return the voxels at some indices."""
        index = points.T.astype(np.intp)
        held = [
            np.clip(along, 0, size - 1) for along, size in zip(index, self.image.shape, strict=True)
        ]
        inside = (held[0] == index[0]) & (held[1] == index[1]) & (held[2] == index[2])
        with np.errstate(over="ignore"):
            values = self.image[*held].astype(np.float32)
        return Sample(points, np.where(inside & np.isfinite(values), values, 0))


def scatter(low: Doubles, high: Doubles, steps: Doubles) -> Floats:
    """Return one index from each cell of a grid over a box, (x, y, z, 3)."""
    counts = np.maximum(np.ceil((high - low) / steps), 1).astype(int)
    points = np.random.default_rng(0).random((*counts, 3), np.float32)
    for axis, index in enumerate(np.indices(counts.tolist(), np.float32, sparse=True)):
        points[..., axis] = (points[..., axis] + index) * ((high - low) / counts)[axis] + low[axis]
    return np.floor(points, out=points)


def from_zero(values: Floats, zero: float) -> Floats:
    """Return positive intensities above a level, and 0 for blank voxels."""
    return np.where(values == 0, 0, np.maximum(values - np.float32(zero), np.float32(1e-30)))


def zero_of(values: Floats) -> float:
    """Return the level of no signal: 0, unless many intensities are negative."""
    return min(float(np.quantile(values[values != 0], 0.005)), 0.0)


class Binning(NamedTuple):
    """Equal bins from 0 up to `top`, after a first one for blank voxels."""

    size: int
    top: float
    blur: float  # the deviation, in bins, by which histograms are smoothed

    def bins(self, values: Floats) -> Labels:
        """Return each voxel's bin."""
        scaled = np.minimum(values * np.float32((self.size - 1) / self.top), self.size - 2)
        return scaled.astype(np.uint8) + (values > 0)

    @property
    def smoothing(self) -> Doubles:
        """Return the matrix that spreads counts over similar bins."""
        near = np.exp(-0.5 * (np.subtract.outer(*[np.arange(self.size)] * 2) / self.blur) ** 2)
        near[0], near[:, 0], near[0, 0] = 0, 0, 1
        return near / near.sum(axis=0)


class Misfit(InputError):
    """An atlas does not fit an image."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"the atlas does not fit: {reason}. If it is an MRI of an animal, a specimen, a thin "
            "slab or another organ, add --atlas none, with a --mask unless it is stripped"
        )
