"""With the models held still, the energy is pairwise with label costs: hand it to a solver."""

import numpy as np

from mrfseg.arrays import Bools
from mrfseg.models.graphs import graph_model
from mrfseg.regions.energy import Energy, State
from mrfseg.regions.graph import allegiance, within
from mrfseg.settings.solver import SolverSettings
from mrfseg.solvers import solve


def relabel(energy: Energy, state: State, free: Bools, settings: SolverSettings) -> State:
    """Return a state whose energy is no higher, and in which only `free` nodes have changed."""
    regions, nodes = len(state.models), np.flatnonzero(free).astype(np.int32)
    if regions == 1 or not len(nodes):
        return state
    costs = energy.costs(state.models, nodes)
    costs -= allegiance(energy.graph, nodes, state.labels, regions)
    costs -= costs.min(axis=1, keepdims=True)
    # Single sites are too many to empty a region by one move, and without label costs the
    # solvers can set most of them aside.
    label_cost = energy.label_cost if free.all() and energy.content.ndim == 2 else 0.0
    graph = within(energy.graph, nodes)
    model = graph_model(costs, graph.ends, None, graph.weights, label_cost)
    labels = state.labels.copy()
    labels[nodes] = solve(model, settings, labels[nodes]).labels
    moved = energy.state(labels, state.models)
    return moved if moved.energy < state.energy else state
