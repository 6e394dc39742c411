"""Alpha-expansion and alpha-beta swap (Boykov, Veksler and Zabih 2001)."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Indices, Ints
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.costs import labels_within
from mrfseg.mrf.model import has_label_costs, label_cost
from mrfseg.mrf.pairwise import Pairwise, clear_margin, weight
from mrfseg.mrf.solvers.cut import LIST, Move, best_move, pair_terms, site_terms
from mrfseg.mrf.solvers.reduction import on_free_sites
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps
from mrfseg.settings.method import SolverSettings

# Up to this many free sites, expansion is thorough. Beyond it, a move that comes round again
# is offered only within NEAR_STEPS steps of what has changed since.
SMALL, NEAR_STEPS = 1 << 15, 2

# From the labels and the sites that may change, to those that have a choice and their two choices.
Offer = Callable[[Ints, Bools], tuple[Indices, Any, Any]]


@on_free_sites
def expansion(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """For each label in turn, let any sites take it at once.

    Small problems also let each label retreat. No expansion can remove a thin layer of one label
    that should go half to either side, as grey matter between CSF and white matter often should.
    """
    every, clear = list(range(model.costs.shape[1])), clear_margin(model)
    if len(every) > 3:  # the commonest first, or rare labels take sites only to lose them again
        every = np.argsort(-np.bincount(labels, minlength=len(every)), kind="stable").tolist()
    # In no optimum is a site's label dearer than its cheapest by more than `clear`.
    takers = labels_within(model.costs, np.inf if has_label_costs(model) else clear)
    offers: list[Offer] = [partial(_expand, takers[alpha], alpha) for alpha in every]
    if len(labels) <= SMALL:
        offers += [partial(_retreat, model.costs, alpha) for alpha in every]
    return _cycle(model, labels, offers, clear, nearby=len(labels) > SMALL)


@on_free_sites
def swap(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """For each two labels in turn, share their sites between them anew."""
    offers = [partial(_swap, *pair) for pair in combinations(range(model.costs.shape[1]), 2)]
    return _cycle(model, labels, offers, clear_margin(model))


def _expand(takers: Bools, alpha: int, labels: Ints, offered: Bools) -> tuple[Indices, Ints, int]:
    sites = np.flatnonzero(offered & takers & (labels != alpha))
    return sites, labels.take(sites), alpha


def _retreat(costs: Floats, alpha: int, labels: Ints, offered: Bools) -> tuple[Indices, int, Ints]:
    sites = np.flatnonzero(offered & (labels == alpha))
    others = np.where(np.arange(costs.shape[1]) == alpha, np.inf, costs[sites])
    return sites, alpha, others.argmin(axis=1)


def _swap(alpha: int, beta: int, labels: Ints, offered: Bools) -> tuple[Indices, int, int]:
    return np.flatnonzero(offered & ((labels == alpha) | (labels == beta))), alpha, beta


def _cycle(
    model: Pairwise, labels: Ints, offers: Sequence[Offer], clear: float, nearby: bool = False
) -> Sweeps:
    """Make the best move of each offer in turn, until a whole round of them gains nothing."""
    move = Move(labels.copy(), labels.copy())
    disturbed_at, everywhere = np.zeros(len(labels), np.int32), np.ones(len(labels), bool)
    step = last_change = 0
    while step == 0 or last_change > step - len(offers) + 1:
        gain = 0.0
        for offer in offers:
            step += 1
            since = step - len(offers)  # the step at which it was last offered
            if 0 < since >= last_change:
                break
            offered = disturbed_at > since if nearby and since > 0 else everywhere
            sites = _propose(model, labels, move, offer, offered, clear)
            parts = [(sites[start:stop],) for start, stop in spans(len(sites), LIST)]
            fall = sum(parallel(partial(_gain, model, labels, move.first), parts))
            fall += _label_gain(model, labels, move.first)
            if fall > 1e-7 * min(clear, 1):  # never a tie, or moves would undo each other for ever
                labels[sites] = move.first[sites]
                gain, last_change = gain + fall, step
                if nearby:
                    _disturb(model.lattice.neighbours, sites, disturbed_at, step)
            move.first[sites] = move.second[sites] = labels[sites]
        yield Sweep(gain)


def _propose(
    model: Pairwise, labels: Ints, move: Move, offer: Offer, offered: Bools, clear: float
) -> Indices:
    """Put the best labels of an offer into `move`, and return where they differ from `labels`."""
    refunds = np.zeros_like(model.label_costs)
    if has_label_costs(model):
        whole = Move(labels.copy(), labels.copy())
        _pose(whole, *offer(labels, np.ones_like(offered)))
        refunds = np.where(_least_loss(model, whole) < model.label_costs, model.label_costs, 0)
        offered = offered | (refunds[labels] > 0)
    sites = _pose(move, *offer(labels, offered))
    best_move(model, move, sites, refunds, clear)
    return np.flatnonzero(move.first != labels)


def _pose(move: Move, sites: Indices, first: Any, second: Any) -> Indices:
    move.first[sites], move.second[sites] = first, second
    return sites


def _label_gain(model: Pairwise, labels: Ints, proposal: Ints) -> float:
    if not has_label_costs(model):
        return 0.0
    return label_cost(model, labels) - label_cost(model, proposal)


@kernel
def _disturb(neighbours: Ints, sites: Indices, disturbed_at: Ints, step: int) -> None:
    """Write `step` at the sites that are within NEAR_STEPS steps of these."""
    queue, done, listed = np.empty(len(neighbours) + 1, np.int32), 0, len(sites)
    for place, site in enumerate(sites):
        queue[place], disturbed_at[site] = site, step
    for _ in range(NEAR_STEPS):
        ring, done = queue[done:listed], listed
        for site in ring:
            for direction in range(neighbours.shape[1]):
                other = neighbours[site, direction]
                other = queue[listed] = other if other >= 0 else site
                listed += disturbed_at[other] != step
                disturbed_at[other] = step


@kernel
def _least_loss(model: Pairwise, move: Move) -> Doubles:
    """Return for each label the least that giving it up adds to the other terms of the energy.

    Where that is no less than the label's cost, the cut need not know of the cost.
    """
    neighbours = model.lattice.neighbours
    loss = np.zeros(model.costs.shape[1])
    for site in range(len(neighbours)):
        label = move.first[site]
        loss[label] += site_terms(model, move, site)[0] if label != move.second[site] else np.inf
        for direction in range(neighbours.shape[1]):
            if (
                neighbours[site, direction] >= 0
                and move.first[neighbours[site, direction]] != label
            ):
                loss[label] -= pair_terms(model, move, site, direction)[1]
    return loss


@kernel
def _gain(model: Pairwise, old: Ints, new: Ints, sites: Indices) -> float:
    """Return the fall in the data and pair terms from `old` to `new`, which differ at `sites`."""
    directions = model.lattice.neighbours.shape[1]
    gain = 0.0
    for site in sites:
        gain += np.float64(model.costs[site, old[site]]) - model.costs[site, new[site]]
        for direction in range(directions):
            other = model.lattice.neighbours[site, direction]
            if other > site or (other >= 0 and old[other] == new[other]):
                side = int(other > site)
                before = np.float64(model.tables[side, old[site], old[other]])
                fall = before - model.tables[side, new[site], new[other]]
                gain += weight(model.weights, site, direction) * fall
    return gain
