"""PNG and JPEG, through Pillow: rows and columns, the right way up, without geometry."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mrfseg.image.volume import Volume, as_volume, check_shape

_GREY = ("1", "L", "I", "I;16")  # Pillow's modes for a single band of intensity


def read(path: Path) -> Volume:
    """Read a picture. A palette picture keeps its indices, which may be labels."""
    with Image.open(path) as stored:
        check_shape(str(path), stored.size, 12)
        deep = stored.format == "PNG" and stored.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B")
        image = ImageOps.exif_transpose(stored)
    palette = opaque = None
    if image.has_transparency_data:
        opaque = np.asarray(image.convert("RGBA"))[..., 3:] > 0
    if image.mode == "P":
        colours = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
        palette = np.pad(colours, ((0, 256 - len(colours)), (0, 0)))
    elif image.mode not in _GREY:
        image = image.convert("RGB")
    data = np.asarray(image)
    if deep:  # Pillow keeps only the high byte of these
        import SimpleITK as sitk

        data = sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="PNGImageIO"))
        data = data[..., : 1 if data.shape[2] == 2 else 3]
    volume = as_volume(data, None, str(path), colour=data.ndim == 3, picture=True)
    return replace(volume, palette=palette, opaque=opaque)
