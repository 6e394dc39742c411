"""The loop that proposes, labels, refits and drops models: first on patches, then on sites."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrfseg.arrays import Bools, Ints
from mrfseg.regions.energy import Energy, State
from mrfseg.regions.graph import near_cut
from mrfseg.regions.labelling import relabel
from mrfseg.regions.merging import merge
from mrfseg.regions.splitting import split
from mrfseg.settings.solver import SolverSettings

ROUNDS = 20  # the default limit, on patches and again on sites
TOLERANCE = 0.003  # nats a site: a round that gains less is the last
REACH = 2  # how far a boundary may move in one round on sites
MISFIT = 4  # edges' weight: a site that another model suits so much better is free to move


@dataclass
class Search:
    """One minimisation. Each state that `run` yields has no more energy than the one before."""

    sites: Energy
    coarse: Energy  # the same, over patches
    patches: Ints  # each site's patch
    settings: SolverSettings
    count: int | None = None  # the number of regions, if that is fixed
    converged: bool = True

    def run(self) -> Iterator[State]:
        """Yield states on patches, and last on sites."""
        coarse = self.coarse
        for state in self._starts(coarse):
            yield state
        pinned = self._pinned(coarse, state)
        for state in self._descend(coarse, state, lambda _: ~pinned):  # noqa: B020
            yield state
        loose = ~self._pinned(coarse, state)[self.patches]
        state = state._replace(labels=state.labels[self.patches])
        yield from self._descend(self.sites, state, lambda now: loose & self._doubtful(now))

    def _starts(self, coarse: Energy) -> Iterator[State]:
        if self.settings.solver == "split":
            steps = list(split(coarse, self.count))
            yield from map(coarse.state, steps[-1:] if self.count else steps)
        else:
            yield coarse.state(merge(coarse, self.count))

    def _descend(
        self, energy: Energy, state: State, free: Callable[[State], Bools]
    ) -> Iterator[State]:
        settings = self.settings
        if settings.solver in ("auto", "expansion", "split"):  # refit after every cycle
            settings = replace(settings, solver="expansion", sweeps=1)
        for _ in range(self.settings.sweeps or ROUNDS):
            before = state.energy
            state = energy.refit(relabel(energy, state, free(state), settings))
            state = state if self.count else _merged(energy, state)
            yield state
            if before - state.energy < TOLERANCE * len(self.patches):
                return
        self.converged = False

    def _pinned(self, coarse: Energy, state: State) -> Bools:
        """Return each region's most typical patch, which holds a fixed number of them in use."""
        pinned = np.zeros(len(state.labels), bool)
        if self.count:
            costs = coarse.costs(state.models)
            own = state.labels[:, None] == np.arange(len(state.models))
            rival = np.where(own, np.inf, costs).min(axis=1, keepdims=True)
            pinned[np.where(own, rival - costs, -np.inf).argmax(axis=0)] = True
        return pinned

    def _doubtful(self, state: State) -> Bools:
        """Return the sites near a boundary, and those that look unlike their region."""
        margin = MISFIT * self.sites.graph.mean_weight()
        misfit = state.models - state.models.min(axis=0) > margin
        return (
            near_cut(self.sites.graph, state.labels, REACH)
            | misfit[state.labels, self.sites.content]
        )


def _merged(energy: Energy, state: State) -> State:
    """Propose one model for regions that look alike, and take it if the energy falls."""
    groups = merge(energy.grouped(state.labels))
    if groups.max() + 1 == len(state.models):
        return state
    merged = energy.state(groups[state.labels])
    return merged if merged.energy < state.energy else state
