"""Class parameters and the bias field, by EM on a sample of the voxels."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mrfseg.arrays import Doubles
from mrfseg.intensity.field import Basis, Field
from mrfseg.intensity.images import Images
from mrfseg.intensity.mixture import VOID, Mixture, Voxels, floored
from mrfseg.settings.intensity import IntensitySettings

ROUNDS = 38
PILOT = 4  # rounds without a field, after which one start is chosen
BETTER = 0.1  # nats per voxel by which a later start must beat the first
APART = 4.0  # bright CSF keeps this many of its deviations from GM, or it would swallow its blends

# A tissue's departures from its mean are anatomy, alike over centimetres, so a whole brain's voxels
# are worth only a few independent ones to the field. The less uniform the tissues, the stiffer the
# field, and it does not mistake the thalamus or the cerebellum for bias.
REGIONS = 400
ANATOMY = 0.03  # real WM varies by this share; in a more uniform scan, voxels are worth more
COOLING = 0.8  # a strong field looks like anatomy at first, so the worth falls from full, by rounds
TRUST = (0.0, 1.0, 1 / 6)  # the say of CSF, GM and WM; GM varies on a fine scale, which cancels


def touching(means: Doubles, tissues: bool) -> list[tuple[int, int]]:
    """Return the pairs of classes that blend: those next in brightness, or the tissues that meet.

    Where CSF is bright, the bone at the mask's edge would pass for WM, so it gets blends too.
    """
    if not tissues:
        return list(pairwise(np.argsort(means[:, 0], kind="stable")))
    csf, gm, wm = range(3)
    bone = [(VOID, csf), (VOID, gm)] if (means[csf] > means[wm]).any() else []
    return [(csf, gm), (gm, wm), *bone]


class Search:
    """One run of EM, from given class means."""

    def __init__(
        self,
        means: Doubles,
        voxels: Voxels,
        basis: Basis | None,
        images: Images,
        tissues: bool,
        settings: IntensitySettings,
    ) -> None:
        spread = images.spread
        wide = np.tile(np.diag((spread / 8) ** 2), (len(means), 1, 1))
        self._pairs = touching(means, tissues) if settings.partial_volume else []
        self.mixture = Mixture.even(means, wide, self._pairs, images.noise)
        self.fields = [Field(basis) for _ in spread] if basis else []
        self.likelihood = -np.inf
        self._raw, self._voxels = voxels.values, voxels._replace(values=voxels.values.copy())
        self._trust = np.array(TRUST if tissues else [min(TRUST[1:])] * len(means))
        self._spread, self._robust, self._round = spread, settings.robust, 0

    def advance(self, until: int) -> None:
        """Alternate between the responsibilities and the classes and fields, up to a round."""
        while self._round < until:
            responsibility, self.likelihood = self.mixture.expect(self._voxels, self._robust)
            mixture = self.mixture.maximise(self._voxels, responsibility)
            covariances = floored(mixture.covariances, self._spread)
            if (VOID, 0) in self._pairs:  # CSF is bright
                step = mixture.means[0] - mixture.means[1]
                covariances[0] *= min(step @ np.linalg.solve(covariances[0], step) / APART**2, 1)
            self.mixture = replace(mixture, covariances=floored(covariances, self._spread))
            if self._round >= PILOT:
                self._correct(responsibility[: len(mixture.means)])
            self._round += 1

    def _correct(self, pure: Doubles) -> None:
        """Fit each channel's field to the pure voxels: a blend would suit any gain."""
        for channel, field in enumerate(self.fields):
            means, values = self.mixture.means[:, channel], self._voxels.values[channel]
            variances = self.mixture.covariances[:, channel, channel]
            uniformity = ANATOMY**2 * np.max(means**2 / variances)
            worth = max(
                REGIONS * max(uniformity, 1) / len(values), COOLING ** (self._round - PILOT)
            )
            weights = min(worth, 1) * field.basis.coverage * self._trust * means / variances
            stiffness = (weights * means) @ pure
            gain = field.step((weights @ pure) * values - stiffness, stiffness)
            values[:] = self._raw[channel] / gain


def best_search(searches: list[Search]) -> Search:
    """Finish the first search, unless another soon proves clearly better."""
    for search in searches:
        search.advance(PILOT)
    best = max(searches, key=lambda each: each.likelihood + BETTER * (each is searches[0]))
    best.advance(ROUNDS)
    return best
