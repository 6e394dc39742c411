"""The volumes of the brain's large parts, from the structures of any atlas.

Sides come from where a structure and its mirror lie. Other parts are known by the words in their
names, and a part that an atlas does not name has no total.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import floats
from mrfseg.anatomy.atlas import Atlas
from mrfseg.image.space import ras
from mrfseg.pipeline.cropping import Located
from mrfseg.pipeline.structures import Anatomy, StructureSummary

_CEREBELLUM = "cerebell|vermis|vermal"
_BRAINSTEM = "brain.?stem|pons|medulla|midbrain"
_VENTRICLES = "vent|choroid"


class Expected(NamedTuple):
    """What an atlas holds of its labels of GM and WM, by number."""

    shares: dict[int, float]  # of the brain
    across: dict[int, float]  # the centre, from left to right, in atlas voxels

    @property
    def midline(self) -> float:
        """Return the centre of the brain."""
        return sum(self.shares[number] * x for number, x in self.across.items())


@lru_cache(1)
def expected(atlas: Atlas) -> Expected:
    """Return the sizes and places of an atlas's structures."""
    some = (slice(None, None, 3),) * 3
    rows, shares = atlas.rows[some].ravel(), atlas.shares[some].astype(float)
    moments = shares * 3 * np.arange(len(shares))[:, None, None, None]
    sizes, sums = (np.bincount(rows, each.ravel(), len(atlas.table)) for each in (shares, moments))
    solid = [(x.number, k) for k, x in enumerate(atlas.table) if x.tissue in ("GM", "WM")]
    whole = sum(sizes[k] for _, k in solid)
    return Expected(
        {number: float(sizes[k] / whole) for number, k in solid},
        {number: float(sums[k] / sizes[k]) for number, k in solid if sizes[k]},
    )


def totals(located: Located, anatomy: Anatomy) -> dict[str, float]:
    """Return the millilitres of the brain, its hemispheres, the cerebellum and the ventricles."""
    solid = [each for each in anatomy.structures if each.tissue != "CSF"]
    fluid = [each for each in anatomy.structures if each.tissue == "CSF"]
    cerebrum = set(solid) - set(_named(solid, f"{_CEREBELLUM}|{_BRAINSTEM}"))
    left, right = _hemispheres(located, anatomy, sorted(cerebrum))
    found = {"brain": _sum(solid), "left_hemisphere": left, "right_hemisphere": right}
    parts = {"cerebellum": _named(solid, _CEREBELLUM), "ventricles": _named(fluid, _VENTRICLES)}
    return found | {name: _sum(members) for name, members in parts.items() if members}


def _hemispheres(
    located: Located, anatomy: Anatomy, cerebrum: list[StructureSummary]
) -> tuple[float, float]:
    """Give each of a pair to its side, and cut what has no mirror, as lesions, at the midline."""
    head, frame, ml = located.head, located.frame, located.frame.image.voxel_ml
    assert head and ml
    atlas, mirrors = expected(head.atlas), {label.number: label.mirror for label in anatomy.table}
    sides, lone = np.zeros(2), []
    for each in cerebrum:
        pair = {each.label, mirrors[each.label]}
        if len(pair & atlas.across.keys()) == 2:
            sides[int(atlas.across[each.label] > atlas.midline)] += each.volume_ml
        elif each.voxels:
            lone.append(each.label)
    if lone:
        points = np.argwhere(np.isin(ras(anatomy.labels), lone))
        points -= [each.start for each in frame.box]
        if frame.plane:
            points[:, frame.plane[0]] += frame.plane[1]
        right = head.warp.places(floats(points))[:, 0] > atlas.midline
        sides += np.bincount(right, minlength=2) * ml
    return float(sides[0]), float(sides[1])


def _named(structures: list[StructureSummary], words: str) -> list[StructureSummary]:
    return [each for each in structures if re.search(words, each.name, re.IGNORECASE)]


def _sum(structures: list[StructureSummary]) -> float:
    return sum(each.volume_ml for each in structures)
