"""A map from a scan's voxels into an atlas: affine, plus a displacement that does not fold."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from mrfseg._arrays import Doubles, Floats
from mrfseg.anatomy.likelihood import cell
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.samples import load, store
from mrfseg.jit.threads import parallel, spans

LEAST_VOLUME = 0.05  # of what the affine map alone would give a cell


class Warp(NamedTuple):
    """place = matrix . (index, 1) + the displacement, interpolated between a grid of nodes."""

    matrix: Floats  # (4, 4): rows 0 to 2 are each axis's step in the atlas, and row 3 the origin
    nodes: Floats  # (x, y, z, 4), in atlas voxels; the last column is 0
    corner: Floats  # (3,): the index of the first node
    density: Floats  # (3,): nodes per voxel

    @classmethod
    def affine(cls, affine: Doubles) -> Self:
        """Return the warp without displacement, from a 4 x 4 affine."""
        matrix = np.zeros((4, 4), np.float32)
        matrix[:, :3] = affine[:3].T
        return cls(matrix, np.zeros((2, 2, 2, 4), np.float32), *np.zeros((2, 3), np.float32))

    def places(self, points: Floats) -> Floats:
        """Return where indices, (points, 3), lie in the atlas, (points, 4)."""
        places = np.empty((len(points), 4), np.float32)
        parallel(partial(_places, self, points, places), spans(len(points), 1 << 14))
        return places

    def pull_back(self, points: Floats, gradients: Floats) -> Floats:
        """Return the gradient by the nodes, from the gradient by each point's place."""
        total = np.zeros_like(self.nodes)
        _pull_back(self, points, gradients, total)
        return total

    def shifted(self, offset: Any) -> Self:
        """Return the same map for a box whose first voxel has this index."""
        matrix = self.matrix.copy()
        matrix[3] += np.float32(offset) @ matrix[:3]
        return self._replace(matrix=matrix, corner=self.corner - np.float32(offset))

    def volumes(self) -> Floats:
        """Return each cell's least Jacobian determinant at its corners, over the affine's."""
        volumes = np.empty(np.subtract(self.nodes.shape[:3], 1), np.float32)
        parallel(partial(_volumes, self, volumes), spans(len(volumes), 8))
        return volumes / np.float32(np.linalg.det(self.matrix[:3, :3]))

    def unfolded(self) -> Self:
        """Return the warp smoothed wherever a cell is nearly flat, until none is."""
        warp, reach = self, 0
        while (flat := warp.volumes() < LEAST_VOLUME).any():
            nodes, reach = np.pad(warp.nodes, [(1, 1)] * 3 + [(0, 0)], "edge"), reach + 1
            near, wide = np.zeros(warp.nodes.shape[:3], bool), reach // 8
            for cell_index in np.argwhere(flat):
                near[*(slice(max(i - wide, 0), i + 2 + wide) for i in cell_index)] = True
            x, y, z = (each + 1 for each in np.nonzero(near))
            steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int), np.zeros((6, 3), int)])
            warp = warp._replace(nodes=warp.nodes.copy())
            warp.nodes[near] = np.mean([nodes[x + i, y + j, z + k] for i, j, k in steps], axis=0)
        return warp


@inline
def place_of(warp: Warp, i: float, j: float, k: float) -> Any:
    """Return the place of one index, as four lanes."""
    nodes, (nx, ny, nz, _) = warp.nodes, warp.nodes.shape
    x, fx = cell((i - warp.corner[0]) * warp.density[0], nx)
    y, fy = cell((j - warp.corner[1]) * warp.density[1], ny)
    z, fz = cell((k - warp.corner[2]) * warp.density[2], nz)
    total = load(warp.matrix, 12, 4) + i * load(warp.matrix, 0, 4)
    total += j * load(warp.matrix, 4, 4) + k * load(warp.matrix, 8, 4)
    for dx in range(2):
        for dy in range(2):
            first = (((x + dx) * ny + y + dy) * nz + z) * 4
            lower, share = load(nodes, first, 4), (fx if dx else 1 - fx) * (fy if dy else 1 - fy)
            total += share * (lower + fz * (load(nodes, first + 4, 4) - lower))
    return total


@inline
def corner_of(place: Floats, nx: int, ny: int, nz: int, corner: int) -> tuple[int, int, int, Any]:
    """Return one of the eight voxels around a place, and its weight in trilinear interpolation."""
    (x, fx), (y, fy), (z, fz) = cell(place[0], nx), cell(place[1], ny), cell(place[2], nz)
    dx, dy, dz, one = corner >> 2, corner >> 1 & 1, corner & 1, np.float32(1)
    share = (fx if dx else one - fx) * (fy if dy else one - fy) * (fz if dz else one - fz)
    return x + dx, y + dy, z + dz, share


@kernel
def _places(warp: Warp, points: Floats, places: Floats, start: int, stop: int) -> None:
    for point in range(start, stop):
        store(
            places, 4 * point, place_of(warp, points[point, 0], points[point, 1], points[point, 2])
        )


@kernel
def _pull_back(warp: Warp, points: Floats, gradients: Floats, total: Floats) -> None:
    nx, ny, nz, _ = total.shape
    for point in range(len(points)):
        x, fx = cell((points[point, 0] - warp.corner[0]) * warp.density[0], nx)
        y, fy = cell((points[point, 1] - warp.corner[1]) * warp.density[1], ny)
        z, fz = cell((points[point, 2] - warp.corner[2]) * warp.density[2], nz)
        for dx in range(2):
            for dy in range(2):
                first = (((x + dx) * ny + y + dy) * nz + z) * 4
                part = (
                    (fx if dx else 1 - fx) * (fy if dy else 1 - fy) * load(gradients, 4 * point, 4)
                )
                store(total, first, load(total, first, 4) + (1 - fz) * part)
                store(total, first + 4, load(total, first + 4, 4) + fz * part)


@inline
def _edge(warp: Warp, axis: int, x: int, y: int, z: int) -> tuple[float, float, float]:
    """Return the derivative of the place along one axis, on the edge that starts at a node."""
    i, j, k, nodes = x + (axis == 0), y + (axis == 1), z + (axis == 2), warp.nodes
    return (
        warp.matrix[axis, 0] + warp.density[axis] * (nodes[i, j, k, 0] - nodes[x, y, z, 0]),
        warp.matrix[axis, 1] + warp.density[axis] * (nodes[i, j, k, 1] - nodes[x, y, z, 1]),
        warp.matrix[axis, 2] + warp.density[axis] * (nodes[i, j, k, 2] - nodes[x, y, z, 2]),
    )


@kernel
def _volumes(warp: Warp, volumes: Floats, start: int, stop: int) -> None:
    for x in range(start, stop):
        for y in range(volumes.shape[1]):
            for z in range(volumes.shape[2]):
                least = np.inf
                for corner in range(8):
                    i, j, k = x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2)
                    a, b, c = _edge(warp, 0, x, j, k)
                    d, e, f = _edge(warp, 1, i, y, k)
                    g, h, m = _edge(warp, 2, i, j, z)
                    least = min(
                        least, a * (e * m - f * h) - b * (d * m - f * g) + c * (d * h - e * g)
                    )
                volumes[x, y, z] = least
