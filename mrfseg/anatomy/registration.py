"""Deforming an atlas onto a scan or a label map, along with the histograms and a rough bias field.

    cost = the likelihood's + mean over space of (MEMBRANE |grad u|^2 + BENDING |Laplacian u|^2) / 2

The displacement u is a cosine series, in which the penalty is diagonal (Ashburner and Friston
1999). It is fitted from coarse to fine, by L-BFGS.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Doubles, Floats, Ints, Labels, floats
from mrfseg.anatomy.atlas import Atlas
from mrfseg.anatomy.labels import TISSUES
from mrfseg.anatomy.likelihood import Match, label_ratios, learn, match, priors_at
from mrfseg.anatomy.target import Binning, Misfit, Sample, Target, from_zero, scatter, zero_of
from mrfseg.anatomy.warp import Warp
from mrfseg.tissue.bias import Basis, Field


class Level(NamedTuple):
    """One stage of the fit. Lengths are in atlas voxels."""

    step: int  # of the atlas's pyramid
    apart: float  # between sampled voxels
    between: float  # between the displacement's nodes
    iterations: int


LEVELS = (Level(4, 4.0, 12.0, 10), Level(2, 2.8, 6.0, 14), Level(1, 2.0, 4.0, 16))
# Stiffer keeps nuclei in shape where they have no contrast; looser follows large ventricles.
MEMBRANE, BENDING = 1.0, 8.0
FIELD_DEGREE = 4
FIELD_SAMPLES = 10_000
WORTH = 5000.0  # the independent voxels that a sample counts as, against the field's smoothness
TURNS = (8, 5)  # of EM for the field, before the first level and before the others
ROUNDS = 6  # of EM for the histograms, before each level


@dataclass(frozen=True, eq=False)
class Registration:
    """An atlas laid over a target, and the voxels that it was fitted to."""

    warp: Warp
    sample: Sample  # its values are over the rough field, from 0 up
    posteriors: Floats  # (voxels, classes)
    gain: Callable[[Floats], Floats]  # the rough field at any indices


def register(
    atlas: Atlas,
    target: Target,
    affine: Doubles,
    levels: Sequence[Level] = (),
    stiffer: float = 1.0,
) -> Registration:
    """Return the atlas deformed onto a target, from an affine map of its indices."""
    steps = 1 / np.linalg.norm(affine[:3, :3], axis=0)  # target voxels for each of the atlas
    reach = (4.0 * (np.argwhere(atlas.reach) - 1) - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T
    low, high = target.extent(12 * atlas.voxel)
    low, high = (
        np.maximum(low, np.floor(reach.min(axis=0))),
        np.minimum(high, np.ceil(reach.max(axis=0))),
    )
    warp, series = Warp.affine(affine), np.zeros((1, 1, 1, 4), np.float32)
    look = _Appearance(atlas, target, low, high)
    for level in levels or LEVELS:
        points = scatter(low, high, level.apart * steps).reshape(-1, 3)
        sample = target.at(points.compress(atlas.reaches(warp.places(points)), axis=0))
        if min(high - low) < 1 or np.count_nonzero(sample.values) < 100:
            raise Misfit("it shows next to nothing of a head")
        sample, bins, ratios = look.learn(level.step, sample, warp)
        shape = np.ceil((high - low) / steps / level.between).astype(int) + 1
        warp = warp._replace(corner=floats(low), density=floats((shape - 1) / (high - low)))
        score = partial(match, atlas.pyramid[level.step], level.step, bins=bins, ratios=ratios)
        grid = _Grid(shape, (high - low) / steps, stiffer)
        warp, series = _deform(score, sample.points, level, grid, warp, series)
    warp = warp.unfolded()
    found = score(warp.places(sample.points), posteriors=True)
    return Registration(warp, sample, found.posteriors, look.gain)


class _Appearance:
    """The histograms and the rough field, which EM carries from level to level."""

    def __init__(self, atlas: Atlas, target: Target, low: Doubles, high: Doubles) -> None:
        self._atlas, self._target = atlas, target
        self._low, self._shape = low, (high - low).astype(int)
        self._field: Field | None = None

    def gain(self, points: Floats) -> Floats:
        """Return the rough field at some indices."""
        return self._field.at(self._indices(points)) if self._field else np.ones(len(points), "f4")

    def learn(self, step: int, sample: Sample, warp: Warp) -> tuple[Sample, Labels, Floats]:
        """Return the sample over the field, its bins, and their ratios."""
        classes = self._atlas.pyramid[step]
        if self._target.labelled:
            return sample, sample.values.astype(np.uint8), label_ratios(classes)
        first, stride = self._field is None, len(sample.values) // FIELD_SAMPLES + 1
        if first:
            self._zero = zero_of(sample.values)
        sample = sample._replace(values=from_zero(sample.values, self._zero))
        points, values = sample.where(slice(None, None, stride))
        places = warp.places(points)
        spacing = self._target.spacing * self._atlas.to_adult
        basis = Basis(self._shape.tolist(), spacing, self._indices(points), FIELD_DEGREE)
        field = Field.through(basis, self.gain(points))
        brain = priors_at(classes, step, places) @ self._atlas.of_classes(*TISSUES.classes) > 0.5
        if not values[brain].any():
            raise Misfit("there is no signal where the brain would be")
        for turn in range(TURNS[0] if first else TURNS[1]):
            corrected = values / field.at_points()
            binning = Binning(
                64, 1.25 * float(np.quantile(corrected[brain & (values > 0)], 0.98)), 1.0
            )
            bins = binning.bins(corrected)
            ratios = learn(
                classes, step, places, bins, binning.smoothing, 1 if first and turn < 4 else 3
            )
            found = match(classes, step, places, bins, ratios, posteriors=True)
            field = field.stepped(*self._derivatives(corrected / binning.top, found.posteriors))
        self._field = field
        sample = sample._replace(values=sample.values / self.gain(sample.points))
        points, values = sample.where(slice(None, None, stride // 4 + 1))
        some = warp.places(points), binning.bins(values)
        return (
            sample,
            binning.bins(sample.values),
            learn(classes, step, *some, binning.smoothing, ROUNDS),
        )

    def _derivatives(self, values: Floats, posteriors: Floats) -> tuple[Doubles, Doubles]:
        """Return the gradient and Hessian in ln gain, were ln intensity Gaussian in GM and WM."""
        weights = posteriors * self._atlas.of_classes("GM", "WM") * (values > 0.03)[:, None]
        logs, sizes = np.log(np.maximum(values, 0.03)), weights.sum(axis=0) + 1e-6
        means = logs @ weights / sizes
        precisions = WORTH / len(values) / (logs**2 @ weights / sizes - means**2 + 0.03**2)
        hessian = weights @ precisions
        return hessian * logs - weights @ (means * precisions), hessian

    def _indices(self, points: Floats) -> Ints:
        index = (points - np.float32(self._low)).T.astype(np.int32)
        return np.clip(index, 0, self._shape[:, None] - 1)


class _Grid(NamedTuple):
    """The displacement's nodes."""

    shape: Ints
    lengths: Doubles  # of its box, in atlas voxels
    stiffer: float  # a factor on the penalty


def _deform(
    score: Callable[[Floats], Match],
    points: Floats,
    level: Level,
    grid: _Grid,
    warp: Warp,
    series: Floats,
) -> tuple[Warp, Floats]:
    """Return the warp on a grid of nodes, and its series, from a shorter series."""
    modes = np.maximum(np.ceil(0.8 * grid.shape).astype(int), series.shape[:3])
    cosines = [_cosines(nodes, count) for nodes, count in zip(grid.shape, modes, strict=True)]
    waves = (np.pi * np.arange(m) / n for m, n in zip(modes, grid.lengths, strict=True))
    squares = sum(each**2 for each in np.ix_(*waves))
    room = grid.lengths.prod() / (len(points) * level.apart**3)  # the box, over its sampled part
    stiffness = floats(grid.stiffer * room * (MEMBRANE * squares + BENDING * squares**2))[..., None]
    start = np.zeros((*modes, 4), np.float32)
    start[*map(slice, series.shape)] = series

    def warped(series: Floats) -> Warp:
        return warp._replace(nodes=_along_axes(series, cosines))

    curvature = 0.4 * np.mean(score(warped(start).places(points)).gradients ** 2)
    scale = 1 / np.sqrt(stiffness + np.float32(curvature + 1e-9))  # a preconditioner

    def evaluate(scaled: Floats) -> tuple[float, Floats]:
        series = scaled.reshape(start.shape) * scale
        trial = warped(series)
        found = score(trial.places(points))
        by_nodes = trial.pull_back(points, found.gradients)
        gradient = _along_axes(by_nodes, [each.T for each in cosines]) / np.float32(len(points))
        force = stiffness * series
        return found.cost + float(np.vdot(force, series)) / 2, ((gradient + force) * scale).ravel()

    best = _lbfgs(evaluate, (start / scale).ravel(), level.iterations).reshape(start.shape) * scale
    return warped(best), best


def _cosines(nodes: int, count: int) -> Floats:
    """Return so many cosines at the nodes of an axis, each with a mean square of 1."""
    angles = np.pi * np.outer(np.linspace(0, 1, nodes), range(count))
    return floats(np.cos(angles) * np.sqrt(1 + np.sign(range(count))))


def _along_axes(array: Floats, matrices: Sequence[Floats]) -> Floats:
    """Apply a matrix along each of the first three axes of an array of four-vectors."""
    a, b, c = matrices
    array = b @ (a @ array.reshape(len(array), -1)).reshape(len(a), array.shape[1], -1)
    array = array.reshape(len(a) * len(b), -1) @ np.kron(c.T, np.eye(4, dtype=np.float32))
    return array.reshape(len(a), len(b), len(c), 4)


def _lbfgs(
    evaluate: Callable[[Floats], tuple[float, Floats]], x: Floats, iterations: int
) -> Floats:
    """Minimise by L-BFGS (Nocedal 1980). SciPy's would take longer to import than this to run."""
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=5)
    (cost, gradient), length = evaluate(x), 1.0
    for _ in range(iterations):
        direction, alphas = gradient.copy(), []
        for s, y, curvature in reversed(history):
            alphas.append(float(s @ direction) / curvature)
            direction -= alphas[-1] * y
        if history:
            direction *= history[-1][2] / (history[-1][1] @ history[-1][1])
        for (s, y, curvature), alpha in zip(history, reversed(alphas), strict=True):
            direction += (alpha - y @ direction / curvature) * s
        step = -length * direction
        new_cost, new_gradient = evaluate(x + step)
        if not new_cost < cost:
            length /= 3
            continue
        if (curvature := float(step @ (new_gradient - gradient))) > 0:
            history.append((step, new_gradient - gradient, curvature))
        x, cost, gradient, length = x + step, new_cost, new_gradient, min(2 * length, 1)
    return x
