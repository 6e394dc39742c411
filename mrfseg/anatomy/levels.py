"""Each class's intensity, from pure voxels where the atlas knows the class to be.

No level is a mean over a mask, so none depends on how a scan was stripped or on how much CSF a
person has.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Doubles, Floats
from mrfseg.anatomy.atlas import Atlas
from mrfseg.anatomy.labels import TISSUES
from mrfseg.anatomy.likelihood import learn, match, priors_at
from mrfseg.anatomy.target import Binning, Misfit

FLAT = 0.5  # the share of a class's voxels, those of least edge strength, that count as pure
# A young brain has few voxels of pure CSF even in its ventricles: those least like GM.
PUREST = 0.04
VENTRICLE = 0.1  # the same inside the brain, where experts draw the border of CSF wider
# Real cortex varies, and is most like CSF where the two meet: in its outer layers. A lower share
# gives more GM, in better agreement with experts' outlines, and fewer open sulci.
PIAL = 0.22


class Levels(NamedTuple):
    """The classes of an atlas in one scan, on the standard scale."""

    means: Doubles  # (classes, channels)
    pial: Doubles  # (classes, channels): the level that a class has where it meets CSF
    ventricle: Doubles  # (channels,): the level inside the brain, where the choroid plexus mixes in
    main: tuple[int, int, int]  # the largest class of CSF, of GM and of WM
    binning: Binning  # of the first channel
    densities: Doubles  # (bins, classes): which describe the classes outside the brain


def class_levels(
    atlas: Atlas, places: Floats, values: Floats, slopes: Floats, noise: Doubles
) -> Levels:
    """Return the levels, from a sample's places, (channels, voxels) values and edge strengths.

    `noise` is the deviation that is left in each channel.
    """
    binning = Binning(64, 1.1 * float(np.quantile(values[0], 0.995)), 1.0)
    bins = binning.bins(np.maximum(values[0], 1e-6))
    ratios = learn(atlas.classes, 1, places, bins, binning.smoothing, 3)
    _, _, counts, posteriors = match(atlas.classes, 1, places, bins, ratios, posteriors=True)
    priors = priors_at(atlas.classes, 1, places)
    sizes = priors.sum(axis=0)
    csf, gm, wm = (int(np.argmax(sizes * atlas.of_classes(name))) for name in TISSUES.classes)
    # Far from the skull, CSF is neither cut by a mask nor mixed with bone.
    deep = priors_at(atlas.pyramid[4], 4, places) @ atlas.of_classes(*TISSUES.classes) > 0.99

    def pure(k: int) -> tuple[Floats, Floats]:
        weights = posteriors[:, k] * priors[:, k]
        if k == csf and (weights * deep).sum() > 20:
            weights = weights * priors[:, k] * deep
        some = np.flatnonzero(weights > 1e-2 * weights.max())
        some = some[:: len(some) // 8000 + 1]
        some = (
            some[slopes[some] <= _quantile(slopes[some], weights[some], FLAT)]
            if len(some)
            else some
        )
        return values[:, some], weights[some]

    brain: list[int] = np.flatnonzero(atlas.of_classes(*TISSUES.classes)).tolist()
    groups = {k: pure(k) for k in brain if (posteriors[:, k] * priors[:, k]).sum() > 2}
    if not {csf, gm, wm} <= groups.keys():
        raise Misfit("the mask lacks CSF, GM or WM")
    means = np.zeros((priors.shape[1], len(values)))
    for k, (own, weights) in groups.items():
        means[k] = [_quantile(channel, weights, 0.5) for channel in own]
    for name, k in zip(TISSUES.classes, (csf, gm, wm), strict=True):  # for classes out of view
        means[[j for j in np.flatnonzero(atlas.of_classes(name)) if j not in groups]] = means[k]

    towards = means[csf] - means[gm]
    towards /= np.linalg.norm(towards) + 1e-12

    def shifted(k: int, share: float) -> Doubles:
        """Return the level past which this share of a class lies, but for its noise."""
        own, weights = groups[k]
        shift = _quantile(towards @ (own - means[k, :, None]), weights, 1 - share)
        by_chance = NormalDist().inv_cdf(share) * np.linalg.norm(towards * noise)
        return means[k] + towards * np.sqrt(max(shift**2 - by_chance**2, 0))

    ventricle, means[csf] = shifted(csf, VENTRICLE), shifted(csf, PUREST)
    pial = means.copy()
    for k in (k for k in groups if atlas.of_classes("GM")[k] and sizes[k] > 0.1 * sizes[gm]):
        pial[k] = shifted(k, PIAL)
    counts = binning.smoothing @ counts + 1e-3
    return Levels(
        means,
        pial,
        ventricle,
        (csf, gm, wm),
        binning,
        counts / counts.sum(axis=0) * (binning.size - 1) / binning.top,
    )


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return the value below which this share of the weight lies."""
    order = np.argsort(values, kind="stable")
    below = np.cumsum(weights[order], dtype=float)
    return float(values[order[np.searchsorted(below, share * below[-1])]])
