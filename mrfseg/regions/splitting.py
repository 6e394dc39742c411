"""From the top down: a queue of layers, each cut in two for as long as the energy falls."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints
from mrfseg.mrf.solvers.cut import network
from mrfseg.regions.energy import Energy
from mrfseg.regions.graph import Graph, within
from mrfseg.regions.merging import FEW

ROUNDS = 4  # of cutting and refitting, from each start


class Halving(NamedTuple):
    """The best way found to cut one layer in two."""

    gain: float
    stay: Ints
    leave: Ints


def split(energy: Energy[Graph], count: int | None = None) -> Ints:
    """Return `count` regions of nodes; by default, as many as it pays to have.

    Cutting one layer changes no other's terms, so the queue can be served best first.
    """
    labels = np.zeros(energy.graph.nodes, np.int32)
    queue = [_halve(energy, np.arange(len(labels), dtype=np.int32))]
    while len(queue) < (count or FEW):
        index = int(np.argmax([halving.gain for halving in queue]))
        gain, stay, leave = queue.pop(index)
        if not len(leave) or (gain <= 0 and not count):
            break
        labels[leave] = len(queue) + 1
        queue += [_halve(energy, stay), _halve(energy, leave)]
    return labels


def _halve(energy: Energy[Graph], nodes: Ints) -> Halving:
    graph, content = within(energy.graph, nodes), energy.content[nodes]
    layer = replace(energy, graph=graph, content=content, label_cost=0.0)
    whole = layer.state(np.zeros(len(nodes), np.int32)).energy
    best = Halving(-np.inf, nodes, nodes[:0])
    for start in _starts(layer):
        state = layer.state(start.astype(np.int32))
        for _ in range(ROUNDS):
            moved = layer.refit(
                layer.state(binary_cut(graph, layer.costs(state.models)), state.models)
            )
            if len(moved.models) == 1 or np.array_equal(moved.labels, state.labels):
                break
            state = moved
        if (gain := whole - state.energy - energy.label_cost) > best.gain:
            best = Halving(gain, nodes[state.labels == 0], nodes[state.labels == 1])
    return best


def binary_cut(graph: Graph, costs: Floats) -> Ints:
    """Return the labels, 0 or 1, for which the (nodes, 2) costs and the cut edges sum to least."""
    tails, heads = graph.ends.T
    flow = network(costs[:, 1].astype(float) - costs[:, 0], [(tails, heads, graph.weights)])
    flow.maxflow()
    return flow.get_grid_segments(np.arange(graph.nodes)).astype(np.int32)


def _starts(layer: Energy) -> Iterator[Bools]:
    """Yield first guesses at two halves: along the main axis of colour, its middle and its ends."""
    sizes = layer.content.sum(axis=1)
    means = layer.costs(layer.appearance.shades.T) / sizes[:, None]
    centred = means - np.average(means, axis=0, weights=sizes)
    along = centred @ np.linalg.eigh(np.einsum("n,na,nb->ab", sizes, centred, centred))[1][:, -1]
    for level in (0, along.min() / 2, along.max() / 2):
        if 0 < np.count_nonzero(along > level) < len(along):
            yield along > level
