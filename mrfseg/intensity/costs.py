"""From a fitted mixture to each class's cost and share at each site."""

from functools import partial

import numpy as np

from mrfseg.arrays import Floats, Labels
from mrfseg.intensity.mixture import OUTLIERS, Mixture, Voxels, log_density
from mrfseg.jit import kernel
from mrfseg.threads import parallel, spans

TAILS = 32.0  # degrees of freedom plus channels, of the Student densities that label blends


def pure_costs(mixture: Mixture, voxels: Voxels, robust: bool) -> Floats:
    """Return -ln N for each site and class. If robust, all classes suit an outlier about alike."""
    costs = np.empty((len(voxels.edges), len(mixture.means)), np.float32)

    def fill(start: int, stop: int) -> None:
        density = log_density(voxels.values[:, start:stop], mixture.means, mixture.covariances)
        if robust:
            density = np.logaddexp(density, np.log(OUTLIERS) - 0.01 * np.log1p(np.abs(density)))
        if voxels.priors.size:
            density += np.log(voxels.priors[:, start:stop])
        costs[start:stop] = -density.T

    parallel(fill, spans(len(costs), 1 << 14))
    return costs


def blended_costs(mixture: Mixture, voxels: Voxels) -> tuple[Floats, Floats]:
    """Return the cost that each class is a site's largest, and its expected share of the site.

    All components get one covariance here. Otherwise a varied class such as grey matter would
    claim voxels that are mostly its neighbour. Their tails are Student's, so that an outlier has
    a nearest class but no strong preference for it.
    """
    root = np.linalg.cholesky(mixture.tightest + mixture.gaps.mean(axis=0))
    whiten = np.linalg.inv(root) / np.sqrt(TAILS - 1)
    centres = mixture.shares @ mixture.means @ whiten.T
    weights = mixture.weights / np.prod(np.diagonal(root) * np.sqrt(2 * np.pi))
    shape = (len(voxels.edges), len(mixture.means))
    costs, fractions = np.empty(shape, np.float32), np.empty(shape, np.float32)
    shares = mixture.shares
    add_up = partial(_add_up, centres, weights, shares, shares.argmax(axis=1))

    def fill(start: int, stop: int) -> None:
        largest, expected = np.zeros((2, shape[1], stop - start))
        priors = voxels.priors[:, start:stop].astype(float)
        values = np.dot(whiten, voxels.values[:, start:stop])
        add_up(values, voxels.edges[start:stop], priors, largest, expected)
        costs[start:stop] = -np.log(largest).T
        fractions[start:stop] = (expected / expected.sum(axis=0)).T

    parallel(fill, spans(len(costs), 1 << 13))
    return costs, fractions


@kernel
def _add_up(
    centres: Floats,
    weights: Floats,
    shares: Floats,
    winners: Labels,
    values: Floats,
    edges: Labels,
    priors: Floats,
    largest: Floats,
    expected: Floats,
) -> None:
    """Add each component's density to its largest class, and by shares to all its classes."""
    density = np.empty(len(edges))
    for component in range(len(centres)):
        winner = winners[component]
        for i in range(len(edges)):
            density[i] = 1.0
        for channel in range(len(values)):
            centre = centres[component, channel]
            for i in range(len(edges)):
                density[i] += (values[channel, i] - centre) ** 2
        for i in range(len(edges)):
            density[i] = weights[component, edges[i]] / density[i] ** 16
        for i in range(priors.shape[1]):
            density[i] *= priors[winner, i]
        for i in range(len(edges)):
            largest[winner, i] += density[i]
        for column in range(len(expected)):
            share = shares[component, column]
            if share:
                for i in range(len(edges)):
                    expected[column, i] += share * density[i]
