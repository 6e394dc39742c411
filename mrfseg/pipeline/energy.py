"""From class costs to labels: build the chosen energy and minimise it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from mrfseg.arrays import Labels
from mrfseg.lattice import lattice
from mrfseg.models.pairwise import potts
from mrfseg.scan import ClassFit, Scan
from mrfseg.settings import Settings
from mrfseg.solution import Solution
from mrfseg.solvers import solve

# Potts's best weight for plain Gaussian classes, by the number of dimensions.
BETA = {2: 0.7, 3: 0.5}


class Minimum(NamedTuple):
    """A minimised energy, site by site."""

    solution: Solution
    classes: Labels  # (sites,): columns of the class costs
    maps: dict[str, NDArray[Any]]  # further per-site results, by name
    settings: Settings  # with the solver, weights and neighbours that were used


def minimise(
    scan: Scan,
    fit: ClassFit,
    settings: Settings,
    progress: Callable[[str, int, float | None], None] | None = None,
) -> Minimum:
    """Label the scan's sites with the model and solver of `settings`."""
    grid = lattice(scan.sites, settings.neighbours, scan.spacing)
    betas = (settings.beta, fit.beta, BETA[grid.dimensions])
    beta = next(each for each in betas if each is not None)
    model = potts(fit.costs, grid, beta)
    solution = solve(model, settings, progress=progress and (lambda n: progress("solve", n, None)))
    maps = {}
    if solution.posteriors is not None:
        names = (f"posterior_{name}" for name in fit.names.values())
        maps = dict(zip(names, solution.posteriors.T, strict=True))
    used = replace(settings, solver=solution.solver, beta=beta, neighbours=len(grid.weights))
    return Minimum(solution, solution.labels, maps, used)
