"""What kind of file a path names. Nothing here imports numpy."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

COMPRESSIONS = (".gz", ".bz2")
# Known extensions, and the module of `formats` that reads each.
READERS = {
    **dict.fromkeys((".nii", ".hdr", ".img", ".mgz", ".mgh", ".mnc"), "neuro"),
    **dict.fromkeys((".head", ".brik", ".par", ".rec"), "neuro"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), "itk"),
    **dict.fromkeys((".dcm", ".ima"), "dicom"),
    **dict.fromkeys((".rawb", ".raws"), "brainweb"),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), "pictures"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
}
_PAIRS = ((".head", ".brik"), (".par", ".rec"))
# Older DICOM starts with one of its first tags, and soon names its class.
_NO_PREAMBLE = rb"(?s)[\x02\x08]\0.\0.*1\.2\.840\.10008\."
_POINTER = rb"[./]*(git)?/annex/objects/|version https://git-lfs"


def stem(path: str | os.PathLike[str]) -> str:
    """Return a file's name without its known extensions, or a folder's whole name."""
    return _split(path)[0]


def extension(path: str | os.PathLike[str]) -> str:
    """Return the known extension in lower case and without compression; else nothing."""
    return _split(path)[1]


def detached_header(path: Path) -> tuple[bytes, int, list[Path]]:
    """Return a NRRD or MetaImage header, its length, and the other files that hold its voxels."""
    header = b""
    with path.open("rb") as file:
        while b"ElementDataFile" not in header and (line := file.readline()).strip():
            header += line
        length, rest = file.tell(), file.read(1 << 20)
    named = re.search(rb"(?m)^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$", header)
    if not named or named[1].upper() == b"LOCAL":
        return header, length, []
    names = [named[1]]
    if named[1].startswith(b"LIST"):  # a file for each slice
        names = [line.strip() for line in (header[named.end(1) :] + rest).splitlines()]
    elif pattern := re.fullmatch(rb"(\S*%\S+) +(\d+) +(\d+) +(-?\d+).*", named[1]):
        first, last, step = map(int, pattern.groups()[1:])
        names = [pattern[1] % n for n in range(first, last + (1 if step > 0 else -1), step)]
    return header, length, [path.parent / os.fsdecode(name) for name in names if name]


def parts(image: Path) -> list[Path]:
    """Return the files that may hold an image: a folder's, a header and its voxels, or one.

    Of a folder without DICOM files of its own, they are the DICOM files in the folders below.
    """
    if (folder := dicom_folder(image)) is not None:
        own = sorted(folder.iterdir())
        if any(map(is_dicom, own)):
            return own
        return sorted(file for file in _below(folder) if is_dicom(file) or is_stand_in(file)) or own
    if pair := re.search(r"\.(hdr|img)(\.gz|\.bz2)?$", image.name, re.IGNORECASE):
        base, packing = image.name[: pair.start()], pair[2] or ""
        kinds = ("hdr", "img", "mat", "HDR", "IMG", "MAT")
        return [image.with_name(f"{base}.{kind}{packing}") for kind in kinds]
    for both in (both for both in _PAIRS if extension(image) in both):
        names = [stem(image) + kind for kind in (*both, *map(str.upper, both))]
        return [image.with_name(name + end) for name in names for end in ("", *COMPRESSIONS)]
    return [image, *(detached_header(image)[2] if extension(image) in (".mhd", ".nhdr") else [])]


def dicom_folder(path: Path) -> Path | None:
    """Return the folder that a path stands for: itself, or the disc of which it is the index."""
    return path if path.is_dir() else path.parent if _is_index(path) and path.exists() else None


def is_dicom(path: Path) -> bool:
    """Return whether a file is a DICOM object, by its name or, as many have none, by its start."""
    if path.name.startswith(".") or _is_index(path) or not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(512)
    if start[128:132] == b"DICM" or extension(path) in (".dcm", ".ima"):
        return True
    return not extension(path) and bool(re.match(_NO_PREAMBLE, start))


def is_stand_in(path: Path) -> bool:
    """Return whether a file is a dangling link or a pointer, as DataLad's are until fetched."""
    if path.name.startswith("."):
        return False
    if not path.exists():
        return path.is_symlink()
    small = path.is_file() and path.stat().st_size < 1024
    return small and bool(re.match(_POINTER, path.read_bytes()))


def _is_index(path: Path) -> bool:
    return path.name.upper() == "DICOMDIR"


def _below(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files)


def _split(path: str | os.PathLike[str]) -> tuple[str, str]:
    whole = Path(os.path.normpath(Path(path).absolute()))
    name = whole.with_suffix("") if whole.suffix.lower() in COMPRESSIONS else whole
    if name.suffix.lower() in READERS and not whole.is_dir():
        return name.stem, name.suffix.lower()
    return whole.name, ""


def absolute(path: str | Path) -> Path:
    """Return an absolute path. A link keeps its own name, as DataLad's files are links."""
    path = Path(path).expanduser().absolute()
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name
