"""NRRD, MetaImage and DICOM, through SimpleITK."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import SimpleITK as sitk

from mrfseg._arrays import Doubles
from mrfseg.errors import InputError
from mrfseg.image.names import detached_header, extension, is_dicom
from mrfseg.image.volume import Volume, as_volume, check_shape

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_FORMATS = {
    **dict.fromkeys((".nrrd", ".nhdr"), "NrrdImageIO"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImageIO"),
}
_COMPLAINTS = "data not read completely|Cannot open data file"
_POSITION = "0020|0032"  # DICOM's Image Position (Patient)
_UNEVEN = 0.1  # the share of a step by which a slice may lie off its place


def read(path: Path) -> Volume:
    """Read a file by its header, or the one DICOM series in a folder."""
    with _complaints_raised():
        files = _series(path) if path.is_dir() else (str(path),)
        reader = sitk.ImageFileReader()
        reader.SetImageIO(_FORMATS.get(extension(path), "GDCMImageIO"))
        reader.SetFileName(files[0])
        reader.ReadImageInformation()
        _check_header(reader, len(files), str(path))
        if extension(path) in _FORMATS:
            _test_checksum(path)
        image, affine = _stack(files, str(path)) if len(files) > 1 else _single(reader)
    data = sitk.GetArrayFromImage(image)
    colour = image.GetNumberOfComponentsPerPixel() > 1
    data = np.moveaxis(data.T, 0, -1)[..., :3] if colour else data.T
    return as_volume(data, _LPS_TO_RAS @ affine, str(path), colour=colour)


@contextmanager
def _complaints_raised() -> Iterator[None]:
    """Keep ITK's printing out of the terminal. MetaImage reports its faults only that way."""
    with TemporaryFile("w+", errors="replace") as sink:
        saved = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            sink.seek(0)
            if complaint := re.search(_COMPLAINTS, sink.read()):
                raise ValueError(complaint[0])


def _series(folder: Path) -> tuple[str, ...]:
    found = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
    if len(found) != 1:
        raise InputError(
            f"{folder} is a folder with {len(found) or 'no'} DICOM series; "
            "give an image file, or a folder that holds the slices of one series"
        )
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), found[0])
    used = {"DICOMDIR", *(Path(file).name for file in files)}
    for file in sorted(folder.iterdir()):  # ITK passes over the slices that it cannot parse
        if file.name not in used and not file.name.startswith(".") and is_dicom(file):
            raise InputError(
                f"{file} is damaged or is no slice of the series; copy it again, or move it away"
            )
    return files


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


def _check_header(reader: sitk.ImageFileReader, files: int, name: str) -> None:
    pixel = sitk.GetPixelIDValueAsString(reader.GetPixelID())
    bands, bits = reader.GetNumberOfComponents(), int(re.findall(r"\d+", pixel)[0])
    shape = list(reader.GetSize())
    if files > 1:
        shape[2:] = [files] if shape[2] == 1 else [shape[2], files]
    if bands > 1 and not (bands in (3, 4) and bits == 8):  # all but colour is a set of volumes
        shape += [1, bands]
    check_shape(name, shape, 2 * bands * bits // 8)


def _single(reader: sitk.ImageFileReader) -> tuple[sitk.Image, Doubles]:
    image = reader.Execute()
    return image, _affine(image)


def _affine(image: sitk.Image) -> Doubles:
    stored = image.GetDimension()
    steps = np.reshape(image.GetDirection(), (stored, stored)) * image.GetSpacing()
    axes = min(stored, 3)
    affine = np.eye(4)
    affine[:axes, :axes] = steps[:axes, :axes]
    affine[:axes, 3] = image.GetOrigin()[:axes]
    return affine


def _stack(files: tuple[str, ...], name: str) -> tuple[sitk.Image, Doubles]:
    """Read slices that must be evenly spaced. Their positions also give any gantry tilt."""
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(files)
    reader.MetaDataDictionaryArrayUpdateOn()
    image = reader.Execute()
    affine = _affine(image)
    if not reader.HasMetaDataKey(0, _POSITION):
        return image, affine
    texts = [reader.GetMetaData(index, _POSITION) for index in range(len(files))]
    positions = np.array([text.split("\\") for text in texts], float)
    if len(np.unique(positions, axis=0)) < len(files):
        raise InputError(
            f"{name} is a time series or holds several echoes: slices share a position; "
            "convert it with dcm2niix and give one volume"
        )
    step = (positions[-1] - positions[0]) / (len(files) - 1)
    if np.abs(np.diff(positions, axis=0) - step).max() > _UNEVEN * np.linalg.norm(step):
        raise InputError(
            f"{name}: its slices are unevenly spaced, so some are missing or damaged; "
            "copy the whole series again"
        )
    affine[:3, 2], affine[:3, 3] = step, positions[0]
    return image, affine
