"""A result's volumes, packed for templates/viewer.js to scroll through."""

from __future__ import annotations

import math
from operator import call
from typing import TYPE_CHECKING, Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from mrfseg.anatomy.labels import LabelTable
from mrfseg.image.space import take_slice
from mrfseg.image.volume import Volume
from mrfseg.jit.threads import parallel
from mrfseg.report.pictures import View, as_url, data_url

if TYPE_CHECKING:
    from mrfseg.pipeline.assemble import Segmentation


def packed(segmentation: Segmentation) -> tuple[View, dict[str, Any]]:
    """Return what is shown, and its voxels: the image and each channel, then each label map."""
    labels, anatomy, chosen = segmentation.labels, segmentation.anatomy, segmentation.settings.plane
    extent = labels.holding(labels.data | anatomy.intracranial.data) if anatomy else labels
    view = View.around(extent, chosen)
    images = [segmentation.image, *(take_slice(c.volume, chosen) for c in segmentation.channels)]
    maps = {"tissues": (labels, segmentation.table)}
    if anatomy:
        maps["structures"] = anatomy.labels, anatomy.table
        maps["cavity"] = anatomy.intracranial, LabelTable.of({1: "intracranial"})
    tasks: list[tuple[Any, ...]] = [(_mosaic, view, image, extent) for image in images]
    made = parallel(call, tasks + [(_deflated, view, *each) for each in maps.values()])
    return view, {
        "shape": view.of(labels).shape,
        "images": made[: len(images)],
        "maps": dict(zip(maps, made[len(images) :], strict=True)),
    }


def _mosaic(view: View, image: Volume, labels: Volume) -> str:
    """Return the axial cuts side by side, in one JPEG that is about square."""
    shades = _by_slice(view.shading(image, labels)(view.of(image)))
    count, height, width, *bands = shades.shape
    columns = math.ceil(math.sqrt(count))
    tiles = np.zeros((-(-count // columns), height, columns, width, *bands), np.uint8)
    for index, cut in enumerate(shades):
        tiles[index // columns, :, index % columns] = cut
    return data_url(tiles.reshape(-1, columns * width, *bands))


def _deflated(view: View, labels: Volume, table: LabelTable) -> dict[str, Any]:
    """Return a label map without loss, with its labels' numbers, names and colours."""
    values = np.ascontiguousarray(_by_slice(view.of(labels)))
    return {
        "url": as_url(isal_zlib.compress(values.data, 2), "application/octet-stream"),
        "bytes": values.itemsize,
        "labels": [(label.number, label.name, label.colour) for label in table],
    }


def _by_slice(voxels: NDArray[Any]) -> NDArray[Any]:
    return voxels.swapaxes(0, 2)
