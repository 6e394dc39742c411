"""One binary cut by five max-flow codes, on images of the label-cost paper's sizes.

python -m benchmarks.maxflow

Each time includes building the graph from arrays. It ends with the labels for mrfseg and
PyMaxflow, and with the value of the flow for the others.
The paper's images are not available; a photograph and two MR slices stand in for them.
"""

import time
from itertools import product

import igraph
import maxflow
import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow
from PIL import Image
from scipy.sparse import csgraph, csr_array
from skimage.filters import threshold_otsu
from skimage.transform import resize

from benchmarks.common import data_folder, print_table
from mrfseg.image.reading import read
from mrfseg.jit import threads
from mrfseg.mrf.lattice import grid_lattice
from mrfseg.mrf.model import energy
from mrfseg.mrf.pairwise import clear_margin, pairwise
from mrfseg.mrf.solvers.cut import Move, best_move

UNIT = 100  # whole-number capacities for each nat, so that every code must agree exactly


def images():
    photo = Image.open(min((data_folder() / "bsds").glob("*.jpg"))).convert("L")
    yield "Photograph", resize(np.asarray(photo), (313, 255))
    for name, shape in (("t1", (314, 409)), ("t2", (511, 511))):
        volume = read(data_folder() / f"brainweb/{name}_icbm_normal_1mm_pn3_rf20.rawb.gz")
        yield f"{name.upper()} slice", resize(volume.data[:, :, 90], shape)


def binary_model(image, neighbours, beta):
    """Return Gaussians for the dark and the bright pixels, with contrast-sensitive pairs."""
    values, grid = image.ravel(), grid_lattice(np.ones(image.shape, bool), neighbours)
    bright = values > threshold_otsu(image)
    sides = values[~bright], values[bright]
    costs = np.stack([((values - s.mean()) / s.std()) ** 2 / 2 + np.log(s.std()) for s in sides], 1)
    steps = (values[:, None] - values[grid.neighbours]) ** 2 * (grid.neighbours >= 0)
    weights = beta * grid.weights * np.exp(-steps / (2 * steps.mean()))
    costs -= costs.min(axis=1, keepdims=True)
    return pairwise(np.rint(UNIT * costs), grid, weights=np.rint(UNIT * weights))


def pairs(model):
    neighbours = model.lattice.neighbours
    tails, directions = np.nonzero(neighbours > np.arange(len(neighbours))[:, None])
    return tails, neighbours[tails, directions], model.weights[tails, directions].astype(int)


def arcs(model):
    """Return the tails, heads and capacities of a network, and its source and sink."""
    tails, heads, bonds = pairs(model)
    source, sink = len(model.costs), len(model.costs) + 1
    fed, drained = np.flatnonzero(model.costs[:, 1]), np.flatnonzero(model.costs[:, 0])
    return (
        np.r_[tails, heads, np.full_like(fed, source), drained].astype(np.int32),
        np.r_[heads, tails, fed, np.full_like(drained, sink)].astype(np.int32),
        np.r_[bonds, bonds, model.costs[fed, 1], model.costs[drained, 0]].astype(np.int32),
        source,
        sink,
    )


def ours(model):
    move = Move(np.zeros(len(model.costs), np.int32), np.ones(len(model.costs), np.int32))
    with threads.limit(1):
        best_move(model, move, np.arange(len(model.costs)), np.zeros(2), clear_margin(model))
    return move.first


def pymaxflow(costs, tails, heads, bonds):
    graph = maxflow.GraphInt(len(costs), len(bonds))
    nodes = graph.add_nodes(len(costs))
    graph.add_grid_tedges(nodes, costs[:, 1], costs[:, 0])
    graph.add_edges(tails, heads, bonds, bonds)
    graph.maxflow()
    return graph.get_grid_segments(nodes).astype(np.int32)


def dinic(tails, heads, capacities, source, sink):
    network = csr_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1))
    return csgraph.maximum_flow(network, source, sink, method="dinic").flow_value


def push_relabel_igraph(tails, heads, capacities, source, sink):
    network = igraph.Graph(sink + 1, np.column_stack([tails, heads]), directed=True)
    return network.maxflow_value(source, sink, capacities.tolist())


def push_relabel_ortools(tails, heads, capacities, source, sink):
    network = SimpleMaxFlow()
    network.add_arcs_with_capacity(tails, heads, capacities)
    network.solve(source, sink)
    return network.optimal_flow()


def timed(code, arguments):
    """Return the result and the least CPU time, of three runs or as fit in a second."""
    times = []
    while len(times) < 3 and sum(times) < 1:
        began = time.process_time()
        value = code(*arguments)
        times.append(time.process_time() - began)
    return value, min(times)


def row(name, image, neighbours, beta):
    model = binary_model(image, neighbours, beta)
    ours(model)  # compiles
    network = arcs(model)
    runs = [timed(ours, [model]), timed(pymaxflow, [model.costs.astype(int), *pairs(model)])]
    runs = [(round(energy(model, labels)), seconds) for labels, seconds in runs]
    runs += [timed(code, network) for code in (dinic, push_relabel_igraph, push_relabel_ortools)]
    values, times = zip(*runs, strict=True)
    milliseconds = (f"{1000 * each:,.0f}" for each in times)
    assert len(set(values)) == 1, f"{name}: the cuts differ, {values}"
    size = "{1} x {0}".format(*image.shape)
    return [f"{name}, {size}", neighbours, beta, f"{values[0]:,.0f}", *milliseconds]


if __name__ == "__main__":
    codes = ["mrfseg", "PyMaxflow", "Dinic (SciPy)", "Push-relabel (igraph)", "(OR-Tools)"]
    print_table(
        "One minimum cut: CPU milliseconds on one thread",
        ["Image", "Neighbours", "Beta", "Cut, equal for all", *codes],
        (row(*image, *rest) for image, *rest in product(images(), (4, 8), (1, 5))),
    )
