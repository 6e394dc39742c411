"""Solving a model from Python."""

from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError, UsageError
from mrfseg.models.pairwise import checked_costs
from mrfseg.settings.solver import SolverSettings
from mrfseg.solution import Solution
from mrfseg.solvers import driver


def solve(
    model: Any, solver: str = "auto", *, start: ArrayLike | None = None, **options: Any
) -> Solution:
    """Minimise a model made by `grid_model` and the like, or a named tuple with a `prior` method.

    `start` has a label for each site, and `options` are the solver's, such as `certify`,
    `seed`, `sweeps` and `threads`. Where the lattice is a whole grid, the labels come back in
    its shape; otherwise there is one for each voxel of the mask, in C order.
    """
    kind: type = type(model)
    if not all(hasattr(model, name) for name in ("_fields", "costs", "lattice", "prior")):
        raise UsageError("a model must be a NamedTuple with costs, lattice and a method prior")
    model = model._replace(costs=checked_costs(model.costs, model.lattice))
    if not kind.__module__.startswith("mrfseg."):
        # Once in plain Python, where a mistake gets a traceback that points at it.
        if not isinstance(model.prior(np.zeros(len(model.costs), np.int32), 0), Real | np.bool_):
            raise UsageError(f"{kind.__name__}.prior must return a number")
        model = _uniquely_named(kind)(*model)
    sites, count = model.costs.shape
    first = None if start is None else np.ravel(start)
    if first is not None and not (len(first) == sites and np.isin(first, range(count)).all()):
        raise InputError(f"start must give each of {sites} sites a label from 0 to {count - 1}")
    solution = driver.solve(model, SolverSettings(solver=solver, **options), first)
    if sites == model.lattice.shape.prod():
        return replace(solution, labels=solution.labels.reshape(model.lattice.shape))
    return solution


@cache
def _uniquely_named(kind: type) -> type:
    """Return a twin class. numba tells named tuples apart by name, which a notebook reuses."""
    return type(f"{kind.__name__}_{id(kind)}", (kind,), {"__module__": kind.__module__})
