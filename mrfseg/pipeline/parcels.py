"""Each class's volume within the regions of the user's own parcellation."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg.anatomy.labels import LabelTable
from mrfseg.errors import InputError
from mrfseg.image.resampling import bring_labels
from mrfseg.image.space import take_slice
from mrfseg.image.values import as_labels
from mrfseg.image.volume import Volume

ALIKE = 0.3  # in a label map, more voxels than this share have their neighbour's value
FEW = 50  # values, which may be labels however they are scattered
OVERLAP = 0.5  # regions in their place lie mostly in the brain, or else hold most of it


class Parcel(NamedTuple):
    """One class within one region."""

    label: int  # the region's
    name: str
    tissue: str
    voxels: int
    volume_ml: float | None


def parcels_of(
    given: Volume | None, image: Volume, plane: tuple[int, int] | None
) -> Callable[[Volume, LabelTable], list[Parcel]]:
    """Return what measures a label map of the image. A bad file is refused now, before the work."""
    if given is None:
        return lambda *_: []
    if given.segments and given.data.ndim == 4:
        raise InputError(f"{given.name}: its segments overlap; export them as one label map")
    values = as_labels(given).ravel("K")
    marked = np.flatnonzero(values[:-1])
    if not len(marked):
        raise InputError(f"{given.name}: is empty; give a label map with a number for each region")
    numbers = np.unique(values[values != 0])
    if len(numbers) > FEW and np.mean(values[marked] == values[marked + 1]) < ALIKE:
        raise InputError(f"{given.name}: is no label map; give one with a number for each region")
    regions = as_labels(take_slice(bring_labels(given, image), plane))
    return partial(_parcels, given, numbers, regions)


def _parcels(
    given: Volume, numbers: NDArray[Any], regions: NDArray[Any], labels: Volume, table: LabelTable
) -> list[Parcel]:
    within = regions != 0
    classes = labels.data[within]
    if np.count_nonzero(classes) < OVERLAP * min(len(classes), int(np.count_nonzero(labels.data))):
        raise InputError(
            f"{given.name} misses the brain: {np.mean(classes == 0):.0%} of its regions lie "
            "outside what was labelled; give regions in the scan's own space"
        )
    cells = np.searchsorted(numbers, regions[within]) * 256 + classes
    counts = np.bincount(cells, minlength=256 * len(numbers)).reshape(-1, 256).tolist()
    names, ml = {each.value: each.name for each in given.segments}, labels.voxel_ml
    return [
        Parcel(n, names.get(n, f"region{n}"), x.name, row[x.number], ml and row[x.number] * ml)
        for n, row in zip(map(int, numbers), counts, strict=True)
        for x in table
    ]
