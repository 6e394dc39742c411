"""The only importer of numba."""

from mrfseg.jit.kernels import announce_compiling, inline, kernel

__all__ = ["announce_compiling", "inline", "kernel"]
