"""Alpha-expansion and alpha-beta swap (Boykov, Veksler and Zabih 2001)."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Indices, Ints
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.model import has_label_costs, label_cost
from mrfseg.mrf.pairwise import Pairwise, clear_margin, weight
from mrfseg.mrf.solvers.cut import Move, best_move, pair_terms, site_terms
from mrfseg.mrf.solvers.reduction import on_free_sites
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps, wake
from mrfseg.settings.method import SolverSettings

# Up to this many free sites, expansion is thorough. Beyond it, a move that comes round again
# is offered only within NEAR_STEPS steps of what has changed since.
SMALL, NEAR_STEPS = 1 << 15, 2

# From the present labels and the sites that may change, to each site's two choices.
Offer = Callable[[Ints, Bools], Move]


@on_free_sites
def expansion(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """For each label in turn, let any sites take it at once.

    Small problems also let each label retreat. No expansion can remove a thin layer of one label
    that should go half to either side, as grey matter between CSF and white matter often should.
    """
    every = np.arange(model.costs.shape[1], dtype=np.int32)
    if len(every) > 3:  # the commonest first, or rare labels take sites only to lose them again
        every = every[np.argsort(-np.bincount(labels, minlength=len(every)), kind="stable")]
    offers = [partial(_expand, alpha) for alpha in every]
    if len(labels) > SMALL:
        return _cycle(model, labels, offers, nearby=True)
    return _cycle(
        model, labels, offers + [partial(_retreat, model.costs, alpha) for alpha in every]
    )


@on_free_sites
def swap(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """For each two labels in turn, share their sites between them anew."""
    pairs = combinations(np.arange(model.costs.shape[1], dtype=np.int32), 2)
    return _cycle(model, labels, [partial(_swap, *pair) for pair in pairs])


def _expand(alpha: np.int32, labels: Ints, offered: Bools) -> Move:
    return Move(labels.copy(), labels + offered * (alpha - labels))


def _retreat(costs: Floats, alpha: np.int32, labels: Ints, offered: Bools) -> Move:
    leaving, second = offered & (labels == alpha), labels.copy()
    others = np.where(np.arange(costs.shape[1]) == alpha, np.inf, costs[leaving])
    second[leaving] = others.argmin(axis=1)
    return Move(labels.copy(), second)


def _swap(alpha: np.int32, beta: np.int32, labels: Ints, offered: Bools) -> Move:
    either = offered & ((labels == alpha) | (labels == beta))
    return Move(np.where(either, alpha, labels), np.where(either, beta, labels))


def _cycle(model: Pairwise, labels: Ints, offers: Sequence[Offer], nearby: bool = False) -> Sweeps:
    """Make the best move of each offer in turn, until a whole round of them gains nothing."""
    changed_at = np.zeros(len(labels), np.int32)
    everywhere, clear = np.ones(len(labels), bool), clear_margin(model)
    step = last_change = 0
    while step == 0 or last_change > step - len(offers) + 1:
        gain = 0.0
        for offer in offers:
            step += 1
            offered = everywhere
            if step > len(offers) and last_change <= step - len(offers):
                break
            if step > len(offers) and nearby:
                offered = _near(model.lattice.neighbours, changed_at > step - len(offers))
            proposal = _propose(model, labels, offer, offered, clear)
            sites = np.flatnonzero(proposal != labels)
            parts = [(sites[start:stop],) for start, stop in spans(len(sites), 1 << 13)]
            fall = sum(parallel(partial(_gain, model, labels, proposal), parts))
            fall += _label_gain(model, labels, proposal)
            if fall > 1e-7 * min(clear, 1):  # never a tie, or moves would undo each other for ever
                labels[sites] = proposal[sites]
                changed_at[sites] = last_change = step
                gain += fall
        yield Sweep(gain)


def _propose(model: Pairwise, labels: Ints, offer: Offer, offered: Bools, clear: float) -> Ints:
    refunds = np.zeros_like(model.label_costs)
    if has_label_costs(model):
        loss = _least_loss(model, offer(labels, np.ones_like(offered)))
        refunds = np.where(loss < model.label_costs, model.label_costs, 0)
        offered = offered | (refunds[labels] > 0)
    return best_move(model, offer(labels, offered), refunds, clear)


def _label_gain(model: Pairwise, labels: Ints, proposal: Ints) -> float:
    if not has_label_costs(model):
        return 0.0
    return label_cost(model, labels) - label_cost(model, proposal)


def _near(neighbours: Ints, marked: Bools) -> Bools:
    """Return the sites within NEAR_STEPS steps of a marked one."""
    for _ in range(NEAR_STEPS):
        inner, marked = marked, marked.copy()
        parallel(partial(_widen, neighbours, inner, marked), spans(len(marked)))
    return marked


@kernel
def _widen(neighbours: Ints, inner: Bools, marked: Bools, start: int, stop: int) -> None:
    for site in range(start, stop):
        if inner[site]:
            wake(neighbours, site, marked)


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
            if move.first[max(neighbours[site, direction], 0)] != label:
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
