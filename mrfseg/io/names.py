"""What kind of file a path names. Nothing here imports numpy."""

import os
from pathlib import Path

COMPRESSIONS = (".gz", ".bz2")
# Known extensions, and the module of this package that reads each.
READERS = {
    **dict.fromkeys((".nii", ".hdr", ".img", ".mgz", ".mgh", ".mnc"), "neuro"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd", ".dcm", ".ima"), "itk"),
    **dict.fromkeys((".rawb", ".raws"), "brainweb"),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), "pictures"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
}


def stem(path: str | os.PathLike[str]) -> str:
    """Return a file's name without its known extensions, or a folder's whole name."""
    return _split(path)[0]


def extension(path: str | os.PathLike[str]) -> str:
    """Return the known extension in lower case and without compression; else nothing."""
    return _split(path)[1]


def is_dicom(path: Path) -> bool:
    """Return whether a file is DICOM, by its name or, as many have no extension, by its mark."""
    if not path.is_file() or extension(path):
        return extension(path) in (".dcm", ".ima")
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _split(path: str | os.PathLike[str]) -> tuple[str, str]:
    whole = Path(os.path.normpath(Path(path).absolute()))
    name = whole.with_suffix("") if whole.suffix.lower() in COMPRESSIONS else whole
    if name.suffix.lower() in READERS and not whole.is_dir():
        return name.stem, name.suffix.lower()
    return whole.name, ""
