"""NIfTI, Analyze, MGZ and MINC, through nibabel."""

import glob
import math
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from mrfseg.errors import InputError
from mrfseg.image.formats import filtered_log, open_stream, read_bytes, rescaled
from mrfseg.image.names import extension, stem
from mrfseg.image.volume import Volume, as_volume, check_shape
from mrfseg.jit.machine import check_memory

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by NIfTI's unit codes


def read(path: Path) -> Volume:
    """Read a file by its header, or by the data file of a pair."""
    # nibabel logs each header field that it repairs, and the faults that it also raises.
    with filtered_log("nibabel.global", lambda record: False):
        image = {".nii": _open_nifti, ".mnc": _open_minc}.get(extension(path), _open_other)(path)
    return from_nibabel(image, str(path))


def _open_nifti(path: Path) -> Any:
    """Open a single-file NIfTI image, whatever its name says about compression."""
    kind: Any
    with open_stream(path) as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image):
            if kind.header_class.may_contain_header(start):
                stream.seek(0)
                image = kind.from_stream(stream)
                image.dataobj.file_like = str(path)
                return image
    raise ValueError("no NIfTI header")


def _open_minc(path: Path) -> Any:
    """Open MINC 1 or 2 from memory, since nibabel cannot unpack the second."""
    check_memory(str(path), path.stat().st_size)
    with open_stream(path) as stream:
        content = stream.read()
    kind = nibabel.Minc1Image if content.startswith(b"CDF") else nibabel.Minc2Image
    file: Any = BytesIO(content)
    return kind.from_file_map({"image": nibabel.FileHolder(filename=file, fileobj=file)})


def _open_other(path: Path) -> Any:
    beside = path.parent.glob(f"{glob.escape(stem(path))}.[hH][dD][rR]*")
    if extension(path) == ".img" and not any(beside):
        raise InputError(
            f"{path}: its header, {stem(path)}.hdr, must lie beside it; "
            "data without one, such as IBSR version 1, needs converting to NIfTI"
        )
    return nibabel.load(path, mmap=False)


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
        affine = np.diag([_MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1)] * 3 + [1]) @ affine
    return as_volume(data, affine, name, colour=colour, header=header, placed=placed)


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
    return rescaled(data, proxy.slope, proxy.inter)
