"""A disk cache for compiled kernels that is never stale and is safe to damage.

numba's own cache runs stale code when a callee in another file changes, mixes up signatures
when two processes save at once, and raises where nothing is writable. Here each compiled
signature is one file, named by a hash of all that went into it and written by renaming.
"""

import hashlib
import os
import pickle
import stat
import sys
import tempfile
import time
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize, types
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

# From the bottom up: a kernel can draw only on its own package and those before it.
PACKAGES = ["jit", "settings", "image", "mrf", "tissue", "anatomy", "regions"]
UNUSED_DAYS = 30  # after which a kernel is deleted

_ROOT = Path(__file__).parents[1]
_SOURCES = [sorted((_ROOT / package).rglob("*.py")) for package in PACKAGES]


def _dates() -> list[int]:
    return [path.stat().st_ctime_ns for paths in _SOURCES for path in paths]


# Taken before any kernel's module has been run, so they describe the code that is in memory.
_DATES = _dates()
_DIGESTS = [hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest() for paths in _SOURCES]


def cache_folder() -> Path:
    """Return where compiled kernels are kept."""
    if named := os.environ.get("MRFSEG_CACHE"):
        return Path(named)
    with suppress(RuntimeError):  # a container's user may have no home
        if (folder := user_cache_path("mrfseg") / "kernels").is_absolute():
            return folder
    return Path(tempfile.gettempdir(), f"mrfseg-{os.getuid()}")


def open_to_strangers(path: Path) -> bool:
    """Return whether anyone but this user and root can write to a file or folder that exists."""
    if sys.platform == "win32" or not os.path.exists(path):  # noqa: PTH110 (it never raises)
        return False
    about = path.stat()
    return about.st_uid not in (0, os.getuid()) or bool(
        about.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    )


class DiskCache(caching.NullCache):
    """The cache of one kernel. It holds machine code, so it trusts nothing that strangers wrote."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.module = function.__module__
        self.name = function.__qualname__

    def _path(self, signature: Any, context: Any) -> Path | None:
        """Return the file of one signature, unless it cannot be cached."""
        try:
            modules = {self.module} | _defining_modules(signature)
            top = max(
                PACKAGES.index(name.partition("mrfseg.")[2].split(".")[0]) for name in modules
            )
            if _dates() != _DATES or open_to_strangers(cache_folder()):
                return None
        except (ValueError, OSError):  # a user's model may read globals, which no hash would see
            return None
        setting = (
            (self.module, signature, context.codegen().magic_tuple(), _DIGESTS[: top + 1]),
            (sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK),
        )
        digest = hashlib.sha256(repr(setting).encode()).hexdigest()
        return cache_folder() / f"{self.name}-{digest[:32]}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig, target_context)
        if path is None or open_to_strangers(path):
            return None
        try:
            payload = pickle.loads(zlib.decompress(path.read_bytes()))
        except (OSError, zlib.error):  # absent, or it fails zlib's checksum
            return None
        with suppress(OSError):
            os.utime(path)
        rtsys.initialize(target_context)  # all that loading needs of numba's slow refresh()
        return compiler.CompileResult._rebuild(target_context, *payload)

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig.args if hasattr(sig, "args") else sig, cres.target_context)
        if path is None or cres.library.has_dynamic_globals:
            return
        with suppress(OSError):  # a read-only home only costs the next run a compilation
            path.parent.mkdir(0o755, parents=True, exist_ok=True)
            draft = path.with_name(f".{uuid.uuid4().hex}.kernel")
            draft.touch(0o644)
            draft.write_bytes(zlib.compress(serialize.dumps(cres._reduce()), 1))
            draft.replace(path)
            for other in path.parent.glob("*.kernel"):
                if time.time() - other.stat().st_mtime > UNUSED_DAYS * 86400:
                    other.unlink()


def _defining_modules(signature: Any) -> set[str]:
    """Return the modules that define the named tuples in a signature, at any depth."""
    modules = set()
    for argument in signature:
        if isinstance(argument, types.BaseNamedTuple):
            modules |= {argument.instance_class.__module__} | _defining_modules(argument.types)
    return modules
