"""A reader for each family of formats, and what they share: bytes from compressed files."""

import bz2
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from isal import igzip
from numpy.typing import NDArray

_CHUNK = 1 << 20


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


@contextmanager
def filtered_log(library: str, keep: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Pass what a library logs through `keep`."""
    logger = logging.getLogger(library)
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
