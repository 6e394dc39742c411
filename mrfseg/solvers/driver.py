"""Run any solver, with stopping, timing, the energy trace and the certificate."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import accumulate, islice
from typing import NamedTuple, cast

import numpy as np

from mrfseg.arrays import Floats, Ints, Labels
from mrfseg.jit import Stopwatch
from mrfseg.jit.graph import kernel
from mrfseg.models.pairwise import Pairwise
from mrfseg.models.protocol import Model, energy, energy_parts, has_label_costs, resolution
from mrfseg.settings.solver import SolverSettings
from mrfseg.solution import Progress, Solution
from mrfseg.solvers.admission import choose
from mrfseg.solvers.messages import lower_bound
from mrfseg.solvers.pruning import with_label_costs
from mrfseg.threads import limit, parallel, spans


class Solver(NamedTuple):
    """Where to find `function(model, labels, settings) -> Sweeps`, which is imported on use."""

    module: str
    function: str
    sweeps: int  # the default limit


SOLVERS = {
    "icm": Solver("local", "icm", 1000),
    "anneal": Solver("local", "anneal", 1000),
    "iceps": Solver("iceps", "iceps", 200),
    "iceps-printed": Solver("iceps_printed", "iceps_printed", 9),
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
    progress: Progress | None = None,
) -> Solution:
    """Minimise a model from `start`; by default, from each site's cheapest label."""
    name = choose(model, settings)
    solver = SOLVERS.get(f"{name}-{settings.iceps_variant}", SOLVERS[name])
    settings = replace(settings, sweeps=settings.sweeps or solver.sweeps)
    run = getattr(import_module(f"mrfseg.solvers.{solver.module}"), solver.function)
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
        bound = None if last.gap is None else total - last.gap
        if settings.certify and bound is None:
            bound = lower_bound(cast(Pairwise, model), total)

    stop_reason = "sweep limit" if len(gains) == settings.sweeps else "converged"
    if bound is not None:
        bound = min(bound, total)
        stop_reason = "optimal" if total - bound <= resolution(len(labels)) else stop_reason
    # Counted back from the exact final energy, so that no sweep pays for a full sum.
    trace = [first, *reversed(list(accumulate(gains[:0:-1], initial=total)))]
    result = labels.astype(np.uint8)
    return Solution(result, parts, trace, name, stop_reason, watch.seconds, bound, last.posteriors)


def cheapest(costs: Floats) -> Ints:
    """Return each site's label of least data cost."""
    labels = np.empty(len(costs), np.int32)
    parallel(partial(_cheapest, costs, labels), spans(len(costs)))
    return labels


@kernel
def _cheapest(costs: Floats, labels: Ints, start: int, stop: int) -> None:
    for site in range(start, stop):
        best, least = 0, costs[site, 0]
        for label in range(1, costs.shape[1]):
            best = label if costs[site, label] < least else best
            least = min(least, costs[site, label])
        labels[site] = best
