"""Run any solver, with stopping, timing, the energy trace and the certificate."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from mrfseg.arrays import Floats, Ints, Labels
from mrfseg.jit import Stopwatch, kernel
from mrfseg.models.protocol import Model, energy, energy_parts, has_label_costs
from mrfseg.settings.solver import SolverSettings
from mrfseg.solution import Solution
from mrfseg.solvers.admission import choose
from mrfseg.solvers.sweeps import Sweeps
from mrfseg.threads import limit, parallel, spans

# Within this many nats of the bound, plus as many again for each 10,000 sites, an energy
# counts as optimal: float32 costs resolve no more.
OPTIMAL = 1e-3


class Solver(NamedTuple):
    """Where to find `function(model, labels, settings) -> Sweeps`, which is imported on use."""

    module: str
    function: str
    sweeps: int  # the default limit


SOLVERS = {
    "icm": Solver("local", "icm", 1000),
    "anneal": Solver("local", "anneal", 1000),
    "iceps": Solver("iceps", "iceps", 200),
    "expansion": Solver("moves", "expansion", 100),
    "swap": Solver("moves", "swap", 100),
    "bp": Solver("messages", "belief_propagation", 100),
    "trws": Solver("messages", "trws", 500),
    "mean-field": Solver("mean_field", "mean_field", 100),
}


def solve(
    model: Model,
    settings: SolverSettings,
    start: Labels | Ints | None = None,
    progress: Callable[[int], None] | None = None,
) -> Solution:
    """Minimise a model from `start`; by default, from each site's cheapest label."""
    name = choose(model, settings)
    settings = replace(settings, solver=name, sweeps=settings.sweeps or SOLVERS[name].sweeps)
    run = _load(name, has_label_costs(model))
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
        bound = None if last.gap is None else total - last.gap
        tolerance = OPTIMAL * (1 + len(labels) / 10_000)
        if settings.certify and bound is None:
            bound = import_module("mrfseg.solvers.messages").lower_bound(model, total - tolerance)

    stop_reason = "sweep limit" if len(gains) == settings.sweeps else "converged"
    if bound is not None:
        bound = min(bound, total)
        stop_reason = "optimal" if total - bound <= tolerance else stop_reason
    # Counted back from the exact final energy, so that no sweep pays for a full sum.
    trace = [first, *reversed(list(accumulate(gains[:0:-1], initial=total)))]
    result = labels.astype(np.uint8)
    return Solution(result, parts, trace, name, stop_reason, watch.seconds, bound, last.posteriors)


def _load(name: str, label_costs: bool) -> Callable[..., Sweeps]:
    solver = SOLVERS[name]
    run = getattr(import_module(f"mrfseg.solvers.{solver.module}"), solver.function)
    if label_costs and name != "expansion":
        return partial(import_module("mrfseg.solvers.pruning").with_label_costs, run)
    return run


def cheapest(costs: Floats) -> Ints:
    """Return each site's label of least data cost."""
    labels = np.empty(len(costs), np.int32)
    parallel(partial(_cheapest, costs, labels), spans(len(costs)))
    return labels


@kernel
def _cheapest(costs: Floats, labels: Ints, start: int, stop: int) -> None:
    for site in range(np.uint32(start), np.uint32(stop)):
        best, least = 0, costs[site, 0]
        for label in range(1, costs.shape[1]):
            best = label if costs[site, label] < least else best
            least = min(least, costs[site, label])
        labels[site] = best
