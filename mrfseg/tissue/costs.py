"""From a fitted mixture to each class's cost and share at each site."""

from functools import partial

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Ints, Labels
from mrfseg.image.filters import masked_means
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.tissue.mixture import OUTLIERS, Mixture, Voxels, log_density

OUTERMOST = 3.0  # deviations past the outermost class, at which an outlier is labelled
EDGE_BLUR = 0.8  # voxels; the scale at which gradients are measured
POWER = (
    16  # a partial volume is labelled by densities that fall as the squared distance to this power
)


def pure_costs(mixture: Mixture, voxels: Voxels, robust: bool) -> Floats:
    """Return -ln N for each site and class. If robust, all classes suit an outlier about alike."""
    costs = np.empty((len(voxels.grades), len(mixture.means)), np.float32)

    def fill(start: int, stop: int) -> None:
        density = log_density(voxels.values[:, start:stop], mixture.means, mixture.covariances)
        if robust:
            density = np.logaddexp(density, np.log(OUTLIERS) - 0.01 * np.log1p(np.abs(density)))
        if voxels.priors.size:
            density += np.log(voxels.priors[:, start:stop])
        costs[start:stop] = -density.T

    parallel(fill, spans(len(costs), 1 << 14))
    return costs


def partial_volume_costs(mixture: Mixture, voxels: Voxels) -> tuple[Floats, Floats]:
    """Return the cost that each class is a site's largest, and its expected share of the site.

    The classes and the partial volumes between them all get one covariance here. Otherwise a
    varied class such as GM would claim voxels that are mostly its neighbour. Tails are Student's,
    which need no exponentials and keep costs moderate.
    """
    centres, covariances = mixture.components()
    classes, shares = len(mixture.means), mixture.shares
    chained = classes + (classes - 1) * mixture.partials.shape[1]  # any after these are bone's
    covariances[:chained] = covariances[classes:chained].mean(axis=0)
    reach = OUTERMOST * np.sqrt(covariances[0].diagonal())
    low, high = np.array([centres.min(0) - reach, centres.max(0) + reach], np.float32)[..., None]
    whiten = np.linalg.inv(np.linalg.cholesky(covariances))
    weights = mixture.weights * np.linalg.det(whiten / np.sqrt(2 * np.pi))[:, None]
    whiten /= np.sqrt(2 * POWER - 1)
    add_up = partial(_add_up, centres, whiten, weights, shares, shares.argmax(axis=1))
    costs, fractions = (np.empty((len(voxels.grades), classes), np.float32) for _ in range(2))

    def fill(start: int, stop: int) -> None:
        largest, expected = np.zeros((2, classes, stop - start))
        values = np.clip(voxels.values[:, start:stop], low, high)
        priors = voxels.priors[:, start:stop].copy()
        add_up(values, voxels.grades[start:stop], priors, largest, expected)
        expected /= expected.sum(axis=0)
        for column in range(classes):
            costs[start:stop, column] = -np.log(largest[column])
            fractions[start:stop, column] = expected[column]

    parallel(fill, spans(len(costs), 1 << 13))
    return costs, fractions


@kernel
def _add_up(
    centres: Doubles,
    whiten: Doubles,
    weights: Doubles,
    shares: Doubles,
    winners: Ints,
    values: Floats,
    grades: Labels,
    priors: Floats,
    largest: Doubles,
    expected: Doubles,
) -> None:
    """Add each component's density to its largest class, and by shares to all its classes."""
    count = len(grades)
    density, residual = np.empty(count), np.zeros(count)
    for component in range(len(centres)):
        for i in range(count):
            density[i] = 1.0
        for row in range(len(values)):
            for channel in range(row + 1):
                centre, factor = centres[component, channel], whiten[component, row, channel]
                for i in range(count):
                    residual[i] += factor * (values[channel, i] - centre)
            for i in range(count):
                density[i] += residual[i] * residual[i]
                residual[i] = 0.0
        for i in range(count):
            density[i] = 1 / density[i] ** POWER
        for i in range(count):
            density[i] *= weights[component, grades[i]]
        winner = winners[component]
        for i in range(priors.shape[1]):
            density[i] *= priors[winner, i]
        for i in range(count):
            largest[winner, i] += density[i]
        for column in range(len(expected)):
            share = shares[component, column]
            for i in range(count if share else 0):
                expected[column, i] += share * density[i]


def edge_evidence(values: Floats, mask: Bools, boundary: Bools) -> Floats:
    """Return the compound model's R: the log odds that a site's gradient is a `boundary` site's.

    `values` is (sites, channels) in units of the noise. For two Gaussians of one variance,

        R = (mean on - mean off) (gradient - their midpoint) / variance
    """
    from scipy import ndimage

    inside = mask.squeeze() if mask.squeeze().ndim > 1 else mask
    images = np.zeros((values.shape[1], *inside.shape), np.float32)
    images[:, inside] = values.T
    # The image is continued past the mask, whose border is no edge between classes.
    blur = partial(ndimage.gaussian_filter, sigma=EDGE_BLUR)
    filled = np.where(inside, images, masked_means(blur, inside.astype(np.float32), images))
    squares = [ndimage.gaussian_gradient_magnitude(each, EDGE_BLUR)[inside] ** 2 for each in filled]
    gradient = np.sqrt(np.sum(squares, axis=0))
    if boundary.all() or not boundary.any():
        return np.zeros_like(gradient)
    on, off = gradient[boundary], gradient[~boundary]
    variance = max((on.var() + off.var()) / 2, 1e-12)
    return ((on.mean() - off.mean()) * (gradient - (on.mean() + off.mean()) / 2) / variance).clip(
        -2, 2
    )
