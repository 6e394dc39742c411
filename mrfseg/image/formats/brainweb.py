"""BrainWeb's raw files, which have no header: their size tells which set they belong to."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray

from mrfseg.errors import InputError
from mrfseg.image.formats import open_stream, read_bytes
from mrfseg.image.names import extension
from mrfseg.image.volume import Volume, as_volume


class _Grid(NamedTuple):
    shape: tuple[int, int, int]
    step: tuple[float, float, float]
    first: tuple[float, float, float]


_FIXED = (
    _Grid((181, 217, 181), (1, 1, 1), (-90, -126, -72)),
    _Grid((256, 256, 181), (1, 1, 1), (-127.75, -145.75, -72.25)),
    _Grid((362, 434, 362), (0.5, 0.5, 0.5), (-90.25, -126.25, -72.25)),
)
_THICK = tuple(
    _Grid((181, 217, count), (1, 1, step), (-90, -126, -72))
    for step in (3, 5, 7, 9)
    for count in (181 // step, 181 // step + 1)
)
_LAST_LABEL = 11
_LABEL_STEP = 16  # by which the 20 models' labels are multiplied as shorts


def read(path: Path) -> Volume:
    """Read bytes (.rawb) or shorts (.raws), plain or compressed."""
    itemsize = 2 if extension(path) == ".raws" else 1
    largest = max(math.prod(grid.shape) for grid in _FIXED) * itemsize
    with open_stream(path) as stream:
        stored = read_bytes(stream, largest + 1)
    named = re.search(r"_(\d)(?:\.0)?mm_", path.name)
    for shape, step, first in _FIXED + _THICK:
        if math.prod(shape) * itemsize == len(stored) and not (named and int(named[1]) != step[2]):
            data = _shorts(stored) if itemsize == 2 else stored
            affine = from_matvec(np.diag(step).astype(float), first)
            return as_volume(data.reshape(shape, order="F"), affine, str(path))
    raise InputError(
        f"{path}: {len(stored):,} bytes is not the size of a BrainWeb volume of that name; "
        "download it again, or convert other raw data to NIfTI"
    )


def _shorts(stored: NDArray[Any]) -> NDArray[Any]:
    """Return 12-bit values in the byte order that keeps them small, and labels as labels."""
    data = min(stored.view("<u2"), stored.view(">u2"), key=np.max)
    if data.max() <= _LAST_LABEL * _LABEL_STEP and not (data % _LABEL_STEP).any():
        return (data // _LABEL_STEP).astype(np.uint8)
    return data
