"""What each colour or grey level costs in a region: Gaussian mixtures and smoothed histograms.

Values are first rounded to a palette. A region is then its count of each shade, and its model
is a row of costs, so neither fitting nor comparing models needs to visit sites.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mrfseg._arrays import Doubles, Floats, Labels
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.regions.features import sample

SHADES = {1: 64, 2: 96}  # by the number of channels
MOST_SHADES = 128
STRAY = 0.01  # the share of any region that may have any shade
COMPONENTS = 5
EM_STEPS = 8


def palette(features: Floats) -> Floats:
    """Return (shades, channels), by halving the cell of greatest scatter along its main axis."""
    cells, scatters = [sample(features).astype(float)], [np.inf]
    while len(cells) < SHADES.get(features.shape[1], MOST_SHADES) and max(scatters) > 1e-6:
        widest = int(np.argmax(scatters))
        cell = cells.pop(widest)
        del scatters[widest]
        centred = cell - cell.mean(axis=0)
        beyond = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        for half in filter(len, (cell[beyond], cell[~beyond])):
            cells.append(half)
            scatters.append(float(np.square(half - half.mean(axis=0)).sum()))
    return np.array([cell.mean(axis=0) for cell in cells], np.float32)


def nearest(features: Floats, shades: Floats) -> Labels:
    """Return each site's shade."""
    codes = np.empty(len(features), np.uint8)
    parallel(partial(_nearest, features, shades.T.copy(), codes), spans(len(codes), 1 << 14))
    return codes


@kernel
def _nearest(features: Floats, bands: Floats, codes: Labels, start: int, stop: int) -> None:
    distances = np.empty(bands.shape[1], np.float32)
    ranks = distances.view(np.int32)  # ordered as the distances are, and quick to minimise
    for site in range(start, stop):
        for shade in range(len(distances)):
            distances[shade] = 0
        for channel in range(len(bands)):
            value = features[site, channel]
            for shade in range(len(distances)):
                distances[shade] += (bands[channel, shade] - value) ** 2
        least = np.int32(0x7FFFFFFF)
        for shade in range(len(ranks)):
            least = min(least, np.int32(ranks[shade] & ~0xFF | shade))
        codes[site] = least & 0xFF


@dataclass(frozen=True)
class Appearance:
    """A palette, and the least difference between shades that a model may heed."""

    shades: Floats  # (shades, channels)
    width: float

    @cached_property
    def _spread(self) -> Floats:
        near = np.exp(
            -np.square(self.shades[:, None] - self.shades).sum(axis=2) / 2 / self.width**2
        )
        return _with_strays(near).astype(np.float32)

    def smooth(self, counts: Floats) -> Floats:
        """Return (regions, shades) counts smoothed over similar shades; none is then zero."""
        return np.einsum("rs,st->rt", counts, self._spread)

    def fit(self, counts: Floats) -> Floats:
        """Return each region's cost of each shade, in nats."""
        grey = self.shades.shape[1] == 1
        heights = self.smooth(counts) if grey else _with_strays(self._mixtures(counts))
        return -np.log(heights / heights.sum(axis=1, keepdims=True)).astype(np.float32)

    def _mixtures(self, counts: Floats) -> Doubles:
        """Return at each shade the density of each region's Gaussian mixture, fitted by EM."""
        points = self.shades.astype(float)
        floor = self.width**2 * np.eye(points.shape[1])
        shares = _seed_components(points, counts)  # (regions, components, shades)
        for _ in range(EM_STEPS):
            members = shares * counts[:, None] + 1e-9
            sizes = members.sum(axis=2, keepdims=True)
            offsets = points - (members / sizes @ points)[:, :, None]
            covariances = (offsets * (members / sizes)[..., None]).mT @ offsets + floor
            squares = (offsets @ np.linalg.inv(covariances) * offsets).sum(axis=3)
            densities = (
                sizes * np.exp(-squares / 2) / np.sqrt(np.linalg.det(covariances))[..., None]
            )
            mixtures = densities.sum(axis=1) + 1e-300
            shares = densities / mixtures[:, None]
        return mixtures


def _seed_components(points: Doubles, counts: Floats) -> Doubles:
    """Give each shade to the nearest seed. Seeds are common shades, far from earlier seeds."""
    squares = np.square(points[:, None] - points).sum(axis=2)
    distances = [squares[counts.argmax(axis=1)]]
    while len(distances) < COMPONENTS:
        distances.append(squares[(counts * np.min(distances, axis=0)).argmax(axis=1)])
    return np.eye(COMPONENTS)[np.argmin(distances, axis=0)].mT


def _with_strays(heights: Doubles) -> Doubles:
    """Return rows that sum to 1, and in which no shade is impossible."""
    return (1 - STRAY) * heights / heights.sum(axis=1, keepdims=True) + STRAY / heights.shape[1]
