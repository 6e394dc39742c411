"""Building an atlas: fit each label map to the average of all, and average again.

Each map counts twice, once as its mirror image, so the atlas favours neither side.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mrfseg._arrays import Doubles, Floats, Labels
from mrfseg.anatomy.atlas import CERTAIN, Atlas
from mrfseg.anatomy.labels import LabelTable
from mrfseg.anatomy.pose import find_pose
from mrfseg.anatomy.registration import LEVELS, register
from mrfseg.anatomy.target import Target
from mrfseg.anatomy.warp import Warp, corner_of, place_of
from mrfseg.errors import InputError
from mrfseg.image.scan import Frame
from mrfseg.image.values import as_labels
from mrfseg.image.volume import Volume
from mrfseg.jit.kernels import kernel
from mrfseg.jit.samples import store

BRAIN = 445_000  # voxels of brain and CSF, which makes them 1.5 mm in an adult
MARGIN = 13  # voxels around the brain, for the skull and the scalp
ROUNDS = (0, 0, 1, 2, 3, 3)  # how many levels of deformation each has
KEPT = 6  # labels at each voxel
# The shares and deviations, in voxels, of the blur. A scan is fitted less exactly than a label map,
# and now and then far less.
BLUR = ((0.95, 0.5), (0.05, 2.5))
STIFFER = 1.5  # than for a scan, or the atlas would learn folds that no scan shares


def label_map(volume: Volume, table: LabelTable, rows: Mapping[int, int]) -> Target:
    """Return a label map as rows of the table. `rows` has the row of each of its values."""
    if volume.affine is None or not volume.placed or min(volume.grid) < 8:
        raise InputError(f"{volume.name} is no volume with a place in space; give 3-D label maps")
    data = as_labels(volume)
    found = np.unique(data).tolist()
    if unknown := [value for value in found if value not in rows]:
        raise InputError(f"{volume.name} holds the label {unknown[0]}; add it to the table")
    if not {"GM", "WM"} <= {table[rows[value]].tissue for value in found}:
        raise InputError(
            f"{volume.name} holds no label of GM, or none of WM; check it and the table"
        )
    lookup = np.zeros(max(rows) + 1, np.uint8)
    lookup[list(rows)] = list(rows.values())
    frame = Frame.around(np.ones(volume.grid, bool), volume, None)
    assert frame.affine is not None
    return Target(lookup[frame.crop(data, np.uint16)], frame.affine, labelled=True)


def build_atlas(
    maps: Sequence[Target], table: LabelTable, advance: Callable[[], None] = lambda: None
) -> Atlas:
    """Return the atlas of some label maps, calling `advance` after each fit of each round."""
    brain = np.array([label.tissue is not None for label in table])
    clouds = [2 * np.argwhere(brain[each.image[::2, ::2, ::2]]) for each in maps]
    sizes = [
        8 * len(cloud) * abs(np.linalg.det(each.affine))
        for cloud, each in zip(clouds, maps, strict=True)
    ]
    voxel = float(np.cbrt(np.exp(np.mean(np.log(sizes))) / BRAIN))
    affines = [
        np.diag([*[np.cbrt(BRAIN / size)] * 3, 1]) @ each.affine
        for size, each in zip(sizes, maps, strict=True)
    ]
    ends = []
    for affine, cloud in zip(affines, clouds, strict=True):
        affine[:3, 3] = -affine[:3, :3] @ cloud.mean(axis=0)
        ends.append(np.quantile(cloud @ affine[:3, :3].T + affine[:3, 3], [1e-3, 1 - 1e-3], axis=0))
    low, high = np.median(ends, axis=0)
    low[0], high[0] = np.array([-1, 1]) * (high[0] - low[0]) / 2
    centre = np.ceil(MARGIN - low)
    grid = tuple((centre + np.ceil(high + MARGIN) + 1).astype(int))
    for affine in affines:
        affine[:3, 3] += centre

    class_of = np.array(table.class_rows, np.uint8)
    targets = [replace(each, image=class_of[each.image]) for each in maps]
    warps = [Warp.affine(affine) for affine in affines]
    for levels in ROUNDS:
        atlas = average(maps, warps, table, grid, voxel, stride=2)
        for index, target in enumerate(targets):
            if levels:
                warps[index] = register(
                    atlas, target, affines[index], LEVELS[:levels], STIFFER
                ).warp
            else:
                affines[index] = find_pose(atlas, target)[0]
            advance()
        if not levels:
            affines = _without_drift(affines, maps, centre, voxel)
            warps = [Warp.affine(affine) for affine in affines]
    return average(maps, warps, table, grid, voxel, stride=1)


def _without_drift(
    affines: list[Doubles], maps: Sequence[Target], centre: Doubles, voxel: float
) -> list[Doubles]:
    """Return the affines into an atlas that has the maps' mean size and shape."""
    strains = []
    for affine, each in zip(affines, maps, strict=True):
        u, stretches, _ = np.linalg.svd(affine[:3, :3] @ np.linalg.inv(each.affine[:3, :3]) * voxel)
        strains.append(u / stretches @ u.T)
    undo = np.eye(4)
    undo[:3, :3] = np.mean(strains, axis=0)
    undo[0, 1:] = undo[1:, 0] = 0  # the mirror images cancel these
    undo[:3, 3] = centre - undo[:3, :3] @ centre
    return [undo @ affine for affine in affines]


def average(
    maps: Sequence[Target],
    warps: Sequence[Warp],
    table: LabelTable,
    grid: tuple[int, ...],
    voxel: float,
    stride: int,
) -> Atlas:
    """Return the labels' frequencies among the voxels that land at each place."""
    from scipy.ndimage import gaussian_filter

    counts = np.zeros((len(table), *grid), np.float32)
    for each, warp in zip(maps, warps, strict=True):
        weight = np.float32(np.linalg.det(warp.matrix[:3, :3]) * stride**3)
        _splat(each.image, warp, stride, weight, counts)
    counts[0] += 1e-3  # what no map reaches is background
    rows, likeliest = np.zeros((KEPT, *grid), np.uint8), np.zeros((KEPT, *grid), np.float32)
    for row, label in enumerate(table):
        twice = counts[row] + counts[table.numbers.index(label.mirror or 0), ::-1]
        both = np.sum([share * gaussian_filter(twice, s, mode="nearest") for share, s in BLUR], 0)
        where = both > likeliest[-1]
        kept = np.vstack([likeliest[:, where], both[where]])
        order = np.argsort(-kept, axis=0, kind="stable")[:KEPT]
        likeliest[:, where] = np.take_along_axis(kept, order, 0)
        named = np.vstack([rows[:, where], np.full(kept.shape[1], row, np.uint8)])
        rows[:, where] = np.take_along_axis(named, order, 0)
    # Steps that are even in the square root are as fine as the counts can tell, and compress well.
    roots = np.rint(2 * np.sqrt(likeliest * (CERTAIN / likeliest.sum(axis=0)))) / 2
    shares = np.minimum(np.rint(roots**2), CERTAIN).astype(np.uint8)
    rows, shares = (
        np.ascontiguousarray(np.moveaxis(each, 0, 3)) for each in (rows * (shares > 0), shares)
    )
    return Atlas(table, rows, shares, voxel)


@kernel
def _splat(labels: Labels, warp: Warp, stride: int, weight: np.float32, counts: Floats) -> None:
    """Share each voxel's weight among the eight atlas voxels around its place."""
    _, nx, ny, nz = counts.shape
    place = np.empty(4, np.float32)
    for i in range(0, labels.shape[0], stride):
        for j in range(0, labels.shape[1], stride):
            for k in range(0, labels.shape[2], stride):
                store(place, 0, place_of(warp, i, j, k))
                if -1 < place[0] < nx and -1 < place[1] < ny and -1 < place[2] < nz:
                    for corner in range(8):
                        x, y, z, share = corner_of(place, nx, ny, nz, corner)
                        counts[labels[i, j, k], x, y, z] += weight * share
