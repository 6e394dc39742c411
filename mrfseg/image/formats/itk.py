"""NRRD and MetaImage, through SimpleITK."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfseg._arrays import Doubles
from mrfseg.image.formats import LPS_TO_RAS, captured_stderr
from mrfseg.image.names import detached_header, extension
from mrfseg.image.volume import Volume, as_volume, check_shape

_FORMATS = {
    **dict.fromkeys((".nrrd", ".nhdr"), "NrrdImageIO"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImageIO"),
}
_COMPLAINTS = "data not read completely|Cannot open data file"


def read(path: Path) -> Volume:
    """Read a file by its header."""
    with _complaints_raised():
        reader = sitk.ImageFileReader()
        reader.SetImageIO(_FORMATS[extension(path)])
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        _check_header(reader, str(path))
        _test_checksum(path)
        image = reader.Execute()
    data = sitk.GetArrayFromImage(image)
    colour = image.GetNumberOfComponentsPerPixel() > 1
    data = np.moveaxis(data.T, 0, -1)[..., :3] if colour else data.T
    return as_volume(data, LPS_TO_RAS @ _affine(image), str(path), colour=colour)


@contextmanager
def _complaints_raised() -> Iterator[None]:
    """Keep ITK's printing out of the terminal. MetaImage reports its faults only that way."""
    with captured_stderr() as printed:
        try:
            yield
        finally:
            printed.seek(0)
            if complaint := re.search(_COMPLAINTS, printed.read()):
                raise ValueError(complaint[0])


def _test_checksum(path: Path) -> None:
    """Unpack a compressed NRRD or MetaImage to its end: ITK stops short, and accepts damage."""
    header, length, detached = detached_header(path)
    if re.search(rb"(?im)^(encoding: *gz|CompressedData *= *true)", header):
        for each in detached or [path]:
            unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with a zlib or a gzip header
            with each.open("rb") as file:
                file.seek(0 if detached else length)
                while chunk := file.read(1 << 16):
                    unpacker.decompress(chunk)


def _check_header(reader: sitk.ImageFileReader, name: str) -> None:
    pixel = sitk.GetPixelIDValueAsString(reader.GetPixelID())
    bands, bits = reader.GetNumberOfComponents(), int(re.findall(r"\d+", pixel)[0])
    shape = list(reader.GetSize())
    if bands > 1 and not (bands in (3, 4) and bits == 8):  # all but colour is a set of volumes
        shape += [1, bands]
    check_shape(name, shape, 2 * bands * bits // 8)


def _affine(image: sitk.Image) -> Doubles:
    stored = image.GetDimension()
    steps = np.reshape(image.GetDirection(), (stored, stored)) * image.GetSpacing()
    axes = min(stored, 3)
    affine = np.eye(4)
    affine[:axes, :axes] = steps[:axes, :axes]
    affine[:axes, 3] = image.GetOrigin()[:axes]
    return affine
