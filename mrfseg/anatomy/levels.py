"""Each class's intensity, from pure voxels where the atlas knows the class to be.

No level is a mean over a mask, so none depends on how a scan was stripped or on how much CSF a
person has.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Doubles, Floats, Indices
from mrfseg.anatomy.atlas import Atlas
from mrfseg.anatomy.labels import TISSUES
from mrfseg.anatomy.likelihood import learn, match, priors_at
from mrfseg.anatomy.target import Binning, Misfit

FLAT = 0.5  # the share of a class's voxels, those of least edge strength, that count as pure
# A young brain has few voxels of pure CSF even in its ventricles: those least like GM.
PUREST = 0.08
VENTRICLE = 0.1  # the same inside the brain, where experts draw the border of CSF wider
# Real cortex varies, and is most like CSF where the two meet: in its outer layers. A lower share
# gives more GM, in better agreement with experts' outlines, and fewer open sulci.
PIAL = 0.22


class Levels(NamedTuple):
    """The classes of an atlas in one scan, on the standard scale."""

    means: Doubles  # (classes, channels); a last class is the CSF inside the brain
    pial: Doubles  # (classes,): how far towards CSF's level a class lies where the two meet
    variances: Doubles  # (channels,): of the noise
    main: tuple[int, int, int]  # the largest class of CSF, of GM and of WM
    binning: Binning  # of the first channel
    densities: Doubles  # (bins, classes): which describe the classes outside the brain

    def with_channel(self, medians: Doubles, fluid: float, variance: float) -> "Levels":
        """Return the levels with a further channel, whose CSF around the brain is at `fluid`."""
        column = np.append(medians, medians[self.main[0]])
        column[self.main[0]] = fluid
        means, variances = (
            np.column_stack([self.means, column]),
            np.append(self.variances, variance),
        )
        return self._replace(means=means, variances=variances)

    def of_first(self) -> "Levels":
        """Return the levels of the first channel alone."""
        return self._replace(means=self.means[:, :1], variances=self.variances[:1])


class Pure:
    """The pure voxels of each class in a sample, as its first channel and the atlas tell them."""

    def __init__(self, atlas: Atlas, places: Floats, values: Floats, slopes: Floats) -> None:
        self._atlas = atlas
        self._binning = binning = Binning(64, 1.1 * float(np.quantile(values, 0.995)), 1.0)
        bins = binning.bins(np.maximum(values, 1e-6))
        ratios = learn(atlas.classes, 1, places, bins, binning.smoothing, 3)
        _, _, counts, posteriors = match(atlas.classes, 1, places, bins, ratios, posteriors=True)
        counts = binning.smoothing @ counts + 1e-3
        self._densities = counts / counts.sum(axis=0) * (binning.size - 1) / binning.top
        priors = priors_at(atlas.classes, 1, places)
        self._sizes = priors.sum(axis=0)
        csf, gm, wm = (int(np.argmax(self._sizes * atlas.of_classes(x))) for x in TISSUES.classes)
        self._main = csf, gm, wm
        # Far from the skull, CSF is neither cut by a mask nor mixed with bone.
        deep = priors_at(atlas.pyramid[4], 4, places) @ atlas.of_classes(*TISSUES.classes) > 0.99
        self._groups: dict[int, tuple[Indices, Floats]] = {}
        for k in np.flatnonzero(atlas.of_classes(*TISSUES.classes)).tolist():
            if (weights := posteriors[:, k] * priors[:, k]).sum() <= 2:
                continue
            if k == csf and (weights * deep).sum() > 20:
                weights = weights * priors[:, k] * deep
            some = np.flatnonzero(weights > 1e-2 * weights.max())
            some = some[:: len(some) // 8000 + 1]
            some = some[slopes[some] <= _quantile(slopes[some], weights[some], FLAT)]
            self._groups[k] = some, weights[some]
        if not set(self._main) <= self._groups.keys():
            raise Misfit("the mask lacks CSF, GM or WM")

    def medians(self, values: Floats) -> Doubles:
        """Return each class's median of a channel. One out of view takes its tissue's."""
        medians = np.zeros(len(self._sizes))
        for name, main in zip(TISSUES.classes, self._main, strict=True):
            for k in np.flatnonzero(self._atlas.of_classes(name)).tolist():
                some, weights = self._groups.get(k, self._groups[main])
                medians[k] = _quantile(values[some], weights, 0.5)
        return medians

    def variances(self, values: Floats) -> Doubles:
        """Return the variances of CSF, GM and WM in a channel, from their quartiles."""
        groups = [
            (values[some], weights) for some, weights in map(self._groups.__getitem__, self._main)
        ]
        ranges = [_quantile(*group, 0.75) - _quantile(*group, 0.25) for group in groups]
        return (np.array(ranges) / 1.349) ** 2 + 1e-12

    def levels(self, values: Floats, noise: float, variance: float) -> Levels:
        """Return the levels of the first channel, which has this much noise left."""
        (csf, gm, _), means = self._main, self.medians(values)
        towards = np.sign(means[csf] - means[gm])

        def shifted(k: int, share: float) -> float:
            """Return the level past which this share of a class lies, but for its noise."""
            some, weights = self._groups[k]
            shift = _quantile(towards * (values[some] - means[k]), weights, 1 - share)
            by_chance = NormalDist().inv_cdf(share) * noise
            return float(means[k] + towards * np.sqrt(max(shift**2 - by_chance**2, 0)))

        ventricle, means[csf] = shifted(csf, VENTRICLE), shifted(csf, PUREST)
        pial, folded = np.zeros(len(means)), self._atlas.of_classes("GM") * self._sizes
        for k in (k for k in self._groups if folded[k] > 0.1 * folded[gm]):
            pial[k] = (shifted(k, PIAL) - means[k]) / (means[csf] - means[k] + 1e-9)
        means, pial = np.append(means, ventricle)[:, None], np.append(pial, 0)
        return Levels(means, pial, np.array([variance]), self._main, self._binning, self._densities)


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return the value below which this share of the weight lies."""
    order = np.argsort(values, kind="stable")
    below = np.cumsum(weights[order], dtype=float)
    return float(values[order[np.searchsorted(below, share * below[-1])]])
