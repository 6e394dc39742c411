"""From a mask to sites, their neighbours and the weights between them."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg._arrays import Bools, Floats, Indices, Ints
from mrfseg.errors import InputError
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans

# By dimension and neighbour count: along how many axes a step may move.
_STEP_AXES = {2: {4: 1, 8: 2}, 3: {6: 1, 18: 2, 26: 3}}


class Lattice(NamedTuple):
    """The voxels of a mask, numbered in C order.

    Direction `d` is opposite to direction `-1 - d`. The first half of the directions lead to
    earlier sites and the second half to later ones.
    """

    neighbours: Ints  # (sites, directions); -1 outside the mask
    weights: Floats  # (directions,): the smallest spacing over the distance between centres
    offsets: Ints  # (directions, axes): each step in voxels
    positions: Ints  # (sites,): each site's index in the flattened mask
    shape: Ints  # (axes,): the mask's shape
    span: int  # no two neighbours' numbers differ by more

    @property
    def dimensions(self) -> int:
        """Return 3 for a volume, and 2 for a slice or anything else."""
        return max(int(self.offsets.any(axis=0).sum()), 2)

    def among(self, neighbours: int) -> Bools:
        """Return which directions lead to the nearest so many neighbours."""
        return np.count_nonzero(self.offsets, axis=1) <= _step_axes(self.dimensions, neighbours)


def grid_lattice(
    mask: ArrayLike, neighbours: int | None = None, spacing: ArrayLike = 1.0
) -> Lattice:
    """Return the lattice of a 2-D or 3-D mask; by default, neighbours share a face.

    An axis one voxel long takes no part, so a slice may keep its three axes.
    """
    mask, sizes = np.asarray(mask, bool), np.asarray(spacing, float)
    if mask.ndim not in (2, 3) or not mask.size:
        raise InputError(f"the mask must be a 2-D or 3-D array, not of shape {mask.shape}")
    if sizes.shape not in ((), (1,), (mask.ndim,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError(f"spacing must be one or {mask.ndim} positive sizes, not {spacing!r}")
    index, jumps, offsets = numbering(mask, neighbours)
    steps = np.linalg.norm(offsets * sizes, axis=1)
    positions = np.flatnonzero(mask).astype(np.int32)
    table = np.empty((len(positions), len(offsets)), np.int32)
    span = max(parallel(partial(_look_up, index, jumps, table), spans(len(index), 1 << 18)))
    weights = (steps.min() / steps).astype(np.float32)
    return Lattice(table, weights, offsets, positions, np.array(mask.shape, np.int32), span)


class Numbering(NamedTuple):
    """A lattice without its table: `numbers[i + jumps[d]]` is the neighbour of `numbers[i]`."""

    numbers: Ints  # the flattened mask with a margin: each site's number, and -1 elsewhere
    jumps: Indices  # (directions,)
    offsets: Ints  # (directions, axes)


def numbering(mask: Bools, neighbours: int | None) -> Numbering:
    """Number the voxels of a mask in C order."""
    offsets = _offsets(mask.shape, neighbours)
    padded = np.pad(mask, offsets.max(axis=0)[:, None])
    index = np.full(padded.shape, -1, np.int32)
    index[padded] = np.arange(np.count_nonzero(mask), dtype=np.int32)
    return Numbering(index.ravel(), offsets @ np.array(index.strides) // index.itemsize, offsets)


def _offsets(shape: tuple[int, ...], neighbours: int | None) -> Ints:
    axes = np.argsort(shape, kind="stable")[-2:] if min(shape) == 1 else range(len(shape))
    axes_moved = _step_axes(len(axes), neighbours or 2 * len(axes))
    steps = product(*((-1, 0, 1) if axis in axes else (0,) for axis in range(len(shape))))
    return np.array([step for step in steps if 0 < np.count_nonzero(step) <= axes_moved], np.int32)


def _step_axes(dimensions: int, neighbours: int) -> int:
    counts = _STEP_AXES[dimensions]
    if neighbours not in counts:
        raise InputError(
            f"{'a slice' if dimensions == 2 else 'a volume'} cannot have {neighbours} neighbours; "
            f"choose from {', '.join(map(str, counts))}"
        )
    return counts[neighbours]


@kernel
def _look_up(index: Ints, jumps: Indices, table: Ints, start: int, stop: int) -> int:
    """Fill the rows of `table` for the sites in `index[start:stop]`, and return their span."""
    span = 0
    for position in range(start, stop):
        site = index[position]
        if site >= 0:
            for direction in range(len(jumps)):
                other = index[position + jumps[direction]]
                table[site, direction] = other
                span = max(span, other - site)
    return span
