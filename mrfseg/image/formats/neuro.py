"""NIfTI, Analyze, MGZ, MINC, AFNI and PAR/REC, through nibabel."""

import glob
import math
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.brikhead import AFNIImage
from nibabel.parrec import PARRECImage
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from mrfseg.errors import InputError
from mrfseg.image.formats import filtered_log, open_stream, read_bytes, rescaled, with_zeros
from mrfseg.image.names import extension, stem
from mrfseg.image.volume import Volume, as_volume, check_shape
from mrfseg.jit.machine import check_memory

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by NIfTI's unit codes


def read(path: Path) -> Volume:
    """Read a file by its header, or by the data file of a pair."""
    kind = extension(path)
    # nibabel logs each header field that it repairs, and the faults that it also raises.
    with filtered_log("nibabel.global", lambda record: False):
        if kind in (".nii", ".hdr", ".img"):
            return _read_analyze_family(path)
        opener = {".mnc": _open_minc, ".mgh": _open_mgh, ".mgz": _open_mgh}.get(kind, _open_pair)
        return from_nibabel(opener(path), str(path))


def _read_analyze_family(path: Path) -> Volume:
    """Read NIfTI or Analyze, whatever its name says about compression."""
    files: Any = dict.fromkeys(("header", "image"), nibabel.FileHolder(str(path)))
    kinds: list[Any] = [nibabel.Nifti1Pair, nibabel.Nifti2Pair]
    if extension(path) != ".nii":
        _require_header(path)
        files = nibabel.Spm2AnalyzeImage.filespec_to_file_map(path)
        kinds.append(nibabel.Spm2AnalyzeImage)
    with open_stream(Path(str(files["header"].filename))) as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    if not (kinds := [kind for kind in kinds if kind.header_class.may_contain_header(start)]):
        raise ValueError("no NIfTI or Analyze header")
    header = kinds[0].header_class(start[: kinds[0].header_class.sizeof_hdr], check=False)
    _repair(header)
    files["header"] = nibabel.FileHolder(fileobj=BytesIO(header.binaryblock))
    volume = from_nibabel(kinds[0].from_file_map(files), str(path))
    # nibabel puts 1 for a size of 0, unless an sform or SPM's .mat file has another.
    invented = (header["pixdim"][1:4] == 0) & np.greater(volume.grid, 1)
    if header.get("sform_code") or not np.isclose(volume.spacing[invented], 1).any():
        return volume
    return replace(volume, affine=None, header=None)


def _repair(header: Any) -> None:
    """Mend what the NIfTI library, and so ITK, FSL and AFNI, would pass over."""
    header["dim"][4:] = np.maximum(header["dim"][4:], 1)
    if "scl_inter" in header and not np.isfinite(header["scl_inter"]):
        header["scl_inter"] = 0


def _require_header(path: Path) -> None:
    beside = path.parent.glob(f"{glob.escape(stem(path))}.[hH][dD][rR]*")
    if not any(beside):
        raise InputError(
            f"{path}: its header, {stem(path)}.hdr, must lie beside it; "
            "data without one, such as IBSR version 1, needs converting to NIfTI"
        )


def _open_mgh(path: Path) -> Any:
    with open_stream(path) as stream:
        image: Any = nibabel.MGHImage.from_stream(stream)  # type: ignore[arg-type]
    image.dataobj.file_like = str(path)
    return image


def _open_pair(path: Path) -> Any:
    """Open AFNI or PAR/REC."""
    kind = AFNIImage if extension(path) in (".head", ".brik") else PARRECImage
    return kind.from_filename(path, mmap=False)


def _open_minc(path: Path) -> Any:
    """Open MINC 1 or 2 from memory, since nibabel cannot unpack the second."""
    check_memory(str(path), path.stat().st_size)
    with open_stream(path) as stream:
        content = stream.read()
    kind = nibabel.Minc1Image if content.startswith(b"CDF") else nibabel.Minc2Image
    file: Any = BytesIO(content)
    return kind.from_file_map({"image": nibabel.FileHolder(filename=file, fileobj=file)})


def from_nibabel(image: Any, name: str) -> Volume:
    """Return the Volume of a nibabel image, scaled and in millimetres."""
    shape = image.shape
    time_first = isinstance(image, nibabel.Minc1Image) and len(shape) > 3
    check_shape(name, shape[1:] + shape[:1] if time_first else shape, _itemsize(image))
    data = _voxels(image.dataobj)
    if isinstance(image, nibabel.Minc1Image) and image.get_data_dtype().kind != "f":
        data = with_zeros(data, _minc_steps(image.dataobj))
    data = data[0] if time_first else data
    colour = data.dtype.names is not None
    if colour:
        data = structured_to_unstructured(data)[..., :3]
    affine, header, placed = image.affine, None, True
    if isinstance(image.header, nibabel.Nifti1Header):
        header = _without_false_qform(image.header)
        placed = bool(header["qform_code"] or header["sform_code"])
        affine = header.get_best_affine() if affine is None else affine
        affine = np.diag([_MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1)] * 3 + [1]) @ affine
    return as_volume(data, affine, name, colour=colour, header=header, placed=placed)


def _minc_steps(proxy: Any) -> NDArray[Any]:
    """Return (image-max - image-min) / valid range, for each slice. nibabel keeps it private."""
    file = proxy.minc_file
    spans = file._get_array(file._image_max) - file._get_array(file._image_min)
    steps = np.asarray(spans / np.ptp(file._get_valid_range()))
    return steps.reshape(steps.shape + (1,) * (proxy.ndim - steps.ndim))


def _without_false_qform(header: Any) -> Any:
    """Return a header without its quaternion, if that is no rotation and an sform serves."""
    try:
        header.get_qform()
    except ValueError:
        header = header.copy()
        header["quatern_b"] = header["quatern_c"] = header["quatern_d"] = header["qform_code"] = 0
    return header


def _itemsize(image: Any) -> int:
    if isinstance(image, nibabel.Minc1Image | AFNIImage | PARRECImage):
        return 16  # nibabel scales these in double precision, with a copy
    return image.get_data_dtype().itemsize + 4 * _scaled(image.dataobj)


def _scaled(voxels: Any) -> bool:
    return isinstance(voxels, ArrayProxy) and (voxels.slope, voxels.inter) != (1, 0)


def _voxels(proxy: Any) -> NDArray[Any]:
    """Return the scaled voxels. nibabel alone would skip the checksum and scale to doubles."""
    if not (type(proxy) is ArrayProxy and isinstance(proxy.file_like, str)):
        return np.asanyarray(proxy)
    size = math.prod(map(int, proxy.shape)) * proxy.dtype.itemsize
    with open_stream(Path(proxy.file_like)) as stream:
        stream.seek(proxy.offset)
        stored = read_bytes(stream, size)
    if len(stored) < size:
        raise InputError(
            f"{proxy.file_like} is truncated: it holds {len(stored):,} of the {size:,} bytes "
            "that its header promises; copy or download it again"
        )
    data = stored.view(proxy.dtype).reshape(proxy.shape, order="F")
    return rescaled(data, proxy.slope, proxy.inter)
