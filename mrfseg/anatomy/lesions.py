"""Lesions of the white matter: what is far brighter than WM in a FLAIR or T2, where WM should be.

With y as the excess over WM's level, in shares of that level, and p as the atlas's probability of
WM, a lesion costs more than a site's best other label by

    max(STEEP * (1 - y / border), -SURE) - PLACE * ln p

The border is fitted: a voxel counts from BORDER of the way to the level of this scan's lesions.
"""

import numpy as np

from mrfseg._arrays import Floats, Ints, floats
from mrfseg.anatomy.head import Head
from mrfseg.anatomy.levels import Levels
from mrfseg.anatomy.likelihood import priors_at
from mrfseg.mrf.sparse import Candidates

BORDER = 0.45  # about half, as for any partial volume
BRIGHTEST = 1.3e-3  # the share of a brain, 2 mL, whose faintest voxel gives the lesions' level
# The border lies above healthy tissue: by LEAST, and by CORTEX times GM's own excess.
LEAST, CORTEX = 0.2, 1.5
STEEP, SURE, PLACE = 5.0, 6.0, 2.0  # so brightness alone makes no lesion where p is under 5 %
TENSION = 1.5  # the pair cost around a lesion: more loses small ones, and less finds noise
NEAR = 20.0  # where CSF is bright, a probability of one in this many may put it in a voxel
# The least level of GM over WM's in a contrast that shows lesions. A first channel is often a T1,
# unless the user says otherwise.
FIRST, FURTHER = 0.97, 0.85


def lesion_channel(levels: Levels, contrast: str) -> int | None:
    """Return the channel that shows lesions best: a FLAIR, or else a T2. None if there is none."""
    csf, gm, wm = levels.means[list(levels.main)]
    able = [
        c
        for c in range(len(wm))
        if gm[c] > wm[c] * (FURTHER if c or contrast != "t1" else FIRST) > 0
    ]
    return max(
        able, key=lambda c: (gm[c] > csf[c] and gm[c] > 0.9 * wm[c], gm[c] / wm[c]), default=None
    )


def with_lesions(
    head: Head,
    levels: Levels,
    channel: int,
    indices: Ints,
    values: Floats,
    candidates: Candidates,
    fractions: Floats,
) -> Candidates:
    """Return the candidates with one label more, from a channel's values at the sites."""
    (csf, gm, wm), means = levels.main, levels.means[:, channel]
    sites = np.flatnonzero(values > np.float32(means[wm] * (1 + LEAST / 2)))
    priors = priors_at(head.atlas.classes, 1, head.warp.places(floats(indices[sites])))
    fluid = np.minimum(fractions[sites, 0] + NEAR * priors[:, csf], 1)
    excess = (values[sites] - fluid * max(means[-1] - means[wm], 0)) / means[wm] - 1
    inside, rank = np.sort(excess[priors[:, wm] > 0.9]), int(BRIGHTEST * len(values)) + 1
    level = inside[-rank] if len(inside) >= rank else 0
    border = max(BORDER * level, LEAST, CORTEX * (means[gm] / means[wm] - 1))
    extra = np.maximum(STEEP * (1 - excess / border), -SURE) - PLACE * np.log(priors[:, wm] + 2e-3)
    possible = extra < 6 * TENSION
    return candidates.with_label(sites[possible], floats(extra[possible]))
