"""Volumes as the bytes of a file. The same volume always gives the same bytes."""

import gzip
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from isal import igzip
from numpy.typing import ArrayLike

from mrfseg.image.volume import Volume


def encode(
    volume: Volume,
    suffix: str = ".nii.gz",
    labels: bool = False,
    palette: Sequence[Sequence[int]] | None = None,
) -> bytes:
    """Return a ".nii.gz" or ".png" file. A PNG's `palette` has an RGB row for each label from 0."""
    if labels and volume.data.dtype != np.int16:  # an atlas may have numbers past 255
        volume = volume.holding(volume.data.astype(np.uint8, copy=False))
    return _png(volume, palette) if suffix == ".png" else _nifti(volume, labels)


def _nifti(volume: Volume, labels: bool) -> bytes:
    image = volume.to_nibabel()
    if labels:
        image.header.set_intent("label")
        image.header["cal_max"] = volume.data.max()
    file = BytesIO()
    # ISA-L is several times faster, but zlib's bytes do not depend on the processor.
    packer = gzip.GzipFile if labels else igzip.GzipFile
    with packer(fileobj=file, mode="wb", compresslevel=1, mtime=0) as stream:
        image.to_stream(stream)
    return file.getvalue()


def _png(volume: Volume, palette: ArrayLike | None) -> bytes:
    from PIL import Image

    image = Image.fromarray(volume.data[:, :, 0])
    if palette is not None:
        colours = np.asarray(palette, np.uint8).tobytes()
        image.putpalette(colours.ljust(3 * 256, b"\0"))  # a short one would lower the bit depth
    file = BytesIO()
    image.save(file, "PNG")
    return file.getvalue()
