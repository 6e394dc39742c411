"""Where the head lies in an image: the affine map into the atlas, from many starts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Labels
from mrfseg.anatomy.atlas import CERTAIN, Atlas
from mrfseg.anatomy.likelihood import label_ratios, learn, match, ratios_of
from mrfseg.anatomy.target import Binning, Misfit, Target, from_zero, scatter, zero_of

SAMPLES = 16_000  # over the whole image
PITCHES = (0, -25, 25)  # degrees: people nod in a scanner more than they turn
CAP = 55  # atlas voxels below the top of the head, which no neck or field of view reaches
SHAPE = 0.5  # the weight of strain: it keeps a slab from being stretched across
# Outlines alone cannot tell a head from a stripped brain a fifth larger, so what lies inside them
# counts so many times more when poses are compared.
INSIDE = 2.0
# Bone is dark in any contrast. A skull whose darkest quarter exceeds this share of the brain's
# level costs so many nats for each further unit.
BONE = (0.35, 0.6)
CLEAR = 0.15  # nats by which a pose must beat its half turns, or else the header is in doubt
KEEP = 10  # turns that are then tried in earnest, as a head and as a brain
STRAINED = 1.2  # it is in doubt too if one axis is stretched this much more than another
MISSHAPEN = 1.3  # and no head needs this much
TRUST = 0.03  # nats by which a pose against the header must win


class Pose(NamedTuple):
    """A map from positions, in atlas voxels around the head's centre, to places in the atlas."""

    matrix: Doubles  # (3, 4)
    cost: float = np.inf

    @property
    def turned(self) -> bool:
        """Return whether it turns the head by over 60 degrees, as only a wrong header needs."""
        u, _, vt = np.linalg.svd(self.matrix[:, :3])
        return bool(np.trace(u @ vt) < 2)

    @property
    def strain(self) -> float:
        """Return its greatest stretch over its least."""
        return float(np.linalg.cond(self.matrix[:, :3]))


def find_pose(atlas: Atlas, target: Target) -> tuple[Doubles, bool]:
    """Return the affine from indices to the atlas, and whether it contradicts the header."""
    view = _glance(atlas, target)
    best = view.best([pose for angle in PITCHES for pose in view.starts(_pitch(angle))])
    turns = [
        np.eye(3)[list(order)] * signs
        for order, signs in product(permutations(range(3)), product((1, -1), repeat=3))
    ]
    turns = [turn for turn in turns if np.linalg.det(turn) > 0][1:]
    middle = np.mean(view.shapes[0], axis=0)[:, None] * [0, 0, 0, 1]
    halves = (view.fitted(Pose(turn @ (best.matrix - middle) + middle)) for turn in turns[:3])
    if best.strain > STRAINED or min(pose.cost for pose in halves) < best.cost + CLEAR:
        few, pitched = (
            view.some(2500),
            [_pitch(angle) @ turn for turn in turns for angle in (-15, 15)],
        )
        rivals = []
        for starts in zip(*map(view.starts, pitched), strict=True):
            rough = [view.refined(pose, 4, few, 6) for pose in starts]
            rivals += sorted(rough, key=lambda pose: (pose.strain > STRAINED, pose.cost))[:KEEP]
        other = view.best(rivals)
        best = other if other.cost + TRUST * other.turned < best.cost else best
    if best.strain > MISSHAPEN:
        raise Misfit("no brain has this shape, unless the header's voxel size or axes are wrong")
    return np.vstack([best.matrix, [0, 0, 0, 1]]) @ view.to_positions, best.turned


@dataclass(frozen=True, eq=False)
class _Glance:
    """A coarse sample of the whole image."""

    atlas: Atlas
    to_positions: Doubles  # (4, 4), from indices
    positions: Floats  # (voxels, 4), homogeneous
    bins: Labels
    smoothing: Doubles | None  # None for a label map
    solid: Bools
    enclosed: Bools  # with something solid on both sides along every axis

    @cached_property
    def shapes(self) -> list[Doubles]:
        """Return points that fill the atlas's brain, and its head."""
        coarse = self.atlas.pyramid[4]
        brain = coarse @ self.atlas.of_classes("GM", "WM") > CERTAIN / 2
        return [
            4 * np.argwhere(each).astype(float) for each in (brain, coarse[..., 0] < CERTAIN / 2)
        ]

    @cached_property
    def _caps(self) -> list[tuple[Doubles, float]]:
        return [_cap(shape, CAP) for shape in self.shapes]

    @cached_property
    def _lots(self) -> Doubles:
        return np.random.default_rng(0).random(len(self.bins))

    def some(self, count: int, among: Bools | None = None) -> Bools:
        """Return about so many of the voxels."""
        among = np.ones_like(self.solid) if among is None else among
        return among & (self._lots * np.count_nonzero(among) < count)

    def starts(self, turn: Doubles) -> list[Pose]:
        """Return the poses that match the top of what is solid to a brain's, and to a head's."""
        points, poses = self.positions[self.some(1500, self.solid), :3] @ turn.T, []
        for top, radius in self._caps:
            size = 1.0
            for _ in range(2):
                own, width = _cap(points, CAP / size)
                size = radius / width
            poses.append(Pose(np.column_stack([size * turn, top - size * own])))
        return poses

    def best(self, starts: list[Pose]) -> Pose:
        """Return where the most promising start leads."""
        lead = min(map(self.fitted, starts), key=_cost)
        return self._scored(self._near_brain(lead, 2, 8000, 8))

    def fitted(self, pose: Pose) -> Pose:
        """Return a pose after a brief fit, with a cost that others can be compared with."""
        return self._scored(self._near_brain(self._near_brain(pose, 4, 1500, 6), 2, 2500, 8))

    def refined(self, pose: Pose, step: int, chosen: Bools, iterations: int) -> Pose:
        """Return a pose after Gauss-Newton steps, with the histograms learnt in between.

        The Hessian is the mean outer product of the voxels' gradients (Berndt et al. 1974). Steps
        grow while they keep their direction.
        """
        classes, positions, bins = (
            self.atlas.pyramid[step],
            self.positions[chosen],
            self.bins[chosen],
        )
        matrix, length, last = pose.matrix, 1.0, np.zeros(12)
        ratios = self._ratios(step, _places(matrix, positions), bins, 1)
        for _ in range(iterations):
            found = match(classes, step, _places(matrix, positions), bins, ratios)
            ratios = ratios if self.smoothing is None else ratios_of(found.counts, self.smoothing)
            u, stretches, vt = np.linalg.svd(matrix[:, :3])
            size = np.cbrt(stretches.prod())
            strain = np.zeros((3, 4))
            strain[:, :3] = matrix[:, :3] / size - u @ vt
            pose = Pose(matrix, found.cost + SHAPE / 2 * np.sum(strain**2))

            jacobian = (found.gradients[:, :3, None] * positions[:, None]).reshape(-1, 12)
            gradient = (
                np.ones(len(bins), np.float32) @ jacobian / len(bins)
                + SHAPE / size * strain.ravel()
            )
            hessian = jacobian.T @ jacobian / len(bins) + np.diag(
                [*[SHAPE / size**2] * 3, 1e-6] * 3
            )
            change = -np.linalg.solve(hessian, gradient)
            length = min(1.5 * length, 6) if change @ hessian @ last >= 0 else max(length / 2, 0.5)
            matrix, last = matrix + length * change.reshape(3, 4), change
            if not 0.1 < np.linalg.det(matrix[:, :3]) / size**3 < 10:
                break
        return pose

    def _near_brain(self, pose: Pose, step: int, count: int, iterations: int) -> Pose:
        chosen = self.some(count, self.atlas.reaches(_places(pose.matrix, self.positions)))
        return self.refined(pose, step, chosen, iterations) if chosen.any() else pose

    def _scored(self, pose: Pose) -> Pose:
        cost = 0.0
        for chosen, weight, rounds in ((self.some(4000), 1, 1), (self.enclosed, INSIDE, 2)):
            places, bins = _places(pose.matrix, self.positions[chosen]), self.bins[chosen]
            ratios = self._ratios(2, places, bins, rounds)
            cost += weight * match(self.atlas.pyramid[2], 2, places, bins, ratios).cost
        inside = self.atlas.inside_at(_places(pose.matrix, self.positions))
        skull, brain = self.bins[(inside > 5) & (inside < 64)], self.bins[inside > 230]
        if self.smoothing is not None and len(skull) and len(brain):
            dark = (np.quantile(skull, 0.25) - 1) / max(np.median(brain) - 1, 1)
            cost += BONE[1] * float(np.clip(dark - BONE[0], 0, 0.5))
        return Pose(pose.matrix, cost)

    def _ratios(self, step: int, places: Floats, bins: Labels, rounds: int) -> Floats:
        classes = self.atlas.pyramid[step]
        if self.smoothing is None:
            return label_ratios(classes)
        return learn(classes, step, places, bins, self.smoothing, rounds)


def _glance(atlas: Atlas, target: Target) -> _Glance:
    low, high = target.extent(0.08 * (target.spacing * target.image.shape).max())
    side = np.cbrt(np.prod((high - low) * target.spacing) / SAMPLES)
    grid = scatter(low, high, side / target.spacing)
    points, values = target.at(grid.reshape(-1, 3))
    if np.count_nonzero(values) < 100:
        raise Misfit("it holds next to nothing")
    solid, bins, smoothing = values != 0, values.astype(np.uint8) if target.labelled else None, None
    if bins is None:
        values, solid = _flattened(from_zero(values, zero_of(values)), grid.shape[:3])
        binning = Binning(24, float(np.quantile(values[solid], 0.98)), 0.7)
        bins, smoothing = binning.bins(values), binning.smoothing
    enclosed = block = solid.reshape(grid.shape[:3])
    for axis in range(3):
        before, after = (
            np.logical_or.accumulate(each, axis) for each in (block, np.flip(block, axis))
        )
        enclosed = before & np.flip(after, axis) & (enclosed if axis else True)
    to_positions = np.diag([*[1 / atlas.voxel] * 3, 1]) @ target.affine
    to_positions[:3, 3] = -to_positions[:3, :3] @ points[solid].mean(axis=0, dtype=float)
    positions = np.column_stack([points, np.ones(len(points))]) @ to_positions.T
    return _Glance(
        atlas, to_positions, positions.astype(np.float32), bins, smoothing, solid, enclosed.ravel()
    )


def _flattened(values: Floats, shape: tuple[int, ...]) -> tuple[Floats, Bools]:
    """Return intensities over their local geometric mean, and which are well above the air's."""
    for _ in range(2):
        solid = values >= 0.6 * _otsu(np.minimum(values, np.quantile(values[values > 0], 0.8)))
        width = 0.22 * np.cbrt(np.count_nonzero(solid))
        blurs = [
            np.exp(-0.5 * (np.subtract.outer(*[np.arange(n)] * 2) / width) ** 2) for n in shape
        ]
        logs = np.log(np.where(solid, values, 1))
        fields = np.array([(logs - logs[solid].mean()) * solid, solid]).reshape(2, *shape)
        for blur in blurs:
            fields = np.tensordot(fields, blur, (1, 0))
        total, weight = fields.reshape(2, -1)
        values = (values / np.exp(total / (weight + 0.02 * weight.max()))).astype(np.float32)
    return values, solid


def _otsu(values: Floats) -> float:
    """Return the least value of the upper of the two groups that differ most (Otsu 1979)."""
    ordered, below = np.sort(values), np.arange(1, len(values))
    sums, above = np.cumsum(ordered, dtype=float), below[::-1]
    between = (sums[:-1] / below - (sums[-1] - sums[:-1]) / above) ** 2 * below * above
    return float(ordered[between.argmax() + 1])


def _cap(points: Doubles, depth: float) -> tuple[Doubles, float]:
    """Return the point above the middle of a shape's upper part, and that part's radius."""
    top = np.sort(points[:, 2])[-len(points) // 200]
    part = points[points[:, 2] >= top - depth, :2]
    return np.array([*part.mean(axis=0), top]), float(np.sqrt(part.var(axis=0).sum()) + 1e-3)


def _pitch(degrees: float) -> Doubles:
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[1, 0, 0], [0, c, -s], [0, s, c]])


def _places(matrix: Doubles, positions: Floats) -> Floats:
    padded = np.zeros((4, 4), np.float32)
    padded[:, :3] = matrix.T
    return positions @ padded


def _cost(pose: Pose) -> float:
    return pose.cost
