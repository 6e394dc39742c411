"""From a scan to its regions: build the energy and minimise it."""

from dataclasses import replace

import numpy as np

from mrfseg.arrays import Floats
from mrfseg.errors import InputError
from mrfseg.jit import Stopwatch
from mrfseg.models.graphs import graph_model
from mrfseg.regions import features
from mrfseg.regions.appearance import Appearance, nearest, palette
from mrfseg.regions.boundaries import Boundaries, boundaries
from mrfseg.regions.defaults import LEAST_LABEL_COST, scale_of, with_defaults
from mrfseg.regions.energy import Energy
from mrfseg.regions.flatness import is_flat
from mrfseg.regions.merging import layered, patches
from mrfseg.regions.search import Problem, Search
from mrfseg.scan import Scan
from mrfseg.settings import Settings
from mrfseg.solution import Progress, Solution
from mrfseg.solvers import solve


def pose(
    scan: Scan, values: Floats, kind: str, settings: Settings
) -> tuple[Problem, Boundaries, Settings]:
    """Return the energy of (sites, channels) values, and the settings with every weight.

    `kind` is "colour" or "grey" for a photograph, and otherwise "scan".
    """
    scaled = features.scaled(values, kind == "colour")
    shades = palette(scaled)
    codes = nearest(scaled, shades)

    def looking_for(regions: str) -> tuple[Problem, Boundaries, Settings]:
        used = with_defaults(scan, replace(settings, regions=regions))
        scale = scale_of(scan.sites, used)
        borders, smooth = boundaries(scan, scaled, used)
        sites = Energy(borders.graph, codes, Appearance(shades, scale.width), used.label_cost or 0)
        groups = patches(sites.graph, smooth, scale.patches)
        if regions == "tissues" and min(scan.sites.shape) > 1:
            groups = layered(groups, smooth)
        coarse = sites.grouped(groups)
        edges = sites.counts((groups + 1) * borders.blended, coarse.graph.nodes + 1)[1:]
        guide = replace(coarse, content=coarse.content - np.float32(scale.discount) * edges)
        return Problem(sites, groups, coarse, guide), borders, used

    if settings.regions != "auto":
        return looking_for(settings.regions)
    posed = looking_for("tissues" if kind == "scan" else "objects")
    # A picture's edges are blurred by its lens or file; a scan's, by tissues that mix.
    if not is_flat(posed[0], values, ignored=posed[1].blended & (kind != "scan")):
        return posed
    del posed  # so that two are never in memory
    return looking_for("flat")


def find_regions(
    scan: Scan, values: Floats, kind: str, settings: Settings, progress: Progress | None
) -> tuple[Solution, Settings]:
    """Return regions numbered from dark to bright, and the settings that were used."""
    count = None if settings.classes == "auto" else int(settings.classes)
    with Stopwatch() as watch:  # posing makes the patches, which is part of the search
        problem, borders, settings = pose(scan, values, kind, settings)
        search, trace = Search(problem, settings, count), []
        for state in search.run():
            trace.append(state.energy)
            if progress:
                progress(len(trace))
    if count and len(state.models) < count:
        raise InputError(f"it has too little detail for {count} regions; lower --classes")

    brightness = state.counts @ problem.sites.appearance.shades[:, 0] / state.counts.sum(axis=1)
    labels = np.argsort(np.argsort(brightness, kind="stable")).astype(np.uint8)[state.labels]
    data, boundary, label = state.parts
    parts = {"data": data, "prior": boundary + label, **borders.parts(labels), "label": label}
    solver = "expansion" if settings.solver == "auto" else settings.solver
    reason = "converged" if search.converged else "sweep limit"
    return Solution(labels, parts, trace, solver, reason, watch.seconds), settings


def label_classes(
    scan: Scan, values: Floats, costs: Floats, settings: Settings, progress: Progress | None
) -> tuple[Solution, Settings]:
    """Minimise the same energy for classes whose (sites, classes) costs are already known."""
    regions = "tissues" if settings.regions == "auto" else settings.regions
    cost = LEAST_LABEL_COST if settings.label_cost is None else settings.label_cost
    settings = with_defaults(scan, replace(settings, regions=regions, label_cost=cost))
    borders = boundaries(scan, features.scaled(values, colour=False), settings)[0]
    graph = borders.graph
    model = graph_model(costs, graph.ends, None, graph.weights, cost)
    solution = solve(model, settings, progress=progress)
    parts = {"label": 0.0} | solution.parts | borders.parts(solution.labels)
    return replace(solution, parts=parts), settings
