"""The skull's cavity in a scan: where the atlas puts it, in one piece without holes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mrfseg._arrays import Bools, Labels
from mrfseg.anatomy.atlas import Atlas
from mrfseg.anatomy.warp import Warp, corner_of, place_of
from mrfseg.jit.kernels import kernel
from mrfseg.jit.samples import store
from mrfseg.jit.threads import parallel, spans


def inside_probability(atlas: Atlas, warp: Warp, shape: tuple[int, ...]) -> Labels:
    """Return the atlas's probability of brain or CSF at each voxel of a grid, up to CERTAIN."""
    inside = np.empty(shape, np.uint8)
    parallel(partial(_resample, atlas.inside, warp, inside), spans(shape[0], 8))
    return inside


def one_piece(region: Bools) -> Bools:
    """Return a region's main piece, with its holes filled. Voxels join by their faces."""
    state = _framed(region)
    _fill(state, sum(state.strides), 0, 3)
    np.copyto(state, np.uint8(1), where=state == 0)
    left, largest = int(np.count_nonzero(state == 1)), (0, 0)
    for piece in _pieces(state, left):
        left, largest = left - piece[0], max(largest, piece)
        if largest[0] >= left:
            _fill(state, largest[1], 2, 4)
            break
    return state[2:-2, 2:-2, 2:-2] == 4


def count_pieces(region: Bools) -> int:
    """Return the number of a region's separate pieces."""
    return sum(1 for _ in _pieces(_framed(region), int(np.count_nonzero(region))))


def _framed(region: Bools) -> Labels:
    """Return a region as 1, with a margin of 0 inside one of 3."""
    return np.pad(np.pad(np.ascontiguousarray(region).view(np.uint8), 1), 1, constant_values=3)


def _pieces(state: Labels, voxels: int) -> Iterator[tuple[int, int]]:
    """Yield the size and a voxel of each piece of so many ones, and turn it to twos."""
    seed = 0
    while voxels:
        seed = _next(state.reshape(-1), seed)
        voxels -= (size := _fill(state, seed, 1, 2))
        yield size, seed


def _fill(state: Labels, seed: int, old: int, new: int) -> int:
    return _flood(state.reshape(-1), state.strides[0], state.strides[1], seed, old, new)


@kernel
def _resample(image: Labels, warp: Warp, out: Labels, start: int, stop: int) -> None:
    (nx, ny, nz), place = image.shape, np.empty(4, np.float32)
    for i in range(start, stop):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                store(place, 0, place_of(warp, i, j, k))
                total = np.float32(0.5)
                for corner in range(8):
                    x, y, z, share = corner_of(place, nx, ny, nz, corner)
                    total += share * image[x, y, z]
                out[i, j, k] = total


@kernel
def _next(flat: Labels, voxel: int) -> int:
    while flat[voxel] != 1:
        voxel += 1
    return voxel


@kernel
def _flood(flat: Labels, plane: int, row: int, seed: int, old: int, new: int) -> int:
    """Change the `old` voxels that join the seed to `new`, run by run, and count them."""
    seeds, count = [seed], 0
    while seeds:
        first = last = seeds.pop()
        if flat[first] != old:
            continue
        while flat[first - 1] == old:
            first -= 1
        while flat[last] == old:
            last += 1
        flat[first:last] = new
        count += last - first
        for jump in (-plane, -row, row, plane):
            for voxel in range(first + jump, last + jump):
                if flat[voxel] == old and (voxel == first + jump or flat[voxel - 1] != old):
                    seeds.append(voxel)
    return count
