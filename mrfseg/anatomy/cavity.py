"""The skull's cavity in a scan: where the atlas puts it, in one piece without holes."""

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
    state = np.pad(np.pad(region.view(np.uint8), 1), 1, constant_values=3)
    flat, (plane, row, _) = state.reshape(-1), state.strides
    _flood(flat, plane, row, sum(state.strides), 0, 3)
    np.copyto(state, np.uint8(1), where=state == 0)
    left, largest, seed = int(np.count_nonzero(state == 1)), (0, 0), 0
    while largest[0] < left:  # pieces are marked 2 as they are measured
        seed = _next(flat, seed)
        size = _flood(flat, plane, row, seed, 1, 2)
        left, largest = left - size, max(largest, (size, seed))
    if largest[0]:
        _flood(flat, plane, row, largest[1], 2, 4)
    return state[2:-2, 2:-2, 2:-2] == 4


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
