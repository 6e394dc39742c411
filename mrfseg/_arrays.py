"""Names for the array types that signatures use."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Bools = NDArray[np.bool_]
Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Ints = NDArray[np.int32]
Labels = NDArray[np.uint8]


def floats(values: ArrayLike) -> Floats:
    """Return an array as the kernels take it: float32, in C order."""
    return np.ascontiguousarray(values, np.float32)
