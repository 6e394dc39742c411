"""The only importer of numba."""

from mrfseg.jit.kernels import Stopwatch, announce_compiling, inline, kernel

__all__ = ["Stopwatch", "announce_compiling", "inline", "kernel"]
