"""Run any solver on any model, with stopping, timing, the energy trace and the certificate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from itertools import accumulate, islice
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from mrfseg._arrays import Floats, Ints, Labels
from mrfseg.errors import InputError, UsageError
from mrfseg.jit.kernels import Stopwatch
from mrfseg.jit.threads import limit
from mrfseg.mrf.costs import cheapest
from mrfseg.mrf.model import Model, energy, energy_parts, has_label_costs
from mrfseg.mrf.pairwise import Pairwise, checked_costs
from mrfseg.mrf.solvers.certificate import Dual
from mrfseg.mrf.solvers.pruning import with_label_costs
from mrfseg.settings.method import ADMITS, SolverSettings, pick

Progress = Callable[[int], None]  # called after each sweep, with its number


@dataclass(frozen=True)
class Solution:
    """A labelling, its energy in nats, and how it was reached."""

    labels: Labels  # (sites,): columns of the model's costs
    parts: dict[str, float]  # the energy's terms: "data", "prior" and the prior's own parts
    trace: list[float]  # the energy at the start and after each sweep
    solver: str
    stop_reason: str  # "converged", "sweep limit", or "optimal" when the energy meets the bound
    seconds: float  # without compiling or loading kernels
    lower_bound: float | None = None
    posteriors: Floats | None = None  # (sites, labels), from mean field

    @property
    def energy(self) -> float:
        """Return the total energy."""
        return self.parts["data"] + self.parts["prior"]


class Solver(NamedTuple):
    """Where to find `function(model, labels, settings) -> Sweeps`, which is imported on use."""

    module: str
    function: str
    sweeps: int  # the default limit


SOLVERS = {
    "icm": Solver("local", "icm", 1000),
    "anneal": Solver("local", "anneal", 1000),
    "iceps": Solver("iceps", "iceps", 200),
    "iceps-printed": Solver("iceps", "iceps_printed", 9),
    "expansion": Solver("moves", "expansion", 100),
    "swap": Solver("moves", "swap", 100),
    "bp": Solver("messages", "belief_propagation", 100),
    "trws": Solver("certificate", "trws", 500),
    "mean-field": Solver("mean_field", "mean_field", 100),
}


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
    solution = minimise(model, SolverSettings.of(solver=solver, **options), first)
    if sites == model.lattice.shape.prod():
        return replace(solution, labels=solution.labels.reshape(model.lattice.shape))
    return solution


def minimise(
    model: Model,
    settings: SolverSettings,
    start: Labels | Ints | None = None,
    progress: Progress | None = None,
) -> Solution:
    """Minimise a model from `start`; by default, from each site's cheapest label."""
    name = choose(model, settings)
    solver = SOLVERS.get(f"{name}-{settings.iceps_variant}", SOLVERS[name])
    settings = replace(settings, sweeps=settings.sweeps or solver.sweeps)
    run = getattr(import_module(f"mrfseg.mrf.solvers.{solver.module}"), solver.function)
    if has_label_costs(model) and name != "expansion":
        run = partial(with_label_costs, run)
    with limit(settings.threads):
        with Stopwatch() as watch:
            labels = cheapest(model.costs) if start is None else start.astype(np.int32)
        first = energy(model, labels)
        with watch:
            sweeps, gains = run(model, labels, settings), []
            for last in islice(sweeps, settings.sweeps):
                gains.append(last.gain)
                if progress:
                    progress(len(gains))
        parts = energy_parts(model, labels)
        total = parts["data"] + parts["prior"]
        stop_reason = "sweep limit" if len(gains) == settings.sweeps else "converged"
        bound = None
        if last.dual or settings.certify:
            dual = last.dual or Dual(cast(Pairwise, model)).ascend(total)
            bound = dual.prove(total)
            stop_reason = "optimal" if total - bound <= dual.tolerance(total) else stop_reason

    # Counted back from the exact final energy, so that no sweep pays for a full sum.
    trace = [first, *reversed(list(accumulate(gains[:0:-1], initial=total)))]
    result = labels.astype(np.uint8)
    return Solution(result, parts, trace, name, stop_reason, watch.seconds, bound, last.posteriors)


def choose(model: Model, settings: SolverSettings) -> str:
    """Return the solver to run, or refuse the pairing with the solvers that would work."""
    if not isinstance(model, Pairwise):
        return pick(settings, "a higher-order energy", ADMITS["compound"])
    table, kind = model.tables[1], "label-cost" if has_label_costs(model) else "potts"
    unfit = {"split"}  # it refits the classes, so it runs above the solvers
    described = "an energy with label costs" if kind == "label-cost" else "a pairwise energy"
    if not _suits_expansion(table):
        unfit.add("expansion")
        described += " whose table is not a metric"
    if not _suits_swap(table):
        unfit.add("swap")
    if settings.solver == "split":
        raise UsageError("split needs an image: use it with segment and the label-cost model")
    return pick(settings, described, [name for name in ADMITS[kind] if name not in unfit])


def _suits_expansion(table: Floats) -> bool:
    """Return whether V(b, c) + V(a, a) <= V(b, a) + V(a, c) for all labels."""
    slack = 1e-6 * np.abs(table).max()
    return all(
        (table + table[a, a] <= table[:, a, None] + table[a] + slack).all()
        for a in range(len(table))
    )


def _suits_swap(table: Floats) -> bool:
    """Return whether V(a, a) + V(b, b) <= V(a, b) + V(b, a) for all labels."""
    same = table.diagonal()
    return bool((same[:, None] + same <= table + table.T).all())


@cache
def _uniquely_named(kind: type) -> type:
    """Return a twin class. numba tells named tuples apart by name, which a notebook reuses."""
    return type(f"{kind.__name__}_{id(kind)}", (kind,), {"__module__": kind.__module__})
