"""From a scan to its regions: build the energy and minimise it."""

from dataclasses import replace

import numpy as np

from mrfseg._arrays import Bools, Floats
from mrfseg.errors import InputError, UsageError
from mrfseg.image.scan import Scan
from mrfseg.jit.kernels import Stopwatch
from mrfseg.mrf.solving import Progress, Solution, minimise
from mrfseg.regions import features
from mrfseg.regions.appearance import Appearance, nearest, palette
from mrfseg.regions.boundaries import Boundaries, boundaries
from mrfseg.regions.defaults import LEAST_LABEL_COST, scale_of, with_defaults
from mrfseg.regions.energy import Energy
from mrfseg.regions.features import picks
from mrfseg.regions.merging import layered, merge, patches
from mrfseg.regions.search import Problem, RegionSearch
from mrfseg.settings.method import Settings


def pose(
    scan: Scan, values: Floats, kind: str, settings: Settings
) -> tuple[Problem, Boundaries, Settings]:
    """Return the energy of (sites, channels) values, and the settings with every weight.

    `kind` is "colour" or "grey" for a photograph, and otherwise "scan".
    """

    def looking_for(regions: str) -> tuple[Problem, Boundaries, Settings]:
        used = with_defaults(scan, replace(settings, regions=regions))
        scale = scale_of(scan, used)
        if kind == "colour" and regions == "objects":
            scaled = features.of_objects(values, scan.sites, scale.blur)
        else:
            scaled = features.scaled(values, features.OPPONENTS if kind == "colour" else None)
        shades = palette(scaled)
        codes = nearest(scaled, shades)
        borders, smooth = boundaries(scan, scaled, used)
        sites = Energy(borders.graph, codes, Appearance(shades, scale.width), used.label_cost or 0)
        groups = patches(borders.graph, smooth, scale.patches)
        if regions == "tissues" and min(scan.sites.shape) > 1:
            groups = layered(groups, smooth)
        del scaled, smooth
        coarse = sites.grouped(groups)
        edges = sites.counts((groups + 1) * borders.blurred, coarse.graph.nodes + 1)[1:]
        guide = replace(coarse, content=coarse.content - np.float32(scale.discount) * edges)
        return Problem(sites, groups, coarse, guide), borders, used

    if settings.regions != "auto":
        return looking_for(settings.regions)
    posed = looking_for("tissues" if kind == "scan" else "objects")
    # A picture's edges are blurred by its lens or file; a scan's, by tissues that mix.
    if not is_flat(posed[0], values, ignored=posed[1].blurred & (kind != "scan")):
        return posed
    del posed  # so that two are never in memory
    return looking_for("flat")


def find_regions(
    scan: Scan, values: Floats, kind: str, settings: Settings, progress: Progress | None
) -> tuple[Solution, Settings]:
    """Return regions numbered from dark to bright, and the settings that were used."""
    count = None if settings.classes == "auto" else int(settings.classes or 3)
    with Stopwatch() as watch:  # posing makes the patches, which is part of the search
        problem, borders, settings = pose(scan, values, kind, settings)
        search, trace = RegionSearch(problem, settings, count), []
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
    if settings.solver == "split":
        raise UsageError("split finds its own regions; leave out --roi or choose another solver")
    regions = "tissues" if settings.regions == "auto" else settings.regions
    settings = replace(settings, regions=regions).filled(label_cost=LEAST_LABEL_COST)
    settings = with_defaults(scan, settings)
    borders = boundaries(scan, features.scaled(values), settings)[0]
    every = np.arange(len(costs), dtype=np.int32)
    model = borders.graph.model(every, costs, every, settings.label_cost or 0)
    solution = minimise(model, settings, progress=progress)
    parts = {"label": 0.0} | solution.parts | borders.parts(solution.labels)
    return replace(solution, parts=parts), settings


REGIONS = 12
WEIGHT = 0.3  # of an average edge between sites, while finding those regions
LINK = 10.0  # nats: the label cost that lets like regions merge without touching
LAG = 3  # sites: far enough to be clear of what interpolation does to noise
AGREEMENT = 0.1  # photographs show 0.3 or more, and flat images less than 0.05


def is_flat(problem: Problem, values: Floats, ignored: Bools) -> bool:
    """Return whether nearby voxels stray from their region's median independently."""
    sites, patches, coarse, _ = problem
    if len(values) <= LAG:
        return False
    weights = coarse.graph.weights * np.float32(WEIGHT / (sites.graph.mean_weight() or 1))
    labels = merge(
        replace(coarse, graph=coarse.graph._replace(weights=weights), label_cost=LINK), REGIONS
    )
    first = picks(len(values) - LAG)
    first = first[~(ignored[first] | ignored[first + LAG])]
    pairs = np.array([first, first + LAG])
    regions, levels = labels[patches[pairs]], values[pairs].sum(axis=2, dtype=float)
    signs = np.zeros(pairs.shape)
    for region in np.unique(regions):
        inside = regions == region
        signs[inside] = np.sign(levels[inside] - np.median(levels[inside]))
    products = signs.prod(axis=0)[regions[0] == regions[1]]
    return bool(products.sum() <= AGREEMENT * (np.abs(products).sum() + len(products) / 20))
