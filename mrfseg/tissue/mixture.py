"""A Gaussian mixture of pure classes and of partial volumes of two of them, and its EM steps.

    p(y) = sum over components m of  weight[m, grade] * N(y; mixing[m] . means, covariance[m])

A pure component has one class's mean. The partial volume of a pair of classes is a row of
components, its levels, whose means step from the one to the other (Santago and Gage 1993).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Doubles, Floats, Labels

GRADES = 5  # quartiles of edge strength, then the mask's surface; each has its own weights
FLOOR = 0.005  # the least deviation of a class, as a share of the spread of the intensities
OUTLIERS = 1e-3  # the density of what no class explains, where intensities are of the order of 1
PSEUDOCOUNT = 1e-3  # voxels that every component keeps, so that an unused one stays where it is
VOID = -1  # in a pair of classes, what gives no signal


class Voxels(NamedTuple):
    """What the classes are judged by, for some voxels."""

    values: Floats  # (channels, voxels)
    grades: Labels  # (voxels,)
    priors: Floats  # (classes, voxels); no columns if there are no prior maps


@dataclass(frozen=True)
class Mixture:
    """Pure classes, followed by the levels of each pair's partial volume."""

    means: Doubles  # (classes, channels)
    covariances: Doubles  # (classes, channels, channels)
    partials: Doubles  # (pairs, levels, classes): how much of each class's mean a level has
    weights: Doubles  # (components, grades)
    noise: Doubles  # (channels,): about half of it survives denoising on an edge

    @classmethod
    def even(
        cls, means: Doubles, covariances: Doubles, pairs: list[tuple[int, int]], noise: Doubles
    ) -> "Mixture":
        """Return a mixture in which every class and every pair weighs the same."""
        levels = 8 if len(means) <= 4 else 2
        upper = ((np.arange(levels) + 0.5) / levels)[:, None]
        ends = np.eye(len(means) + 1, len(means))[np.array(pairs, int).reshape(-1, 2, 1)]
        partials = (1 - upper) * ends[:, 0] + upper * ends[:, 1]
        weights = np.append(np.full(len(means), levels), np.ones(len(partials) * levels))
        return cls(
            means, covariances, partials, np.outer(weights / weights.sum(), np.ones(GRADES)), noise
        )

    @property
    def mixing(self) -> Doubles:
        """Return how much of each class's mean each component has, (components, classes)."""
        return np.vstack([np.eye(len(self.means)), *self.partials])

    @property
    def shares(self) -> Doubles:
        """Return each class's share of each component. A void counts as the first, CSF."""
        shares = self.mixing
        shares[:, 0] += 1 - shares.sum(axis=1)
        return shares

    @property
    def partial_covariances(self) -> Doubles:
        """Return the most uniform class's covariance, widened until a pair's levels merge.

        It widens in each channel separately, since no two are blurred and aligned just alike.
        """
        tightest = self.covariances[np.linalg.slogdet(self.covariances)[1].argmin()]
        half = (self.partials[:, 1] - self.partials[:, 0]) @ self.means / 2
        return tightest + (half**2 + (self.noise / 2) ** 2)[:, :, None] * np.eye(len(tightest))

    def components(self) -> tuple[Doubles, Doubles]:
        """Return the means and covariances of all components."""
        levels = np.repeat(self.partial_covariances, self.partials.shape[1], axis=0)
        return self.mixing @ self.means, np.concatenate([self.covariances, levels])

    def expect(self, voxels: Voxels, robust: bool) -> tuple[Doubles, float]:
        """Return the responsibilities, (components, voxels), and the mean log likelihood."""
        weights = self.weights.take(voxels.grades, axis=1)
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
        """Return the mixture that fits these responsibilities r.

        The means solve the normal equations, to which partial volumes contribute too:

            sum over m, voxels of  r[m] mixing[m, k] precision[m] (y - mixing[m] . means) = 0
        """
        classes, values, mixing = len(self.means), voxels.values.astype(float), self.mixing
        centres, covariances = self.components()
        counts = responsibility @ np.eye(GRADES).take(voxels.grades, axis=0) + PSEUDOCOUNT / GRADES
        totals = counts.sum(axis=1)

        precisions = np.linalg.inv(covariances)
        normal = np.einsum("mk,ml,mcd->kcld", totals[:, None] * mixing, mixing, precisions)
        sums = responsibility @ values.T + PSEUDOCOUNT * centres
        target = np.einsum("mk,mcd,md->kc", mixing, precisions, sums).ravel()
        means = np.linalg.solve(normal.reshape(len(target), -1), target).reshape(classes, -1)

        residuals = values - means[:, :, None]
        scatter = (residuals * responsibility[:classes, None]) @ residuals.swapaxes(1, 2)
        levels = counts[classes:].reshape(*self.partials.shape[:2], GRADES)
        levels[:] = levels.mean(axis=1, keepdims=True)  # within a pair, all are equally likely
        covariances = scatter / totals[:classes, None, None]
        return replace(self, means=means, covariances=covariances, weights=counts / counts.sum(0))


def floored(covariances: Doubles, spread: Doubles) -> Doubles:
    """Return covariances that are nowhere narrower than a small share of the channels' spread."""
    scale = np.outer(spread, spread)
    sizes, axes = np.linalg.eigh(covariances / scale)
    return (axes * np.maximum(sizes, FLOOR**2)[:, None]) @ axes.swapaxes(1, 2) * scale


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
