"""PNG, JPEG and TIFF, through Pillow. They have no geometry."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from mrfseg.io.convert import as_volume
from mrfseg.io.limits import check_shape
from mrfseg.io.names import extension
from mrfseg.volume import Volume

_GREY = ("1", "L", "I", "F")  # Pillow's names for a single band of intensity


def read(path: Path) -> Volume:
    """Read a picture as rows and columns, or a TIFF as columns, rows and pages, as ITK does."""
    with Image.open(path) as image:
        tiff = extension(path) in (".tif", ".tiff")
        count = getattr(image, "n_frames", 1) if tiff else 1
        check_shape(str(path), (*image.size, count), 8)
        frames = ImageSequence.Iterator(image) if tiff else [image]
        pages = [_page(ImageOps.exif_transpose(frame)) for frame in frames]
    data = np.concatenate([page.data for page in pages], axis=2)
    opaque = None
    if pages[0].opaque is not None:
        opaque = np.concatenate([page.opaque for page in pages], axis=2)
    if tiff:
        data, opaque = data.swapaxes(0, 1), None if opaque is None else opaque.swapaxes(0, 1)
    volume = as_volume(data, None, str(path), colour=data.ndim == 4, picture=not tiff)
    return replace(volume, axes=2 + (count > 1), palette=pages[0].palette, opaque=opaque)


def _page(image: Image.Image) -> Volume:
    palette = opaque = None
    if image.has_transparency_data and image.getbands() != ("I",):
        opaque = np.asarray(image.convert("RGBA"))[:, :, None, 3] > 0
    if image.mode == "P":
        colours = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
        palette = np.pad(colours, ((0, 256 - len(colours)), (0, 0)))
    elif image.mode == "LA" or image.getbands()[0] not in _GREY or len(image.getbands()) > 1:
        image = image.convert("RGB")
    return Volume(np.asarray(image)[:, :, None], palette=palette, opaque=opaque)
