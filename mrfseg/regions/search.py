"""The loop that proposes, labels, refits and drops models: first on patches, then on sites."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Ints
from mrfseg.jit.threads import parallel, spans
from mrfseg.regions.energy import Energy, State, relabel
from mrfseg.regions.graph import Graph, near_cut
from mrfseg.regions.grid import Grid
from mrfseg.regions.merging import merge
from mrfseg.regions.splitting import split
from mrfseg.settings.method import Settings

ROUNDS = 20  # the default limit, on patches and again on sites
TOLERANCE = 0.003  # nats a site: a round that gains less is the last
CORE = 0.4  # with a fixed number of regions, this share of each keeps its proposed label
BAND = 2  # how far a boundary may move in one round on sites
MISFIT = 4  # edges' weight: a site that another model suits so much better is free to move


class Problem(NamedTuple):
    """The energy of one image."""

    sites: Energy[Grid]
    patches: Ints  # each site's patch
    coarse: Energy[Graph]  # the same energy, over patches
    guide: Energy[Graph]  # over patches too, for proposals: it all but ignores blurred edges


@dataclass
class RegionSearch:
    """One minimisation. Each state that `run` yields has no more energy than the one before."""

    problem: Problem
    settings: Settings
    count: int | None = None  # the number of regions, if that is fixed
    converged: bool = True

    def run(self) -> Iterator[State]:
        """Yield states on patches, and last on sites."""
        sites, patches, coarse, guide = self.problem
        proposals = (coarse.state(propose(guide, self.count)) for propose in self._proposers())
        start = min(proposals, key=lambda one: (len(one.models) < (self.count or 0), one.energy))
        unpinned = ~self._pinned(start, CORE)
        rough = [start, *self._descend(coarse, start, lambda _: unpinned)]
        yield from rough
        loose = ~self._pinned(rough[-1], 0)[patches]
        start = rough[-1]._replace(labels=rough[-1].labels[patches])
        yield from self._descend(sites, start, lambda state: loose & _doubtful(sites, state))

    def _proposers(self) -> list[Callable[[Energy, int | None], Ints]]:
        if self.settings.solver == "split":
            return [split]
        # Tissues shade into each other, and merging alone can run from one into the next.
        return [merge, split] if self.settings.regions == "tissues" else [merge]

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
            if before - state.energy < TOLERANCE * len(self.problem.patches):
                return
        self.converged = False

    def _pinned(self, state: State, share: float) -> Bools:
        """Return each region's most typical patches, which hold a fixed number of them in use."""
        pinned = np.zeros(len(state.labels), bool)
        if self.count:
            costs = self.problem.coarse.costs(state.models)
            for label in range(len(state.models)):
                own = np.flatnonzero(state.labels == label)
                rival = np.delete(costs[own], label, axis=1).min(axis=1, initial=np.inf)
                typical = own[np.argsort(costs[own, label] - rival, kind="stable")]
                pinned[typical[: 1 + int(share * len(own))]] = True
        return pinned


def _doubtful(sites: Energy[Grid], state: State) -> Bools:
    """Return the sites near a boundary, and those that look unlike their region."""
    misfit = state.models - state.models.min(axis=0) > MISFIT * sites.graph.mean_weight()
    doubtful = near_cut(sites.graph, state.labels, BAND)

    def add_unlike(start: int, stop: int) -> None:
        part = slice(start, stop)
        doubtful[part] |= misfit.take(state.labels[part] * misfit.shape[1] + sites.content[part])

    parallel(add_unlike, spans(len(doubtful)))
    return doubtful


def _merged(energy: Energy, state: State) -> State:
    """Propose one model for regions that look alike, and take it if the energy falls."""
    groups = merge(energy.grouped(state.labels))
    if groups.max() + 1 == len(state.models):
        return state
    merged = energy.state(groups[state.labels])
    return merged if merged.energy < state.energy else state
