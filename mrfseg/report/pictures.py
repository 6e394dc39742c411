"""Planes through a result, as small image files."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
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
LARGEST = 720  # pixels along a picture's longer side
MARGIN = 0.05  # around the labels, as a share of their extent
# Where each plane cuts the labels: a sagittal cut down the midline would show only the fissure.
DEPTHS = (0.58, 0.5, 0.58)
SIDES = ("PASI", "LRSI", "LRAP")  # left, right, top and bottom of each plane


class Plane(NamedTuple):
    """One cut, with rows running down the screen."""

    title: str
    sides: str  # the anatomical directions as in SIDES; empty without geometry
    pixels: Labels  # (rows, columns), or (rows, columns, 3) in colour
    labels: Labels
    width: float  # millimetres
    height: float


def planes(image: Volume, labels: Volume, chosen: tuple[int, int] | None = None) -> list[Plane]:
    """Return the axial, coronal and sagittal planes of a volume, or a slice's only one.

    `chosen` is the axis and index at which a slice was taken from its scan.
    """
    picture, placed = image.picture, image.affine is not None and image.placed
    voxels, marks = space.ras(image), space.ras(labels)
    footprint = marks.max(axis=2)
    used = [
        np.flatnonzero(profile)
        for profile in (footprint.max(axis=1), footprint.max(axis=0), marks.max(axis=(0, 1)))
    ]
    thin = [axis for axis in (2, 1, 0) if marks.shape[axis] == 1]
    box = [slice(None) if picture else _around(indices) for indices in used]

    cuts = []
    for axis in thin[:1] or (2, 1, 0):
        index = int(used[axis][int(DEPTHS[axis] * len(used[axis]))])
        at = tuple(index if other == axis else box[other] for other in range(3))
        cut = [voxels[at], marks[at]]
        size = np.delete(space.ras_spacing(image), axis) * cut[1].shape
        if not picture:
            cut, size = [np.rot90(each) for each in cut], size[::-1]
        step = -(-max(cut[1].shape) // LARGEST)
        values, classes = (each[::step, ::step] for each in cut)
        name = PLANES[axis] if placed else "" if thin else f"axis {axis}, index"
        position = chosen[1] if chosen else "" if thin else index
        title = f"{name} {position}".strip()
        cuts.append(Plane(title, SIDES[axis] * placed, values, classes, size[1], size[0]))
    if picture and image.data.dtype == np.uint8:
        return cuts
    return _windowed(cuts)


def layers(plane: Plane, palette: Mapping[int, Colour]) -> dict[str, str]:
    """Return a plane's image, filled classes and outlines as data URLs, to be stacked."""
    fine = _enlarged(plane.labels)
    edges = np.zeros_like(fine)
    for near, far in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        line = np.maximum(fine[near], fine[far]) * (fine[near] != fine[far])
        edges[near] = np.maximum(edges[near], line)
    return {
        "image": data_url(plane.pixels),
        "fill": data_url(plane.labels, palette),
        "outline": data_url(edges, palette),
    }


def error_map(segmentation: Segmentation, wrong: Bools) -> str:
    """Return the first plane as a data URL, in grey with the `wrong` voxels in red."""
    labels = segmentation.labels
    marks = np.maximum(labels.data != 0, wrong * np.uint8(2))
    cut = planes(segmentation.image, labels.holding(marks))[0]
    palette = {shade + 1: (grey, grey, grey) for shade, grey in enumerate(range(0, 192, 6))} | {
        33: WRONG
    }
    indices = np.where(cut.labels == 2, 33, (cut.pixels // 8 + 1) * (cut.labels != 0))
    scale = 400 / max(cut.width, cut.height)  # pixels are made square, and none is dropped
    for axis, size in enumerate((cut.height, cut.width)):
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
    elif pixels.ndim == 3:
        picture.save(out, "jpeg", quality=90)
    else:
        picture.save(out, "png", compress_level=3)
    kind = "jpeg" if pixels.ndim == 3 else "png"
    return f"data:image/{kind};base64,{base64.b64encode(out.getvalue()).decode()}"


def thumbnail(segmentation: Segmentation, side: int = 112) -> bytes:
    """Return a PNG strip of the planes, tinted by class, each within `side` pixels."""
    from PIL import Image

    cuts = planes(segmentation.image, segmentation.labels)
    table = _table(segmentation.table.colours)
    scale = side / max(max(cut.width, cut.height) for cut in cuts)
    strip = Image.new("RGB", (side * len(cuts), side))
    for index, cut in enumerate(cuts):
        tint = 0.45 * (cut.labels > 0)[..., None]
        mixed = (1 - tint) * np.atleast_3d(cut.pixels) + tint * table[cut.labels]
        width, height = (max(round(scale * mm), 1) for mm in (cut.width, cut.height))
        corner = (index * side + (side - width) // 2, (side - height) // 2)
        strip.paste(Image.fromarray(mixed.astype(np.uint8)).resize((width, height)), corner)
    out = io.BytesIO()
    strip.save(out, "png")
    return out.getvalue()


def _around(indices: NDArray[Any]) -> slice:
    margin = int(MARGIN * (indices[-1] - indices[0])) + 1
    return slice(max(indices[0] - margin, 0), indices[-1] + margin + 1)


def _windowed(cuts: list[Plane]) -> list[Plane]:
    """Scale all planes alike to 8 bits, so that a few extreme voxels do not set the range."""
    inside = np.concatenate([cut.pixels[cut.labels > 0].ravel() for cut in cuts])
    inside = inside[np.isfinite(inside)].astype(float)
    low, high = np.percentile(inside, [0.5, 99.5]) if len(inside) else (0.0, 1.0)
    low = max(low - (high - low) / 4, min(low, 0))
    gain = 245 / (high - low or 1)
    shades = (np.clip(np.nan_to_num((cut.pixels - low) * gain), 0, 255) for cut in cuts)
    return [cut._replace(pixels=s.astype(np.uint8)) for cut, s in zip(cuts, shades, strict=True)]


def _enlarged(labels: Labels) -> Labels:
    """Repeat pixels until a line one pixel wide is thin on the screen."""
    rows, columns = (max(400 // count, 1) for count in labels.shape)
    return labels.repeat(rows, axis=0).repeat(columns, axis=1)


def _table(palette: Mapping[int, Colour]) -> Labels:
    table = np.zeros((256, 3), np.uint8)
    table[list(palette)] = list(palette.values())
    return table
