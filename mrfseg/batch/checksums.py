"""Checksums that tell whether a result is out of date. Copying or touching a file changes none."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

_HEADER = re.compile(r"\.(hdr|img)(\.gz|\.bz2)?$", re.IGNORECASE)
_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", re.MULTILINE)


def checksum(value: Any) -> str:
    """Return the checksum of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def contents(image: Path) -> list[str]:
    """Return the checksums of the files that hold an image, or none if it cannot be read."""
    try:
        return [_digest(path) for path in _parts(image) if path.is_file()]
    except OSError:  # reading the image will say why
        return []


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _parts(image: Path) -> list[Path]:
    """Return the files of a DICOM folder, or a header and its voxels, or the one file."""
    if image.is_dir():
        return sorted(image.iterdir())
    if pair := _HEADER.search(image.name):
        base, packing = image.name[: pair.start()], pair[2] or ""
        kinds = ("hdr", "img", "mat", "HDR", "IMG", "MAT")
        return [image.with_name(f"{base}.{kind}{packing}") for kind in kinds]
    if image.suffix.lower() in (".mhd", ".nhdr"):
        names = _DATA_FILE.findall(image.read_bytes())
        return [image, *(image.parent / name.decode(errors="replace") for name in names)]
    return [image]
