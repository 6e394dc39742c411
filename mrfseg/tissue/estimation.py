"""Class parameters and the bias field, by EM on a sample of the voxels."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Doubles
from mrfseg.tissue.bias import Basis, Field
from mrfseg.tissue.mixture import GRADES, VOID, Mixture, Voxels, floored

ROUNDS = 38
PILOT = 4  # rounds without a field, after which one start is chosen
BETTER = 0.1  # nats per voxel by which a later start must beat the first
APART = 4.0  # bright CSF keeps this many of its deviations from GM, or it swallows partial volumes
# Under a tight mask few voxels are pure CSF, and its class would drift into the cortex. So it stays
# at least ANCHORED of the way from GM to the level that only the share RAREST of voxels passes.
RAREST, ANCHORED = 0.003, 0.9

# A tissue's departures from its mean are anatomy, alike over centimetres, so a whole brain's voxels
# are worth only a few independent ones to the field. The less uniform the tissues, the stiffer the
# field, and it does not mistake the thalamus or the cerebellum for bias.
REGIONS = 400
ANATOMY = 0.03  # real WM varies by this share; in a more uniform scan, voxels are worth more
COOLING = 0.8  # a strong field looks like anatomy at first, so the worth falls from full, by rounds
TRUST = (0.0, 1.0, 1 / 6)  # the say of CSF, GM and WM; GM varies on a fine scale, which cancels


def touching(means: Doubles, tissues: bool) -> list[tuple[int, int]]:
    """Return the pairs of classes that mix: those next in brightness, or the tissues that meet.

    Where CSF is bright, the bone at the mask's edge would pass for WM, so it mixes too.
    """
    if not tissues:
        return list(pairwise(np.argsort(means[:, 0], kind="stable")))
    csf, gm, wm = range(3)
    bone = [(VOID, csf), (VOID, gm)] if (means[csf] > means[wm]).any() else []
    return [(csf, gm), (gm, wm), *bone]


class Estimate(NamedTuple):
    """The state of EM."""

    mixture: Mixture
    fields: tuple[Field, ...]  # one for each channel, or none
    likelihood: float = -np.inf


@dataclass(frozen=True)
class Estimator:
    """EM on one sample of voxels (Wells et al. 1996; Van Leemput et al. 1999)."""

    voxels: Voxels
    basis: Basis | None
    spread: Doubles  # (channels,): how far apart the tissues lie
    noise: Doubles
    tissues: bool
    partial_volume: bool
    robust: bool
    rounds: int = ROUNDS
    trust: tuple[float, float, float] = TRUST

    def best(self, starts: list[Doubles], fields: tuple[Field, ...] = ()) -> Estimate:
        """Return where the first set of means leads, unless another soon proves clearly better."""
        first, *others = (
            self._advance(self._start(means, fields), range(PILOT)) for means in starts
        )
        rivals = [each for each in others if each.likelihood > first.likelihood + BETTER]
        best = max(rivals, key=lambda each: each.likelihood, default=first)
        return self._advance(best, range(PILOT, self.rounds))

    def _start(self, means: Doubles, fields: tuple[Field, ...]) -> Estimate:
        wide = np.tile(np.diag((self.spread / 8) ** 2), (len(means), 1, 1))
        pairs = touching(means, self.tissues) if self.partial_volume else []
        fields += (Field.flat(self.basis),) * (len(self.spread) - len(fields)) if self.basis else ()
        return Estimate(Mixture.even(means, wide, pairs, self.noise), fields)

    def _advance(self, estimate: Estimate, rounds: range) -> Estimate:
        """Alternate between the responsibilities, and the classes and fields."""
        mixture, fields, likelihood = estimate
        for turn in rounds:
            gains = np.array([field.at_points() for field in fields]) if fields else 1
            voxels = self.voxels._replace(values=self.voxels.values / gains)
            responsibility, likelihood = mixture.expect(voxels, self.robust)
            mixture = self._bounded(mixture.maximise(voxels, responsibility), voxels, turn >= PILOT)
            if turn >= PILOT:
                pure, cooled = responsibility[: len(mixture.means)], COOLING ** (turn - PILOT)
                fields = tuple(
                    field.stepped(*self._derivatives(mixture, voxels, pure, channel, cooled))
                    for channel, field in enumerate(fields)
                )
        return Estimate(mixture, fields, likelihood)

    def _bounded(self, mixture: Mixture, voxels: Voxels, anchored: bool) -> Mixture:
        """Return the mixture with no class too narrow, and CSF neither too wide nor too near GM."""
        means, covariances = mixture.means.copy(), floored(mixture.covariances, self.spread)
        if self.tissues:
            step, inner = means[0] - means[1], voxels.grades < GRADES - 1
            ways = step @ (voxels.values[:, inner] - means[1, :, None]) / (step @ step + 1e-12)
            stretch = ANCHORED * np.quantile(ways, 1 - RAREST) if anchored and len(ways) else 0
            if stretch > 1:
                means[0] = means[1] + (step := stretch * step)
            if stretch > 1 or len(mixture.partials) > 2:  # bone mixes in where CSF is bright
                covariances[0] *= min(step @ np.linalg.solve(covariances[0], step) / APART**2, 1)
        return replace(mixture, means=means, covariances=floored(covariances, self.spread))

    def _derivatives(
        self, mixture: Mixture, voxels: Voxels, pure: Doubles, channel: int, least_worth: float
    ) -> tuple[Doubles, Doubles]:
        """Return the gradient and Hessian of the log likelihood in ln gain, at each voxel.

        Only pure voxels count, as a partial volume would suit any gain. With the corrected
        intensity y and the responsibilities r:

            gradient = worth * sum over classes of  trust r mean (y - mean) / variance
            Hessian  = worth * sum over classes of  trust r mean^2 / variance
        """
        assert self.basis
        means, values = mixture.means[:, channel], voxels.values[channel]
        variances = mixture.covariances[:, channel, channel]
        uniformity = max(ANATOMY**2 * np.max(means**2 / variances), 1)
        worth = min(max(REGIONS * uniformity / len(values), least_worth), 1) * self.basis.coverage
        weights = worth * np.array(self.trust if self.tissues else TRUST[2]) * means / variances
        hessian = (weights * means) @ pure
        return (weights @ pure) * values - hessian, hessian
