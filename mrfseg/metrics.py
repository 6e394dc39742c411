"""Agreement between a labelling and a reference."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrfseg.errors import InputError
from mrfseg.result import Scores


def score(labels: NDArray[Any], truth: NDArray[Any], names: dict[int, str]) -> Scores:
    """Score the named labels that the truth holds, on arrays of one shape.

    Both error rates count the voxels of those truth labels that were labelled otherwise. Dice
    is 2 |A and B| / (|A| + |B|) over the whole array.
    """
    dice, scored, right = {}, 0, 0
    for label, name in names.items():
        given, true = labels == label, truth == label
        if size := np.count_nonzero(true):
            both = np.count_nonzero(given & true)
            dice[name] = float(2 * both / (size + np.count_nonzero(given)))
            scored += int(size)
            right += int(both)
    if not scored:
        raise InputError(
            f"the truth holds none of the labels {', '.join(map(str, names))} where it is scored; "
            "give a label map that numbers its classes in the same way"
        )
    return Scores((scored - right) / scored, (scored - right) / truth.size, dice)
