"""Rigid registration of two contrasts of one head, by mutual information.

The measure is Mattes et al.'s (IEEE TMI 2003): a joint histogram of a fixed sample of points, with
a B-spline window that makes it differentiable. BFGS maximises it, from coarse voxels to fine.
`benchmarks/inputs.py` measures what the constants trade.
"""

from typing import NamedTuple, Self

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import inv_ornt_aff
from nibabel.quaternions import quat2mat

from mrfseg._arrays import Bools, Doubles, Floats, Ints
from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.resampling import binned, binning, blurred
from mrfseg.image.volume import Volume
from mrfseg.jit.kernels import kernel

BINS = 32
ACROSS = (22, 44, 88)  # each level's voxels across the image
POINTS = (4_000, 12_000, 64_000)  # and its sample. More of either is slower and more exact
ROUNDS = 3  # at most, on a level: the sample is drawn again when the overlap has changed
STEPS = 40  # at most, in a round
SETTLED = 0.01  # the step, in a level's voxels, below which a round is done
STRIDE = 0.06  # between starts, as a share of the image
THINNEST = 8  # voxels along each axis: fewer leave the motion across them open
AIR = 0.2  # what is darker than this share of an image's mean is no head
FIELD = 0.05  # the width of the local mean that stands for the bias field, as a share of the image
DEEP = 3.0  # the blur that measures depth, in the middle level's voxels
TALL = 2.8  # a cranium's height, in deviations of its width. The jaw and neck move on their own
BRAIN = 0.55  # the deepest share of a cranium, which is brain
OVERLAP = 0.05  # the least share of the head that a channel must cover
FAINT = 0.04  # nats, which any two images share by chance
SHARP = 0.2  # one head's contrasts have a sharpness of 0.3 to 0.7, and two heads rarely 0.15


class Motion(NamedTuple):
    """Where a channel's head lies."""

    matrix: Doubles  # from the image's RAS millimetres to the channel's
    points: Doubles  # (n, 3): places throughout the image's brain

    @property
    def mm(self) -> float:
        """Return how far the middle of the brain has moved."""
        centre = self.points.mean(axis=0)
        return float(np.linalg.norm(apply_affine(self.matrix, centre) - centre))

    @property
    def degrees(self) -> float:
        """Return the angle of the rotation R, from trace R = 1 + 2 cos(angle)."""
        return float(np.degrees(np.arccos(np.clip((np.trace(self.matrix) - 2) / 2, -1, 1))))


def register(channel: Volume, image: Volume) -> Motion | None:
    """Return the motion between two volumes with a place in space, unless one is thin or flat."""
    if (fixed := _Image.of(image)) is None or (moving := _Image.of(channel)) is None:
        return None
    extent = float(np.sqrt(np.sort(fixed.spacing * fixed.values.shape)[1:].prod()))  # of a slab too
    fixed, moving = (each.coarsened(extent / ACROSS[-1]) for each in (fixed, moving))
    head, other = (_Head.of(each.coarsened(extent / ACROSS[1])) for each in (fixed, moving))
    apart = other.places.mean(axis=0) - head.places.mean(axis=0)
    fixed, moving = (each.flattened(FIELD * extent) for each in (fixed, moving))
    levels = []
    for across, count in zip(ACROSS, POINTS, strict=True):
        size, last = extent / across, across == ACROSS[-1]
        first, second = (each.coarsened(size).in_bins(last) for each in (fixed, moving))
        levels.append(_Level(first, second, count, last))
    # The header is nearly always a good start. Else it is the centres, or a step along any axis.
    for shift in (np.zeros(3), apart, *(STRIDE * extent * np.r_[np.eye(3), -np.eye(3)])):
        if motion := _refine(levels, head, from_matvec(np.eye(3), shift)):
            return motion
    raise InputError(
        f"{channel.name} will not register to {image.name}: no motion makes their detail match; "
        "check that both show one head, or add --no-register if their headers already align them"
    )


class _Image(NamedTuple):
    """An image at one resolution, in RAS order."""

    values: Floats
    share: Floats  # of each voxel that holds data
    affine: Doubles

    @classmethod
    def of(cls, volume: Volume) -> Self | None:
        """Return the box around a volume's data, unless it is thin or flat."""
        assert volume.affine is not None
        data = space.ras(volume)
        data = data.mean(axis=3) if data.ndim == 4 else data
        has_data = data != 0
        if not (finite := np.isfinite(data)).all():
            data, has_data = np.where(finite, data, 0), has_data & finite
        if not has_data.any():
            return None
        box = space.bounding_box(has_data)
        data, has_data = data[box], has_data[box]
        some = data[::3, ::3, ::3][has_data[::3, ::3, ::3]]
        if min(data.shape) < THINNEST or (some == some[:1]).all():
            return None
        affine = volume.affine @ inv_ornt_aff(space.orientation(volume), volume.grid)
        corner = from_matvec(np.eye(3), [each.start for each in box])
        return cls(data, has_data, affine @ corner)

    @property
    def spacing(self) -> Doubles:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel(self) -> float:
        return float(self.spacing.prod() ** (1 / 3))

    def coarsened(self, size: float) -> "_Image":
        """Return voxels of about `size` millimetres, unless they are larger already."""
        most = np.maximum(np.array(self.values.shape) // THINNEST, 1)
        factors = np.clip(np.rint(size / self.spacing), 1, most).astype(int)
        values, share = (np.ascontiguousarray(binned(each, factors)) for each in self[:2])
        return _Image(values, share, self.affine @ binning(factors))

    def flattened(self, width: float) -> "_Image":
        """Divide by the local mean, as a bias field would pass for a shift. Air stays dark."""
        widths = width / self.spacing
        mean = blurred(np.abs(self.values), widths) / blurred(self.share, widths)
        return self._replace(values=self.values / (mean + AIR * mean.mean()))

    def in_bins(self, inner: bool) -> "_Image":
        """Return intensities from 0 to BINS - 1; with `inner`, NaN at the edges of stripping."""
        whole = self.values[self.share == self.share.max()]
        low, high = np.quantile(whole[:: len(whole) // 50_000 + 1], [0.002, 0.995]).tolist()
        bins = np.clip((self.values - low) * ((BINS - 1) / (high - low or 1)), 0, BINS - 1)
        return self._replace(values=np.where(self.share > 0.99, bins, np.nan) if inner else bins)

    def at(self, points: Doubles, matrix: Doubles) -> tuple[Floats, Floats]:
        """Return the values at `matrix @ point`, or NaN, and their gradients."""
        values, slopes = np.full(len(points), np.nan, np.float32), np.empty_like(points, np.float32)
        _sample(self.values, np.linalg.inv(self.affine) @ matrix, points, values, slopes)
        return values, slopes


class _Head(NamedTuple):
    """The voxels of an image that are not air."""

    places: Doubles
    depths: Floats
    sides: Doubles  # of a voxel

    @classmethod
    def of(cls, image: _Image) -> Self:
        heights = (image.values - image.values.min()) * (image.share > 0)
        solid = heights >= AIR * heights.mean()
        depths = blurred(solid.astype(np.float32), np.full(3, DEEP))[solid]
        return cls(apply_affine(image.affine, np.argwhere(solid)), depths, image.affine[:3, :3].T)

    def sample(self, among: Bools, count: int, deep: bool) -> Doubles:
        """Return points above the neck, or in the deeper half of that, which is brain.

        Scanners image the scalp's fat out of place. Points off the voxel centres favour no grid.
        """
        places, depths = self.places[among], self.depths[among]
        top = np.quantile(places[:, 2], 0.995)
        chosen = places[:, 2] >= top - TALL * places[:, :2].std(axis=0).mean()
        if deep:
            chosen &= depths >= np.quantile(depths[chosen], 1 - BRAIN)
        random = np.random.default_rng(0)
        picks = np.sort(random.choice(np.flatnonzero(chosen), count))
        return places[picks] + random.uniform(-0.5, 0.5, (count, 3)) @ self.sides


class _Level(NamedTuple):
    fixed: _Image
    moving: _Image
    sample: int
    last: bool


def _refine(levels: list[_Level], head: _Head, matrix: Doubles) -> Motion | None:
    """Return the maximum that a start leads to, if it is sharp."""
    for level in levels:
        for _ in range(ROUNDS):
            shared = np.isfinite(level.moving.at(head.places, matrix)[0])
            if shared.mean() < OVERLAP:
                return None
            points = head.sample(shared, level.sample, level.last)
            information, start = _Information(level.fixed, level.moving, points), matrix
            matrix = information.climb(start)
            if np.abs(apply_affine(matrix - start, points[::50])).max() < information.voxel / 2:
                break
    # Two heads can be matched on the whole, but most of their parts would then rather be elsewhere.
    octants = (points > np.median(points, axis=0)) @ [1, 2, 4]
    parts = (_Information(level.fixed, level.moving, points[octants == n]) for n in set(octants))
    sharp = np.median([part.sharpness(matrix) for part in parts]) >= SHARP
    return Motion(matrix, points[::50]) if sharp else None


class _Information:
    """The mutual information of two images at some points, as a function of their motion."""

    def __init__(self, fixed: _Image, moving: _Image, points: Doubles) -> None:
        rows = fixed.at(points, np.eye(4))[0]
        known = np.isfinite(rows)
        self.points, self.rows = points[known], np.rint(rows[known]).astype(np.int32)
        self.centre, self.radius = points.mean(axis=0), float(np.linalg.norm(points.std(axis=0)))
        self.arms = (self.points - self.centre) / self.radius
        self.moving, self.voxel = moving, max(fixed.voxel, moving.voxel)

    def measure(self, matrix: Doubles) -> tuple[float, Doubles]:
        """Return I = sum of p(f, m) log[p(f, m) / p(f) p(m)], and the six scores of each point."""
        values, slopes = self.moving.at(self.points, matrix)
        joint, scores = np.full((BINS, BINS + 2), 1e-3), np.zeros((6, len(values)))
        _count(self.rows, values, joint)
        joint /= joint.sum()
        logs = np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))
        _score(self.rows, values, slopes, self.arms, logs, scores)
        return float(np.sum(joint * logs)), scores

    def moved(self, matrix: Doubles, step: Doubles) -> Doubles:
        """Add a shift and a turn about the centre, both in millimetres at the head's radius."""
        turn = quat2mat(np.r_[1, step[3:] / (2 * self.radius)])
        return matrix @ from_matvec(turn, self.centre - turn @ self.centre + step[:3])

    def climb(self, matrix: Doubles) -> Doubles:
        """Return the nearest maximum. The first Hessian is the scores' outer product (BHHH)."""
        value, scores = self.measure(matrix)
        gradient, inverse = scores.sum(axis=1), np.linalg.pinv(scores @ scores.T)
        for done in range(STEPS):
            step = inverse @ gradient
            step *= self.voxel / max(float(np.linalg.norm(step)), self.voxel)
            while (trial := self.measure(self.moved(matrix, step)))[0] <= value:
                step /= 3
                if np.linalg.norm(step) < SETTLED * self.voxel:
                    return matrix
            matrix, (value, scores) = self.moved(matrix, step), trial
            if done > 1 and np.linalg.norm(step) < SETTLED * self.voxel:
                break
            change = gradient - (gradient := scores.sum(axis=1))
            # BFGS: H <- (I - s y' / y's) H (I - y s' / y's) + s s' / y's
            if (curvature := step @ change) > 0:
                left = np.eye(6) - np.outer(step, change) / curvature
                inverse = left @ inverse @ left.T + np.outer(step, step) / curvature
            else:
                inverse *= 2
        return matrix

    def sharpness(self, matrix: Doubles) -> float:
        """Return the least share of the information that a shift of two voxels loses."""
        shifts = 2 * self.voxel * np.r_[np.eye(6)[:3], -np.eye(6)[:3]]
        around = max(self.measure(self.moved(matrix, each))[0] for each in shifts)
        peak = self.measure(matrix)[0]
        return (peak - around) / (peak + FAINT)


@kernel
def _sample(
    image: Floats, matrix: Doubles, points: Doubles, values: Floats, slopes: Floats
) -> None:
    """Fill in the trilinear value at `matrix @ point`, and its gradient, for the points inside."""
    nx, ny, nz = image.shape
    for n in range(len(points)):
        a, b, c = points[n, 0], points[n, 1], points[n, 2]
        x = matrix[0, 0] * a + matrix[0, 1] * b + matrix[0, 2] * c + matrix[0, 3]
        y = matrix[1, 0] * a + matrix[1, 1] * b + matrix[1, 2] * c + matrix[1, 3]
        z = matrix[2, 0] * a + matrix[2, 1] * b + matrix[2, 2] * c + matrix[2, 3]
        if not (0 <= x < nx - 1 and 0 <= y < ny - 1 and 0 <= z < nz - 1):
            continue
        i, j, k = int(x), int(y), int(z)
        value = dx = dy = dz = 0.0
        for p, wx in ((0, i + 1 - x), (1, x - i)):
            for q, wy in ((0, j + 1 - y), (1, y - j)):
                near = image[i + p, j + q, k]
                rise = image[i + p, j + q, k + 1] - near
                line = near + (z - k) * rise
                value += wx * wy * line
                dx += (2 * p - 1) * wy * line
                dy += wx * (2 * q - 1) * line
                dz += wx * wy * rise
        values[n] = value
        for axis in range(3):
            slopes[n, axis] = dx * matrix[0, axis] + dy * matrix[1, axis] + dz * matrix[2, axis]


@kernel
def _count(rows: Ints, values: Floats, joint: Doubles) -> None:
    """Add B(value - m) to joint[row, m + 1] for each point, with B the quadratic B-spline."""
    for n in range(len(rows)):
        if not np.isnan(values[n]):
            m = int(values[n] + 0.5)
            t = values[n] - m
            joint[rows[n], m] += (0.5 - t) * (0.5 - t) / 2
            joint[rows[n], m + 1] += 0.75 - t * t
            joint[rows[n], m + 2] += (0.5 + t) * (0.5 + t) / 2


@kernel
def _score(
    rows: Ints, values: Floats, slopes: Floats, arms: Doubles, logs: Doubles, scores: Doubles
) -> None:
    """score = (slope, arm x slope) times the sum over m of B'(value - m) logs[row, m + 1]."""
    for n in range(len(rows)):
        if not np.isnan(values[n]):
            f, m = rows[n], int(values[n] + 0.5)
            t = values[n] - m
            weight = (t - 0.5) * logs[f, m] - 2 * t * logs[f, m + 1] + (t + 0.5) * logs[f, m + 2]
            for axis in range(3):
                u, v = (axis + 1) % 3, (axis + 2) % 3
                turning = arms[n, u] * slopes[n, v] - arms[n, v] * slopes[n, u]
                scores[axis, n], scores[3 + axis, n] = weight * slopes[n, axis], weight * turning
