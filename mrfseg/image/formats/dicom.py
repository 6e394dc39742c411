"""DICOM, through pydicom: one series from a folder or a file, classic or enhanced."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import apply_color_lut, pixel_array

from mrfseg._arrays import Doubles
from mrfseg.errors import InputError
from mrfseg.image.formats import LPS_TO_RAS, captured_stderr, inverted, rescaled
from mrfseg.image.names import dicom_folder, is_dicom, parts
from mrfseg.image.volume import Volume, as_volume, check_shape

_UNEVEN = 0.1  # the share of a step by which a slice may lie off its place
_PARALLEL = 1e-3  # how far direction cosines and pixel sizes may differ between slices
# An enhanced file keeps these in functional groups, for each frame or for all (PS3.3 C.7.6.16).
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
}
_COMPRESSED = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *(uid.JPEG2000Lossless, uid.JPEG2000, uid.RLELossless),
)

Series = list[Dataset]  # the headers of its files


class _Slice(NamedTuple):
    """One frame of a file."""

    file: Dataset
    frame: int

    def get(self, keyword: str, default: Any = None) -> Any:
        """Return numbers from the frame's own groups, else the shared ones, else the file."""
        own = self.file.get("PerFrameFunctionalGroupsSequence", [])[self.frame : self.frame + 1]
        groups = [*own, *self.file.get("SharedFunctionalGroupsSequence", [])]
        places = [item for group in groups for item in group.get(_GROUPS[keyword], [])]
        values = (place.get(keyword) for place in [*places, self.file])
        return next((np.array(each, float) for each in values if each not in (None, "")), default)


def read(path: Path, series: str | None = None) -> Volume:
    """Read the only series, or the one with that number, description or UID."""
    found = _find_series(path)
    files = _choose(found, series, path)
    name = str(path) if series is None else f"{path} (series {series})"
    first = files[0]
    if "MOSAIC" in first.get("ImageType", ()):
        raise InputError(f"{name} holds Siemens mosaics; convert it with dcm2niix")
    slices = [_Slice(file, frame) for file in files for frame in range(_frames(file))]
    check_shape(name, (first.Columns, first.Rows, len(slices)), 12 * first.SamplesPerPixel)
    order, affine, placed = _geometry(slices, name)
    with captured_stderr():  # where the decoders print
        planes = [plane for file in files for plane in _planes(file)]
    data = np.stack([planes[index] for index in order])
    data = np.moveaxis(data.T, 0, -1)  # to (column, row, slice, band)
    return as_volume(data, affine, name, colour=True, placed=placed)


def _find_series(path: Path) -> list[Series]:
    """Return the images by series. Reports, raw data and a disc's index are passed over."""
    found: dict[str, Series] = defaultdict(list)
    for file in filter(is_dicom, parts(path)) if dicom_folder(path) else [path]:
        try:
            header = dcmread(file, stop_before_pixels=True, force=True)
            kind = header.file_meta.get("MediaStorageSOPClassUID") or header.SOPClassUID
            if "PhotometricInterpretation" in header or "Image Storage" in kind.name:
                check_shape(str(file), _size(header), header.BitsAllocated // 8)
                found[header.get("SeriesInstanceUID")].append(header)
        except (InputError, PermissionError):
            raise
        except Exception as error:  # pydicom has many kinds for a header that is cut short
            raise InputError(
                f"{file} is damaged or truncated; copy it again, or move it away"
            ) from error
    return sorted(found.values(), key=lambda files: files[0].get("SeriesNumber") or 0)


def _choose(found: list[Series], wanted: str | None, path: Path) -> Series:
    if not found:
        raise InputError(
            f"{path} holds no DICOM series of images; give an image file, or a folder of slices"
        )
    chosen = [files for files in found if wanted is None or wanted.lower() in _aliases(files)]
    if len(chosen) == 1:
        return chosen[0]
    numbers = [files[0].get("SeriesNumber") for files in found]
    listing = []
    for files, number in zip(found, numbers, strict=True):
        first, count = files[0], sum(map(_frames, files))
        key = first.get("SeriesInstanceUID") if numbers.count(number) > 1 or not number else number
        description = first.get("SeriesDescription") or ""
        listing.append(f'{key} "{description}" ({first.Columns} x {first.Rows} x {count})')
    fitting = "" if wanted is None else f", and {len(chosen) or 'none'} of them match {wanted!r}"
    raise InputError(
        f"{path} holds {len(found)} DICOM series{fitting}: {', '.join(listing)}; "
        "choose by number or description with --series, as in --series IMAGE[,CHANNEL...]"
    )


def _aliases(files: Series) -> list[str]:
    keywords = ("SeriesNumber", "SeriesDescription", "SeriesInstanceUID")
    return [str(files[0].get(keyword)).lower() for keyword in keywords]


def _frames(file: Dataset) -> int:
    return int(file.get("NumberOfFrames") or 1)


def _geometry(slices: list[_Slice], name: str) -> tuple[list[int], Doubles | None, bool]:
    """Return the slices' order in space, their affine, and whether that gives them a place."""
    first = slices[0]
    cosines, pixel = first.get("ImageOrientationPatient"), first.get("PixelSpacing")
    step = abs(first.get("SpacingBetweenSlices") or first.get("SliceThickness", 0))
    positions = [each.get("ImagePositionPatient") for each in slices]
    if cosines is None or pixel is None or any(each is None for each in positions):
        if len(slices) > 1:
            raise InputError(
                f"{name}: its slices give no position, orientation or pixel spacing, so their "
                "order and distance are unknown; export the original series, and keep those fields"
            )
        return [0], None if pixel is None else np.diag([*pixel[::-1], step, 1]), False
    layout = [
        [*each.get("ImageOrientationPatient"), *each.get("PixelSpacing"), *_size(each.file)]
        for each in slices
    ]
    if np.ptp(layout, axis=0).max() > _PARALLEL:
        raise InputError(
            f"{name}: its slices differ in orientation or size, as a localiser's do; "
            "give a series that is one volume"
        )
    # x = position + column * spacing[1] * cosines[:3] + row * spacing[0] * cosines[3:]
    # (PS3.3 C.7.6.2.1.1). The step between positions also gives any gantry tilt.
    normal = np.cross(cosines[:3], cosines[3:])
    places = np.array(positions)
    if first.file is slices[-1].file and "PerFrameFunctionalGroupsSequence" not in first.file:
        spacing = first.get("SpacingBetweenSlices", 0)  # older multi-frame files place only one
        places += np.outer(range(len(slices)), normal * spacing)
    order = np.argsort(places @ normal, kind="stable")
    across = _even_step(places[order], name) if len(slices) > 1 else normal * step
    axes = np.c_[cosines[:3] * pixel[1], cosines[3:] * pixel[0], across]
    return order.tolist(), LPS_TO_RAS @ from_matvec(axes, places[order[0]]), True


def _size(file: Dataset) -> tuple[int, int]:
    return file.Columns, file.Rows


def _even_step(places: Doubles, name: str) -> Doubles:
    """Return the step between sorted positions, if there is one slice at every step."""
    steps = np.diff(places, axis=0)
    gaps = np.linalg.norm(steps, axis=1)
    if repeats := np.count_nonzero(gaps <= _PARALLEL):
        raise InputError(
            f"{name} is a time series, or holds several echoes or copies: {len(places)} slices "
            f"share {len(places) - repeats} positions; split it with dcm2niix and give one volume"
        )
    step = steps.mean(axis=0)
    if np.abs(steps - step).max() > _UNEVEN * np.linalg.norm(step):
        raise InputError(
            f"{name}: its slices lie {gaps.min():.3g} to {gaps.max():.3g} mm apart, so some are "
            "missing; copy or export the whole series again"
        )
    return step


def _planes(header: Dataset) -> Iterator[NDArray[Any]]:
    """Yield a file's frames as (row, column, band), as a viewer shows them."""
    file = dcmread(header.filename, force=True)
    syntax = file.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if syntax not in (*uid.UncompressedTransferSyntaxes, *_COMPRESSED):
        raise InputError(
            f"{header.filename} is encoded as {syntax.name}, which cannot be read; "
            "export it uncompressed, or convert it with dcm2niix"
        )
    try:
        stored = _decompressed(file) if syntax in _COMPRESSED else pixel_array(file)
    except (AttributeError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{header.filename} is damaged or truncated; copy or export it again"
        ) from error
    if file.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, file)
    elif file.PhotometricInterpretation == "MONOCHROME1":
        stored = inverted(stored, file.BitsStored)
    for frame, plane in enumerate(stored.reshape(_frames(file), file.Rows, file.Columns, -1)):
        each = _Slice(header, frame)
        yield rescaled(plane, each.get("RescaleSlope") or 1, each.get("RescaleIntercept", 0))


def _decompressed(file: Dataset) -> NDArray[Any]:
    """Return the stored values, from the codecs in SimpleITK. pydicom's own are plug-ins.

    ITK is shown the pixels alone, as it would apply the first frame's scaling to all.
    """
    import SimpleITK as sitk

    bare = file["SamplesPerPixel":"SmallestImagePixelValue"]
    bare.add(file["PixelData"])
    bare.file_meta = file.file_meta
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1"
    if file.SamplesPerPixel == 1:
        bare.PhotometricInterpretation = "MONOCHROME2"
    with TemporaryDirectory() as folder:
        bare.save_as(path := Path(folder, "pixels.dcm"), enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(path, imageIO="GDCMImageIO"))
