"""A reader for each family of formats, and what they share."""

import bz2
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, cast

import numpy as np
from isal import igzip
from numpy.typing import ArrayLike, NDArray

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# In a unit of length, as NRRD and ImageJ files spell it.
MILLIMETRES = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimeters", "centimetre", "centimetres"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimeters", "millimetre", "millimetres"), 1.0),
    **dict.fromkeys(("um", "micrometer", "micrometers", "micrometre", "micrometres"), 1e-3),
    **dict.fromkeys(("micron", "microns", "\u00b5m", "\u03bcm", "\\u00b5m"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometers", "nanometre", "nanometres"), 1e-6),
}
_CHUNK = 1 << 20
_HALF_STEP = 0.501  # zero may lie midway between two stored values


def open_stream(path: Path) -> IO[bytes]:
    """Open a plain, gzip or bzip2 file by its content: browsers unpack without renaming."""
    with path.open("rb") as stream:
        magic = stream.read(3)
    if magic == b"\x1f\x8b\x08":
        return cast(IO[bytes], igzip.open(path))
    return bz2.open(path) if magic == b"BZh" else path.open("rb")


def read_bytes(stream: IO[bytes], most: int) -> NDArray[Any]:
    """Return up to `most` bytes, taking memory only for those that are there.

    The stream is read to its end, where a compressed file's checksum is tested.
    """
    data, filled = np.empty(most, np.uint8), 0
    while chunk := stream.read(_CHUNK):
        part = np.frombuffer(chunk, np.uint8)[: most - filled]
        data[filled : filled + len(part)] = part
        filled += len(part)
    return data[:filled]


def rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    """Return slope * stored + intercept, in single precision where that holds the stored values."""
    if (slope, intercept) == (1, 0):
        return stored
    data = stored.astype(np.result_type(stored, np.float32))
    data *= slope
    data += intercept
    return with_zeros(data, slope) if intercept and stored.dtype.kind != "f" else data


def with_zeros(data: NDArray[Any], step: ArrayLike) -> NDArray[Any]:
    """Restore a background of 0, which was stored as the nearest step, in place."""
    data[np.abs(data) <= _HALF_STEP * np.abs(step)] = 0
    return data


def inverted(stored: NDArray[Any], bits: int) -> NDArray[Any]:
    """Return the brightness of pixels whose lowest value is white."""
    if stored.dtype.kind == "f":
        return np.nanmax(stored) - stored
    return (1 << bits) - 1 - stored if stored.dtype.kind == "u" else ~stored


@contextmanager
def captured_stderr() -> Iterator[IO[str]]:
    """Send what compiled libraries print to a file, and not to the terminal."""
    with TemporaryFile("w+", errors="replace") as sink:
        saved = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield sink
        finally:
            os.dup2(saved, 2)
            os.close(saved)


@contextmanager
def filtered_log(library: str, keep: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Pass what a library logs through `keep`."""
    logger = logging.getLogger(library)
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
