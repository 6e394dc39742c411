"""The decorators that compile Python functions."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import is_jitted, register_jitable

from mrfseg.jit.cache import DiskCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets them vectorise. Infinities and NaNs keep their meaning.
OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
# Without reference counts, which cost more than the work of a small function.
INLINED: dict[str, Any] = {**OPTIONS, "forceinline": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    if is_jitted(compiled):
        compiled._cache = DiskCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Let kernels call a function, which may neither create nor return an array."""
    return cast(Function, register_jitable(**INLINED)(function))


@contextmanager
def announce_compiling(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once, if and when a kernel has to be compiled."""

    class Once(event.Listener):
        announced = False

        def on_start(self, _: event.Event) -> None:
            if not self.announced:
                self.announced = True
                announce()

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Once()):
        yield


class Stopwatch(event.Listener):
    """Times a `with` block, and stands still while any thread compiles or loads a kernel."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._waiting = 0
        self._lock = threading.Lock()

    def __enter__(self) -> "Stopwatch":
        self.seconds -= time.perf_counter()
        event.register("numba:compiler_lock", self)
        return self

    def __exit__(self, *_: object) -> None:
        event.unregister("numba:compiler_lock", self)
        self.seconds += time.perf_counter()

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            self._waiting += 1
            if self._waiting == 1:
                self.seconds += time.perf_counter()

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._waiting == 1:
                self.seconds -= time.perf_counter()
            self._waiting = max(self._waiting - 1, 0)
