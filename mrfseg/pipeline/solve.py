"""Solve: build the chosen energy over the class costs, and minimise it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Floats
from mrfseg.anatomy.atlas import pair_costs
from mrfseg.anatomy.labels import BACKGROUND, TISSUES, LabelTable
from mrfseg.anatomy.lesions import TENSION
from mrfseg.mrf.compound import compound, edge_flags
from mrfseg.mrf.lattice import Lattice, grid_lattice
from mrfseg.mrf.pairwise import potts
from mrfseg.mrf.solving import Progress, Solution, minimise
from mrfseg.mrf.sparse import Candidates, contested
from mrfseg.pipeline.fit import Fitted
from mrfseg.regions.finding import label_classes
from mrfseg.settings.method import Settings, SolverSettings
from mrfseg.tissue.costs import edge_evidence


class Weights(NamedTuple):
    """Default weights: those with the fewest errors on BrainWeb, over all four noise levels."""

    beta: float  # Potts, with face neighbours and plain Gaussian classes
    compound: float  # the compound model's beta, relative to Potts's with the same neighbours
    edge_cost: float
    kappa: float
    edge_evidence: float


DEFAULTS = {2: Weights(0.9, 1.9, 0.23, 0.39, 0.15), 3: Weights(0.6, 1.33, 0.43, 0.4, 0.78)}


class Solved(NamedTuple):
    """A minimised energy. The solution's labels are rows of the label table."""

    solution: Solution
    settings: Settings  # with the weights and neighbours that were used
    maps: dict[str, NDArray[Any]] = {}  # noqa: RUF012 (further per-site results, never changed)


def solve(fitted: Fitted, settings: Settings, progress: Progress | None = None) -> Solved:
    """Label the sites with the model and solver of `settings`."""
    energy = {"potts": _potts, "compound": _compound, "label-cost": _label_cost}[settings.model]
    candidates = fitted.evidence.costs
    if not isinstance(candidates, Candidates):
        return energy(fitted, candidates, settings, progress)
    if energy is _potts and settings.solver != "mean-field":
        return _structures(fitted, candidates, settings, progress)
    # These need every label's cost at every site, so they choose among the tissues alone.
    tissues = np.array(fitted.table.tissue_numbers, np.uint8)
    costs = candidates._replace(labels=tissues[candidates.labels], among=len(TISSUES) + 1).dense()
    solved = energy(
        fitted._replace(table=LabelTable([BACKGROUND, *TISSUES])), costs, settings, progress
    )
    place = (tissues[candidates.labels] == solved.solution.labels[:, None]).argmax(axis=1)
    rows = candidates.labels[np.arange(len(place)), place]
    maps = {name: each for name, each in solved.maps.items() if BACKGROUND.name not in name}
    return Solved(replace(solved.solution, labels=rows), solved.settings, maps)


def _structures(
    fitted: Fitted, candidates: Candidates, settings: Settings, progress: Progress | None
) -> Solved:
    """Minimise the data term plus the pair costs that the atlas has learnt."""
    scan = fitted.located.scan
    grid = grid_lattice(scan.sites, settings.neighbours, scan.spacing)
    used: Any = settings.filled(beta=_beta(fitted, grid), neighbours=len(grid.weights))
    assert fitted.located.head
    share = float(grid.weights[grid.among(2 * grid.dimensions)].sum() / grid.weights.sum())
    table = pair_costs(fitted.located.head.atlas, used.beta, share)
    if len(table) < candidates.among:  # the last label is the lesions'
        table = np.pad(
            table, (0, 1), constant_values=max(share * TENSION * (used.beta > 0), table.max())
        )
        table[-1, -1] = 0
    sites, model = contested(candidates, grid, table)
    solution, rows = minimise(model, used, progress=progress), candidates.labels[:, 0].copy()
    rows[sites] = solution.labels
    data = candidates.data(rows)
    return Solved(
        replace(solution, labels=rows, parts={"data": data, "prior": solution.energy - data}), used
    )


def _potts(fitted: Fitted, costs: Floats, settings: Settings, progress: Progress | None) -> Solved:
    scan = fitted.located.scan
    grid = grid_lattice(scan.sites, settings.neighbours, scan.spacing)
    used: Any = settings.filled(beta=_beta(fitted, grid), neighbours=len(grid.weights))
    solution = minimise(potts(costs, grid, used.beta), used, progress=progress)
    if solution.posteriors is None:
        return Solved(solution, used)
    names = (f"posterior_{label.name}" for label in fitted.table)
    return Solved(solution, used, dict(zip(names, solution.posteriors.T, strict=True)))


def _compound(
    fitted: Fitted, costs: Floats, settings: Settings, progress: Progress | None
) -> Solved:
    scan, values = fitted.located.scan, fitted.evidence.values
    faces = grid_lattice(scan.sites, None, scan.spacing)
    first = minimise(potts(costs, faces, _beta(fitted, faces)), SolverSettings()).labels
    differs = [(others >= 0) & (first[others] != first) for others in faces.neighbours.T]
    noise = fitted.model.stds.mean(axis=0)
    evidence = edge_evidence(values / noise, scan.sites, np.any(differs, axis=0))

    window = grid_lattice(scan.sites, 3**faces.dimensions - 1, scan.spacing)
    pairs = window.among(settings.neighbours or len(window.weights))
    best = DEFAULTS[window.dimensions]
    used: Any = settings.filled(
        beta=best.compound * _beta(fitted, window, pairs),
        neighbours=int(pairs.sum()),
        edge_cost=best.edge_cost,
        kappa=best.kappa,
        edge_evidence=best.edge_evidence,
    )
    edge_costs = used.edge_cost - used.edge_evidence * evidence
    model = compound(costs, window, pairs, used.beta, used.kappa, edge_costs)
    solution = minimise(model, used, progress=progress)
    return Solved(solution, used, {"edges": edge_flags(model, solution.labels.astype(np.int32))})


def _label_cost(
    fitted: Fitted, costs: Floats, settings: Settings, progress: Progress | None
) -> Solved:
    scan, values = fitted.located.scan, fitted.evidence.values
    return Solved(*label_classes(scan, values, costs, settings, progress))


def _beta(fitted: Fitted, grid: Lattice, pairs: Bools | slice = slice(None)) -> float:
    """Return Potts's default weight. More neighbours share the weight that the faces would have."""
    beta = DEFAULTS[grid.dimensions].beta if fitted.model.beta is None else fitted.model.beta
    faces = grid.among(2 * grid.dimensions)
    return beta * float(grid.weights[faces].sum() / grid.weights[pairs].sum())
