"""NRRD and MetaImage, through SimpleITK."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfseg._arrays import Doubles
from mrfseg.errors import InputError
from mrfseg.image.formats import LPS_TO_RAS, MILLIMETRES, captured_stderr
from mrfseg.image.names import detached_header, extension
from mrfseg.image.volume import Segment, Volume, as_volume, check_shape

_FORMATS = {
    **dict.fromkeys((".nrrd", ".nhdr"), "NrrdImageIO"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImageIO"),
}
_COMPLAINTS = "data not read completely|Cannot open data file"


def read(path: Path) -> Volume:
    """Read a file by its header."""
    header, length, detached = detached_header(path)
    if encoding := re.search(rb"(?im)^encoding: *(?!raw|gz|ascii|te?xt|hex)(\w+)", header):
        raise InputError(
            f"{path} is encoded as {encoding[1].decode()}, which cannot be read; "
            "save it with gzip or raw encoding"
        )
    with _complaints_raised():
        reader = sitk.ImageFileReader()
        reader.SetImageIO(_FORMATS[extension(path)])
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        segments = _segments(reader)
        _check_header(reader, bool(segments), str(path))
        if re.search(rb"(?im)^(encoding: *gz|CompressedData *= *true)", header):
            for file in detached or [path]:
                _test_checksum(file, 0 if detached else length)
        image = reader.Execute()
    data = sitk.GetArrayFromImage(image).T
    if banded := image.GetNumberOfComponentsPerPixel() > 1:
        data = np.moveaxis(data, 0, -1)[..., : None if segments else 3]
    affine = _affine(image, header.decode(errors="replace"))
    return as_volume(data, affine, str(path), colour=banded, segments=segments)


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


def _segments(reader: sitk.ImageFileReader) -> tuple[Segment, ...]:
    """Return 3D Slicer's segments. Its older files have a layer of ones for each."""
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    found = (re.fullmatch(r"Segment(\d+)_Name", key) for key in fields)
    return tuple(
        Segment(
            fields[f"Segment{index}_Name"].strip(),
            int(fields.get(f"Segment{index}_Layer", index * (reader.GetNumberOfComponents() > 1))),
            int(fields.get(f"Segment{index}_LabelValue", 1)),
        )
        for index in sorted(int(each[1]) for each in found if each)
    )


def _test_checksum(path: Path, start: int) -> None:
    """Unpack compressed voxels to their end: ITK stops short, and accepts damage."""
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with a zlib or a gzip header
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(1 << 16):
            unpacker.decompress(chunk)


def _check_header(reader: sitk.ImageFileReader, layered: bool, name: str) -> None:
    pixel = sitk.GetPixelIDValueAsString(reader.GetPixelID())
    bands, bits = reader.GetNumberOfComponents(), int(re.findall(r"\d+", pixel)[0])
    shape = list(reader.GetSize())
    if bands > 1 and not (layered or (bands in (3, 4) and bits == 8)):
        shape += [1, bands]  # all but layers and colour is a set of volumes
    check_shape(name, shape, 2 * bands * bits // 8)


def _affine(image: sitk.Image, header: str) -> Doubles | None:
    """Return RAS millimetres. ITK passes over the unit, and puts 1 where there is no spacing."""
    if not re.search(r"(?im)^(space directions:|spacings:.*\d|Element(Spacing|Size) *=)", header):
        return None
    units = re.search(r'(?im)^(?:space )?units:.*?"([^"]+)"', header)
    unit = MILLIMETRES.get(units[1].lower()) if units else 1
    if unit is None:
        return None
    stored = image.GetDimension()
    steps = np.reshape(image.GetDirection(), (stored, stored)) * image.GetSpacing()
    axes = min(stored, 3)
    affine = np.eye(4)
    affine[:axes, :axes] = steps[:axes, :axes]
    affine[:axes, 3] = image.GetOrigin()[:axes]
    affine[:axes] *= unit
    return LPS_TO_RAS @ affine
