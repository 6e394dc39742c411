"""A Gaussian mixture of pure classes and of voxels that blend two of them, and its EM steps.

A blend is a row of components whose means step from one class's mean to the next one's.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mrfseg.arrays import Doubles, Floats, Ints, Labels

EDGES = 4  # grades of edge strength, each with its own weights: blends lie on edges
FLOOR = 0.005  # the least deviation of a class, as a share of the spread of the intensities
OUTLIERS = 1e-3  # the density of what no class explains, where intensities are of the order of 1


class Voxels(NamedTuple):
    """What the classes are judged by, for some voxels."""

    values: Floats  # (channels, voxels)
    edges: Labels  # (voxels,): the grade of edge strength
    priors: Floats  # (classes, voxels); no columns if there are no prior maps


@dataclass(frozen=True)
class Mixture:
    """Pure classes, and a blend between each one and the next in a chain."""

    means: Doubles  # (classes, channels)
    covariances: Doubles  # (classes, channels, channels)
    weights: Doubles  # (components, edge grades): the pure classes, then each blend's levels
    levels: int  # components in a blend; 0 for none
    chain: Ints  # (classes,): the order in which they touch

    @classmethod
    def even(cls, means: Doubles, covariances: Doubles, blend: bool, ordered: bool) -> "Mixture":
        """Return a mixture in which every class and every blend weighs the same.

        Unless they are `ordered`, as CSF, GM and WM are, classes touch those next in brightness.
        """
        classes = len(means)
        levels = (8 if classes <= 4 else 2) if blend else 0
        weights = np.append(np.full(classes, max(levels, 1.0)), np.ones((classes - 1) * levels))
        weights = np.outer(weights / weights.sum(), np.ones(EDGES))
        chain = np.argsort(np.arange(classes) if ordered else means[:, 0], kind="stable")
        return cls(means, covariances, weights, levels, chain.astype(np.int32))

    @property
    def shares(self) -> Doubles:
        """Return each class's share in each component, (components, classes)."""
        pure = np.eye(len(self.means))
        upper = ((np.arange(self.levels) + 0.5) / self.levels)[:, None]
        return np.vstack([pure, *(a + upper * (b - a) for a, b in pairwise(pure[self.chain]))])

    @property
    def tightest(self) -> Doubles:
        """Return the covariance of the most uniform class, which is the nearest to mere noise."""
        return self.covariances[np.linalg.slogdet(self.covariances)[1].argmin()]

    @property
    def gaps(self) -> Doubles:
        """Return, for each blend, the covariance that makes its levels run together."""
        half = np.diff(self.means[self.chain], axis=0) / (2 * max(self.levels, 1))
        return half[:, :, None] * half[:, None, :]

    @property
    def separations(self) -> Doubles:
        """Return how far each class in the chain lies from the next, in their deviations."""
        return separations(self.means[self.chain], self.covariances[self.chain])

    def floored(self, spread: Doubles) -> "Mixture":
        """Return the mixture with no class narrower than a small share of the channels' spread."""
        scale = np.outer(spread, spread)
        sizes, axes = np.linalg.eigh(self.covariances / scale)
        covariances = (axes * np.maximum(sizes, FLOOR**2)[:, None]) @ axes.swapaxes(1, 2)
        return replace(self, covariances=covariances * scale)

    def components(self) -> tuple[Doubles, Doubles]:
        """Return the means and covariances of all components."""
        blends = np.repeat(self.tightest + self.gaps, self.levels, axis=0)
        return self.shares @ self.means, np.concatenate([self.covariances, blends])

    def expect(self, voxels: Voxels, robust: bool) -> tuple[Doubles, float]:
        """Return the responsibilities, (components, voxels), and the mean log likelihood."""
        weights = self.weights[:, voxels.edges]
        if voxels.priors.size:
            weights *= self.shares @ voxels.priors
            weights /= weights.sum(axis=0)
        density = log_density(voxels.values, *self.components())
        np.exp(np.maximum(density, -200, out=density), out=density)
        density *= weights
        total = density.sum(axis=0) + OUTLIERS * robust
        density /= total
        return density, float(np.log(total).mean())

    def maximise(self, voxels: Voxels, responsibility: Doubles) -> "Mixture":
        """Return the mixture that fits these responsibilities."""
        classes, channels = self.means.shape
        values, shares = voxels.values.astype(float), self.shares
        counts = responsibility @ np.eye(EDGES)[voxels.edges] + 1e-3
        totals = counts.sum(axis=1)

        precisions = np.linalg.inv(self.components()[1])
        normal = np.einsum("m,mk,ml,mcd->kcld", totals, shares, shares, precisions)
        sums = responsibility @ values.T + 1e-3 * EDGES * shares @ self.means
        target = np.einsum("mk,mcd,md->kc", shares, precisions, sums)
        means = np.linalg.solve(normal.reshape(target.size, -1), target.ravel())
        means = means.reshape(classes, channels)

        residuals = (values - mean[:, None] for mean in means)
        scatter = np.array([(r * w) @ r.T for r, w in zip(residuals, responsibility)])
        blends = counts[classes:].reshape(classes - 1, self.levels, EDGES)
        blends[:] = blends.sum(axis=1, keepdims=True) / max(self.levels, 1)
        return replace(
            self,
            means=means,
            covariances=scatter / totals[:classes, None, None],
            weights=counts / counts.sum(axis=0),
        )

    def strain(
        self, values: Floats, responsibility: Doubles, channel: int
    ) -> tuple[Doubles, Doubles]:
        """Return how the pure classes pull on each voxel's log gain in a channel; and how hard."""
        pure, means = responsibility[: len(self.means)], self.means[:, channel]
        weights = means / self.covariances[:, channel, channel]
        stiffness = (weights * means) @ pure
        return (weights @ pure) * values[channel] - stiffness, stiffness


def separations(means: Doubles, covariances: Doubles) -> Doubles:
    """Return the Mahalanobis distance from each class to the next, by their mean covariance."""
    steps = np.diff(means, axis=0)[:, :, None]
    scaled = np.linalg.solve((covariances[1:] + covariances[:-1]) / 2, steps)
    return np.sqrt(np.sum(steps * scaled, axis=(1, 2)))


def log_density(values: Floats, means: Doubles, covariances: Doubles) -> Doubles:
    """Return ln N(value; mean, covariance), (means, voxels), for values (channels, voxels)."""
    roots = np.linalg.cholesky(covariances)
    whiten = np.linalg.inv(roots) * np.sqrt(0.5)
    total = np.empty((len(means), values.shape[1]))
    total[:] = -np.log(np.diagonal(roots, 0, 1, 2) * np.sqrt(2 * np.pi)).sum(axis=1)[:, None]
    for rows in whiten.swapaxes(0, 1):
        residual = np.dot(rows, values)
        residual -= np.sum(rows * means, axis=1)[:, None]
        total -= np.square(residual, out=residual)
    return total
