"""From class costs to labels: build the chosen energy and minimise it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg.arrays import Bools, Labels
from mrfseg.lattice import Lattice, lattice
from mrfseg.models.compound import Compound, compound, edge_evidence, edge_flags
from mrfseg.models.pairwise import potts
from mrfseg.models.protocol import Model
from mrfseg.scan import ClassFit, Scan
from mrfseg.settings import Settings
from mrfseg.settings.solver import SolverSettings
from mrfseg.solution import Progress, Solution
from mrfseg.solvers import solve


class Weights(NamedTuple):
    """Default weights: those with the fewest errors on BrainWeb, over all four noise levels."""

    beta: float  # Potts, with face neighbours and plain Gaussian classes
    compound: float  # the compound model's beta, relative to Potts's with the same neighbours
    edge_cost: float
    kappa: float
    edge_evidence: float


DEFAULTS = {2: Weights(0.9, 1.9, 0.23, 0.39, 0.15), 3: Weights(0.6, 1.33, 0.43, 0.4, 0.78)}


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
    progress: Progress | None = None,
) -> Minimum:
    """Label the scan's sites with the model and solver of `settings`."""
    model: Model
    if settings.model == "compound":
        model, settings = _compound(scan, fit, settings)
    else:
        grid = lattice(scan.sites, settings.neighbours, scan.spacing)
        settings = _filled(settings, beta=_beta(fit, grid), neighbours=len(grid.weights))
        model = potts(fit.costs, grid, settings.beta)
    solution = solve(model, settings, progress=progress)

    maps: dict[str, NDArray[Any]] = {}
    if solution.posteriors is not None:
        names = (f"posterior_{name}" for name in fit.names.values())
        maps.update(zip(names, solution.posteriors.T, strict=True))
    if isinstance(model, Compound):
        maps["edges"] = edge_flags(model, solution.labels.astype(np.int32))
    return Minimum(solution, solution.labels, maps, replace(settings, solver=solution.solver))


def _compound(scan: Scan, fit: ClassFit, settings: Settings) -> tuple[Compound, Settings]:
    faces = lattice(scan.sites, None, scan.spacing)
    first = solve(potts(fit.costs, faces, _beta(fit, faces)), SolverSettings()).labels
    evidence = edge_evidence(fit.values / fit.stds.mean(axis=0), scan.sites, faces, first)

    window = lattice(scan.sites, 3**faces.dimensions - 1, scan.spacing)
    pairs = window.among(settings.neighbours or len(window.weights))
    best = DEFAULTS[window.dimensions]
    used = _filled(
        settings,
        beta=best.compound * _beta(fit, window, pairs),
        neighbours=int(pairs.sum()),
        edge_cost=best.edge_cost,
        kappa=best.kappa,
        edge_evidence=best.edge_evidence,
    )
    edge_costs = used.edge_cost - used.edge_evidence * evidence
    return compound(fit.costs, window, pairs, used.beta, used.kappa, edge_costs), used


def _beta(fit: ClassFit, grid: Lattice, pairs: Bools | slice = slice(None)) -> float:
    """Return Potts's default weight. More neighbours share the pull that the faces would have."""
    beta = DEFAULTS[grid.dimensions].beta if fit.beta is None else fit.beta
    faces = grid.among(2 * grid.dimensions)
    return beta * float(grid.weights[faces].sum() / grid.weights[pairs].sum())


def _filled(settings: Settings, **defaults: float) -> Any:
    """Return the settings with these values wherever the user gave none."""
    missing: Any = {key: value for key, value in defaults.items() if getattr(settings, key) is None}
    return replace(settings, **missing)
