"""From a scan to its regions: build the energy and minimise it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mrfseg.arrays import Floats
from mrfseg.errors import InputError
from mrfseg.jit import Stopwatch
from mrfseg.models.graphs import graph_model
from mrfseg.regions import features
from mrfseg.regions.appearance import Appearance, nearest, palette
from mrfseg.regions.boundaries import Boundaries, boundaries
from mrfseg.regions.defaults import scale_of
from mrfseg.regions.energy import Energy
from mrfseg.regions.merging import patches
from mrfseg.regions.search import Search
from mrfseg.scan import Scan
from mrfseg.settings import Settings
from mrfseg.solution import Solution
from mrfseg.solvers import solve


def find_regions(
    scan: Scan, values: Floats, colour: bool, settings: Settings, progress: Callable[[int], None]
) -> Solution:
    """Find regions and their models, numbered from dark to bright.

    `values` is (sites, channels), red, green and blue if `colour`. `settings` hold every weight.
    """
    count = None if settings.classes == "auto" else int(settings.classes)
    energy, borders, smooth = describe(scan, values, colour, settings)
    with Stopwatch() as watch:
        most = max(scale_of(scan.sites, settings).patches, 8 * (count or 0))
        groups = patches(energy.graph, smooth, most)
        del smooth
        search, trace = Search(energy, groups, settings, count), []
        for state in search.run():
            trace.append(state.energy)
            progress(len(trace))
    if count and len(state.models) < count:
        raise InputError(f"it has too few distinct values for {count} regions; lower --classes")

    brightness = state.counts @ energy.appearance.shades[:, 0] / state.counts.sum(axis=1)
    labels = np.argsort(np.argsort(brightness, kind="stable")).astype(np.uint8)[state.labels]
    data, boundary, label = state.parts
    parts = {"data": data, "prior": boundary + label, **borders.parts(labels), "label": label}
    solver = "expansion" if settings.solver == "auto" else settings.solver
    reason = "converged" if search.converged else "sweep limit"
    return Solution(labels, parts, trace, solver, reason, watch.seconds)


def describe(
    scan: Scan, values: Floats, colour: bool, settings: Settings
) -> tuple[Energy, Boundaries, Floats]:
    """Return the energy over sites, its boundary terms, and the smoothed features."""
    scaled = features.scaled(values, colour)
    shades = palette(scaled)
    codes = nearest(scaled, shades)
    borders, smooth = boundaries(scan, scaled, settings)
    appearance = Appearance(shades, scale_of(scan.sites, settings).width)
    return Energy(borders.graph, codes, appearance, settings.label_cost or 0.0), borders, smooth


def label_classes(
    scan: Scan, values: Floats, costs: Floats, settings: Settings, progress: Callable[[int], None]
) -> Solution:
    """Minimise the same energy for classes whose (sites, classes) costs are already known."""
    borders, _ = boundaries(scan, features.scaled(values, colour=False), settings)
    graph = borders.graph
    model = graph_model(costs, graph.ends, None, graph.weights, settings.label_cost or 0.0)
    solution = solve(model, settings, progress=progress)
    return replace(solution, parts={"label": 0.0} | solution.parts | borders.parts(solution.labels))
