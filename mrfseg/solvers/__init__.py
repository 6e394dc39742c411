"""Minimisers behind one interface."""

from mrfseg.solvers.driver import solve

__all__ = ["solve"]
