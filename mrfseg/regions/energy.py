"""The label-cost energy, over sites or over groups of sites that share a label."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mrfseg._arrays import Bools, Floats, Ints, Labels
from mrfseg.jit.kernels import kernel
from mrfseg.mrf.solving import minimise
from mrfseg.regions.appearance import Appearance
from mrfseg.regions.graph import Edges, Graph, contract, cut, renumbered, totals
from mrfseg.settings.method import SolverSettings

Kind = TypeVar("Kind", bound=Edges)


class State(NamedTuple):
    """A labelling, with a model for each label."""

    labels: Ints  # (nodes,)
    counts: Floats  # (regions, shades): the sites of each shade in each region
    models: Floats  # (regions, shades): the cost of each shade in each region
    parts: tuple[float, float, float]  # data, boundary and label costs

    @property
    def energy(self) -> float:
        return sum(self.parts)


@dataclass(frozen=True)
class Energy(Generic[Kind]):
    """E = the cost of each site's shade in its region + cut edges + a cost for each region."""

    graph: Kind
    content: NDArray[Any]  # each site's shade, or each group's count of each shade
    appearance: Appearance
    label_cost: float

    def grouped(self, groups: Ints) -> "Energy[Graph]":
        """Return the same energy, for labellings that keep each group whole."""
        graph = contract(self.graph, groups)
        return Energy(graph, self.counts(groups, graph.nodes), self.appearance, self.label_cost)

    def counts(self, labels: Ints, regions: int) -> Floats:
        """Return how many sites of each shade have each label."""
        if self.content.ndim == 2:
            return totals(labels, self.content, regions)
        counts = np.zeros((regions, len(self.appearance.shades)), np.int32)
        _tally(labels, self.content, counts)
        return counts.astype(np.float32)

    def costs(self, models: Floats, nodes: Ints | slice = slice(None)) -> Floats:
        """Return the data cost of each model at some nodes."""
        if self.content.ndim == 2:
            return np.einsum("ns,rs->nr", self.content[nodes], models)
        return models.T.take(self.content[nodes], axis=0)

    def state(self, labels: Ints, models: Floats | None = None) -> State:
        """Return the energy of a labelling; by default, with models fitted to it."""
        counts = self.counts(labels, labels.max() + 1 if models is None else len(models))
        models = self.appearance.fit(counts) if models is None else models
        data = float((counts * models.astype(float)).sum())
        used = np.count_nonzero(counts.any(axis=1))
        return State(
            labels, counts, models, (data, cut(self.graph, labels), used * self.label_cost)
        )

    def refit(self, state: State) -> State:
        """Drop the unused models, and replace each of the others if a new fit costs less."""
        used = np.asarray(state.counts.any(axis=1))
        counts, old = state.counts[used], state.models[used].astype(float)
        new = self.appearance.fit(counts)
        models = np.where((counts * (new - old)).sum(axis=1, keepdims=True) < 0, new, old)
        labels = renumbered(state.labels, used)
        parts = (float((counts * models).sum()), *state.parts[1:])
        return State(labels, counts, models.astype(np.float32), parts)


@kernel
def _tally(labels: Ints, codes: Labels, counts: Ints) -> None:
    for site in range(len(labels)):
        counts[labels[site], codes[site]] += 1


def relabel(energy: Energy, state: State, free: Bools, settings: SolverSettings) -> State:
    """Return a state whose energy is no higher, and in which only `free` nodes have changed."""
    regions, nodes = len(state.models), np.flatnonzero(free).astype(np.int32)
    if regions == 1 or not len(nodes):
        return state
    # Single sites are too many to empty a region by one move, and without label costs the
    # solvers can set most of them aside.
    label_cost = energy.label_cost if free.all() and energy.content.ndim == 2 else 0.0
    model = energy.graph.model(nodes, energy.costs(state.models, nodes), state.labels, label_cost)
    labels = state.labels.copy()
    labels[nodes] = minimise(model, settings, labels[nodes]).labels
    moved = energy.state(labels, state.models)
    return moved if moved.energy < state.energy else state
