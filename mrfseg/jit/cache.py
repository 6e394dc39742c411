"""A disk cache for compiled kernels that is safe to share and safe to damage.

numba's own cache runs stale code when a callee in another file changes, mixes up signatures
when two processes save at once, and raises where nothing is writable. Here each compiled
signature is one file, named by a hash of all that went into it and written by renaming.
"""

import hashlib
import os
import pickle
import re
import sys
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize, types
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

_IMPORT = re.compile(rb"^from (mrfseg[\w.]*) import", re.MULTILINE)


def cache_folder() -> Path:
    """Return where compiled kernels are kept."""
    return Path(os.environ.get("MRFSEG_CACHE") or user_cache_path("mrfseg"))


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


def _sources(modules: set[str]) -> list[bytes]:
    """Return the text of these modules and of every module of ours that they draw on."""
    imported = {name.decode() for module in modules for name in _IMPORT.findall(_source(module))}
    if imported <= modules:
        return [_source(module) for module in sorted(modules)]
    return _sources(modules | imported)


def _defining_modules(signature: Any) -> set[str]:
    """Return the modules that define the named tuples in a signature, at any depth."""
    modules = set()
    for argument in signature:
        if isinstance(argument, types.BaseNamedTuple):
            modules |= {argument.instance_class.__module__} | _defining_modules(argument.types)
    return modules


class DiskCache(caching.NullCache):
    """The cache of one kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.module = function.__module__
        self.name = function.__qualname__

    def _path(self, signature: Any, context: Any) -> Path | None:
        modules = {self.module} | _defining_modules(signature)
        if not all(module.startswith("mrfseg.") for module in modules):
            return None  # a user's model may read globals, whose changes no hash would see
        setting = (
            (self.module, signature, context.codegen().magic_tuple()),
            (sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK),
        )
        digest = hashlib.sha256(b"".join([repr(setting).encode(), *_sources(modules)]))
        return cache_folder() / f"{self.name}-{digest.hexdigest()[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig, target_context)
        if path is None:
            return None
        try:
            payload = pickle.loads(zlib.decompress(path.read_bytes()))
        except (OSError, zlib.error):  # absent, or it fails zlib's checksum
            return None
        rtsys.initialize(target_context)  # all that loading needs of numba's slow refresh()
        return compiler.CompileResult._rebuild(target_context, *payload)

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig.args if hasattr(sig, "args") else sig, cres.target_context)
        if path is None or cres.library.has_dynamic_globals:
            return
        with suppress(OSError):  # a read-only home only costs the next run a compilation
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{uuid.uuid4().hex}")
            draft.write_bytes(zlib.compress(serialize.dumps(cres._reduce()), 1))
            draft.replace(path)
