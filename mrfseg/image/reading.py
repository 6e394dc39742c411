"""The one door through which every image comes in."""

import os
import threading
import warnings
from importlib import import_module
from pathlib import Path

from mrfseg.errors import InputError
from mrfseg.image.names import READERS, dicom_folder, extension, is_dicom, is_stand_in, parts
from mrfseg.image.volume import Volume

# Quieting a library changes the whole process: its warnings, its logs and its standard error.
_ONE_AT_A_TIME = threading.Lock()
_IBSR_1 = (".bchar", ".buchar", ".bshort", ".bushort", ".bfloat")
_PACKINGS = {  # by their first bytes
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\xfd7zXZ": "xz",
    b"PK\x03\x04": "zip",
    b"7z\xbc\xaf": "7-Zip",
    b"\x1f\x9d": "Unix compress",
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bzip2",
}


def read(path: str | os.PathLike[str], series: int | str | None = None) -> Volume:
    """Return the image in a file or a DICOM folder, or raise InputError with the reason.

    `series` is the number, description or UID of one of several DICOM series.
    """
    path = Path(path)
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            reader = _reader(path)
            if series is not None and reader != "dicom":
                raise InputError(f"{path} is not DICOM, and has no series; leave out --series")
            choice = () if series is None else (str(series),)
            return import_module(f"mrfseg.image.formats.{reader}").read(path, *choice)
    except (InputError, ImportError):
        raise
    except FileNotFoundError as error:
        missing = Path(error.filename or path)
        if missing == path:
            raise InputError(f"{path}: no such file; check the path") from error
        raise InputError(f"{path}: {missing.name} is missing; put it beside that file") from error
    except PermissionError as error:
        raise InputError(
            f"{error.filename or path}: permission denied; make it readable"
        ) from error
    except MemoryError as error:
        raise InputError(f"{path}: not enough memory to read it; ask for more") from error
    except Exception as error:  # each library has its own exceptions for a damaged file
        _refuse_packing(path)
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        raise InputError(
            f"{path} is truncated, damaged or not what its name says ({cause[:120]}); "
            "copy or export it again"
        ) from error


def _reader(path: Path) -> str:
    """Return the name of the module that reads `path`."""
    if _is_ibsr_1(path):
        raise InputError(
            f"{path} has no header, like the files of IBSR version 1, and needs converting; "
            "convert it to NIfTI, or use IBSR version 2"
        )
    for file in filter(is_stand_in, [path] if is_stand_in(path) else parts(path)):
        raise InputError(
            f"{file} is only a link or a pointer to content that is not here; "
            "fetch it with datalad get (or git lfs pull), or mend the link"
        )
    if dicom_folder(path):
        return "dicom"
    if not path.stat().st_size:
        raise InputError(f"{path} is empty; copy or download it again")
    if is_dicom(path) and extension(path) in ("", ".img"):
        return "dicom"
    if not extension(path):
        _refuse_packing(path)
        raise InputError(
            f"{path}: unknown format; give a DICOM folder, or a file (the header, where there "
            f"are two) that ends in {' '.join(READERS)}"
        )
    return READERS[extension(path)]


def _refuse_packing(path: Path) -> None:
    """Name the compression of a file that could not be read, unless its reader knows it."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(8)
    known = ("gzip", "bzip2") if READERS.get(extension(path)) in ("neuro", "brainweb") else ()
    for magic, packing in _PACKINGS.items():
        if start.startswith(magic) and packing not in known:
            raise InputError(f"{path} is packed with {packing}, which cannot be read; unpack it")


def _is_ibsr_1(path: Path) -> bool:
    files = list(path.iterdir()) if path.is_dir() else [path] * path.exists()
    return any(suffix in _IBSR_1 for file in files for suffix in file.suffixes)
