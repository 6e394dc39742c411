"""Planes through a result, as small image files."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Labels
from mrfseg.anatomy.labels import Colour
from mrfseg.image import space
from mrfseg.image.volume import Volume
from mrfseg.settings.method import PLANES

if TYPE_CHECKING:
    from mrfseg.pipeline.assemble import Segmentation

WRONG = (255, 48, 48)
LARGEST = {2: 720, 3: 288}  # pixels along the longest side of a slice, and of a volume
MARGIN = 0.1  # around the labels, as a share of their extent: enough to show the skull
# Where each plane cuts the labels: a sagittal cut down the midline would show only the fissure.
DEPTHS = (0.58, 0.5, 0.58)
SIDES = ("PASI", "LRSI", "LRAP")  # left, right, top and bottom of each plane
TINT = 0.35


class Plane(NamedTuple):
    """The cuts across one axis. Of the other two, the first runs right and the second up."""

    axis: int
    name: str
    sides: str  # the anatomical directions as in SIDES; empty without geometry
    width: float  # millimetres
    height: float
    numbers: range  # of the cuts, as --slice counts them
    first: int  # which of those to show first


class View(NamedTuple):
    """The part of a grid that is shown: axial, coronal and sagittal, or a slice's only plane."""

    box: tuple[slice, ...]
    planes: list[Plane]
    picture: bool

    @classmethod
    def around(cls, labels: Volume, chosen: tuple[int, int] | None = None) -> View:
        """Return the view of some labels. `chosen` is the slice's axis and index in its scan."""
        picture, placed = labels.picture, labels.affine is not None and labels.placed
        marks, spacing = _upright(labels, picture), space.ras_spacing(labels)
        footprint = marks.max(axis=2)
        profiles = (footprint.max(axis=1), footprint.max(axis=0), marks.max(axis=(0, 1)))
        used = [np.flatnonzero(profile) for profile in profiles]
        thin = [axis for axis in (2, 1, 0) if marks.shape[axis] == 1]
        shown = [
            range(size) if picture else _with_margin(indices, size)
            for indices, size in zip(used, marks.shape, strict=True)
        ]
        sizes = spacing[[1, 0, 2] if picture else [0, 1, 2]] * [len(each) for each in shown]
        shown = [each[:: -(-len(each) // LARGEST[2 if thin else 3])] for each in shown]

        def plane(axis: int) -> Plane:
            name = PLANES[axis] if placed else "" if thin else f"axis {axis}, index"
            numbers = range(chosen[1], chosen[1] + 1) if chosen else shown[axis]
            index = int(used[axis][int(DEPTHS[axis] * len(used[axis]))])
            first = (index - shown[axis].start) // shown[axis].step
            width, height = np.delete(sizes, axis).tolist()
            return Plane(axis, name, SIDES[axis] * placed, width, height, numbers, first)

        box = tuple(slice(each.start, each.stop, each.step) for each in shown)
        return cls(box, [plane(axis) for axis in thin[:1] or (2, 1, 0)], picture)

    def of(self, volume: Volume) -> NDArray[Any]:
        """Return the voxels that are shown."""
        return _upright(volume, self.picture)[self.box]

    def cuts(self, volume: Volume) -> list[NDArray[Any]]:
        """Return each plane's first cut, with rows running down the screen."""
        return [np.rot90(np.moveaxis(self.of(volume), p.axis, 0)[p.first]) for p in self.planes]

    def shading(self, image: Volume, labels: Volume) -> Callable[[NDArray[Any]], Labels]:
        """Return what scales an image to 8 bits. A few extreme voxels do not set the range."""
        if self.picture and image.data.dtype == np.uint8:
            return np.asarray
        pairs = zip(self.cuts(image), self.cuts(labels), strict=True)
        inside = np.concatenate([values[marks > 0].ravel() for values, marks in pairs])
        inside = inside[np.isfinite(inside)].astype(float)
        low, high = np.percentile(inside, [0.5, 99.5]) if len(inside) else (0.0, 1.0)
        low = max(low - (high - low) / 4, min(low, 0))

        def shaded(values: NDArray[Any]) -> Labels:
            with np.errstate(over="ignore"):
                shades = np.subtract(values, low, dtype=np.float32)
                shades *= np.float32(245 / (high - low or 1))
            return np.fmin(np.fmax(shades, 0, out=shades), 255, out=shades).astype(np.uint8)

        return shaded


def error_map(segmentation: Segmentation, wrong: Bools) -> str:
    """Return the first plane as a data URL, in grey with the `wrong` voxels in red."""
    labels = segmentation.labels
    marks = labels.holding(np.maximum(labels.data != 0, wrong * np.uint8(2)))
    image, view = segmentation.image, View.around(marks)
    plane, cut = view.planes[0], view.cuts(marks)[0]
    shades = view.shading(image, marks)(view.cuts(image)[0])
    palette = {shade + 1: (grey, grey, grey) for shade, grey in enumerate(range(0, 192, 6))} | {
        33: WRONG
    }
    indices = np.where(cut == 2, 33, (shades // 8 + 1) * (cut != 0))
    scale = 400 / max(plane.width, plane.height)  # pixels are made square, and none is dropped
    for axis, size in enumerate((plane.height, plane.width)):
        count = indices.shape[axis]
        spots = np.linspace(0, count, max(round(scale * size), count), endpoint=False)
        indices = indices.take(spots.astype(int), axis)
    return data_url(indices, palette)


def data_url(pixels: Labels, palette: Mapping[int, Colour] | None = None) -> str:
    """Return grey or colour pixels, or labels with a palette in which 0 is clear, as a URL."""
    from PIL import Image

    picture = Image.fromarray(np.ascontiguousarray(pixels))
    out = io.BytesIO()
    if palette:
        picture.putpalette(_table(palette).tobytes())
        picture.save(out, "png", transparency=0, compress_level=3)
    else:
        picture.save(out, "jpeg", quality=80)
    return as_url(out.getvalue(), "image/png" if palette else "image/jpeg")


def as_url(content: bytes, kind: str) -> str:
    """Return a file as a data URL."""
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail(segmentation: Segmentation, side: int = 180) -> bytes:
    """Return a PNG strip of the planes, tinted by class, each within `side` pixels."""
    from PIL import Image

    image, labels = segmentation.image, segmentation.labels
    view, table = View.around(labels), _table(segmentation.table.colours)
    shaded = view.shading(image, labels)
    scale = side / max(max(plane.width, plane.height) for plane in view.planes)
    strip = Image.new("RGB", (side * len(view.planes), side))
    cuts = zip(view.planes, view.cuts(image), view.cuts(labels), strict=True)
    for index, (plane, values, marks) in enumerate(cuts):
        tint = TINT * (marks > 0)[..., None]
        mixed = (1 - tint) * np.atleast_3d(shaded(values)) + tint * table[marks]
        width, height = (max(round(scale * mm), 1) for mm in (plane.width, plane.height))
        corner = (index * side + (side - width) // 2, (side - height) // 2)
        strip.paste(Image.fromarray(mixed.astype(np.uint8)).resize((width, height)), corner)
    out = io.BytesIO()
    strip.save(out, "png", compress_level=1)
    return out.getvalue()


def _upright(volume: Volume, picture: bool) -> NDArray[Any]:
    """Return voxels in RAS order, or a picture with its first axis running right."""
    return np.rot90(space.ras(volume), -1) if picture else space.ras(volume)


def _with_margin(indices: NDArray[Any], size: int) -> range:
    margin = int(MARGIN * (indices[-1] - indices[0])) + 1
    return range(max(indices[0] - margin, 0), min(indices[-1] + margin + 1, size))


def _table(palette: Mapping[int, Colour]) -> Labels:
    table = np.zeros((256, 3), np.uint8)
    table[list(palette)] = list(palette.values())
    return table
