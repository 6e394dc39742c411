"""NIfTI, Analyze, MGZ and MINC, through nibabel."""

import logging
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from mrfseg.errors import InputError
from mrfseg.io.convert import as_volume
from mrfseg.io.limits import check_shape
from mrfseg.io.names import extension
from mrfseg.io.streams import open_stream, read_bytes
from mrfseg.volume import Volume

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by NIfTI's unit codes
_QUIET = logging.CRITICAL + 1


def read(path: Path) -> Volume:
    """Read a file by its header, or by the data file of a pair."""
    # nibabel logs each header field that it repairs, and the faults that it also raises.
    logger = nibabel.imageglobals.logger
    level = logger.level
    logger.setLevel(_QUIET)
    try:
        image = _open_nifti(path) if extension(path) == ".nii" else nibabel.load(path, mmap=False)
    finally:
        logger.setLevel(level)
    return from_nibabel(image, str(path))


def _open_nifti(path: Path) -> Any:
    """Open a single-file NIfTI image, whatever its name says about compression."""
    with open_stream(path) as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image):
            if kind.header_class.may_contain_header(start):
                stream.seek(0)
                image = kind.from_stream(stream)
                image.dataobj.file_like = str(path)
                return image
    raise ValueError("no NIfTI header")


def from_nibabel(image: Any, name: str) -> Volume:
    """Return the Volume of a nibabel image, scaled and in millimetres."""
    shape = image.shape
    time_first = isinstance(image, nibabel.Minc1Image) and len(shape) > 3
    check_shape(name, shape[1:] + shape[:1] if time_first else shape, _itemsize(image))
    data = _voxels(image.dataobj)
    data = data[0] if time_first else data
    colour = data.dtype.names is not None
    if colour:
        data = structured_to_unstructured(data)[..., :3]
    affine, header, placed = image.affine, None, True
    if isinstance(image.header, nibabel.Nifti1Header):
        header = image.header
        placed = bool(header["qform_code"] or header["sform_code"])
        affine = header.get_best_affine() if affine is None else affine
        affine = np.diag([millimetres(header)] * 3 + [1]) @ affine
    return as_volume(data, affine, name, colour=colour, header=header, placed=placed)


def millimetres(header: Any) -> float:
    """Return the millimetres in a NIfTI header's unit of length."""
    return _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)


def _itemsize(image: Any) -> int:
    if isinstance(image, nibabel.Minc1Image):
        return 16  # nibabel scales MINC in double precision, with a copy
    return image.get_data_dtype().itemsize + 4 * _scaled(image.dataobj)


def _scaled(voxels: Any) -> bool:
    return isinstance(voxels, ArrayProxy) and (voxels.slope, voxels.inter) != (1, 0)


def _voxels(proxy: Any) -> NDArray[Any]:
    """Return the scaled voxels. nibabel alone would skip the checksum and scale to doubles."""
    if not (isinstance(proxy, ArrayProxy) and isinstance(proxy.file_like, str)):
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
    if _scaled(proxy):
        data = data.astype(np.result_type(data, np.float32))
        data *= proxy.slope
        data += proxy.inter
    return data
