"""Agreement between a labelling and a reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg.errors import InputError


@dataclass(frozen=True)
class Scores:
    """Agreement with a reference labelling."""

    error_rate: float  # wrong voxels over those with a scored label in the truth
    error_rate_all: float  # wrong voxels over all voxels, background included
    dice: dict[str, float]  # by class name


def score(labels: NDArray[Any], truth: NDArray[Any], names: dict[int, str]) -> Scores:
    """Score the named labels that the truth holds, on arrays of one shape.

    Only voxels with one of those labels in the truth count, for Dice and for both error rates.
    """
    scored = np.zeros_like(truth, bool)
    for label in names:
        scored |= truth == label
    dice, total, right = {}, int(np.count_nonzero(scored)), 0
    for label, name in names.items():
        given, true = (labels == label) & scored, truth == label
        if size := np.count_nonzero(true):
            both = np.count_nonzero(given & true)
            dice[name] = float(2 * both / (size + np.count_nonzero(given)))
            right += int(both)
    if not total:
        raise InputError(
            f"the truth holds none of the labels {', '.join(map(str, names))} where it is scored; "
            "give a label map that numbers its classes in the same way"
        )
    return Scores((total - right) / total, (total - right) / truth.size, dice)
