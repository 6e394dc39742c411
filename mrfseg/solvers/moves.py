"""Alpha-expansion and alpha-beta swap (Boykov, Veksler and Zabih 2001)."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mrfseg.arrays import Bools, Doubles, Ints
from mrfseg.jit.graph import kernel
from mrfseg.models.pairwise import Pairwise, clear_margin, weight
from mrfseg.models.protocol import has_label_costs, label_cost
from mrfseg.settings.solver import SolverSettings
from mrfseg.solvers.cut import Move, best_move, pair_terms, site_terms
from mrfseg.solvers.reduction import on_free_sites
from mrfseg.solvers.sweeps import Sweep, Sweeps

# A move that comes round again is offered this many steps around what has changed since,
REACH = 2
# or to every site, if there are no more than this.
WHOLE = 1 << 15


@on_free_sites
def expansion(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """For each label in turn, let any sites take it at once."""
    every = np.arange(model.costs.shape[1], dtype=np.int32)
    return _cycle(model, labels, [Move(every, np.full_like(every, alpha)) for alpha in every])


@on_free_sites
def swap(model: Pairwise, labels: Ints, settings: SolverSettings) -> Sweeps:
    """For each two labels in turn, share their sites between them anew."""
    every = np.arange(model.costs.shape[1], dtype=np.int32)
    pairs = combinations(every, 2)
    moves = [Move(np.where(every == b, a, every), np.where(every == a, b, every)) for a, b in pairs]
    return _cycle(model, labels, moves)


def _cycle(model: Pairwise, labels: Ints, moves: Sequence[Move]) -> Sweeps:
    """Repeat `moves`, each a pair of choices for every present label, until none gains."""
    changed_at = np.zeros(len(labels), np.int32)
    clear = clear_margin(model)
    step, gain = 0, 1.0
    while gain:
        gain = 0.0
        for choices in moves:
            step += 1
            offered = changed_at > (step - len(moves) if step > len(moves) else -1)
            if not offered.any():
                continue
            if len(labels) <= WHOLE:
                offered[:] = True
            elif step > len(moves):
                _widen(model.lattice.neighbours, offered, REACH)
            proposal = _propose(model, labels, choices, offered, clear)
            sites = np.flatnonzero(proposal != labels)
            fall = _gain(model, labels, proposal, sites) + _label_gain(model, labels, proposal)
            if fall > 1e-7:  # never a tie, or moves would undo each other for ever
                labels[sites], changed_at[sites] = proposal[sites], step
                gain += fall
        yield Sweep(gain)


def _propose(
    model: Pairwise, labels: Ints, choices: Move, offered: Bools, clear: np.float32
) -> Ints:
    refunds = np.zeros_like(model.label_costs)
    if has_label_costs(model):
        whole = _offer(labels, choices, np.ones_like(offered))
        refunds = np.where(_least_loss(model, whole) < model.label_costs, model.label_costs, 0)
        offered |= refunds[labels] > 0
    return best_move(model, _offer(labels, choices, offered), refunds, clear)


def _label_gain(model: Pairwise, labels: Ints, proposal: Ints) -> float:
    if not has_label_costs(model):
        return 0.0
    return label_cost(model, labels) - label_cost(model, proposal)


@kernel
def _offer(labels: Ints, choices: Move, offered: Bools) -> Move:
    first, second = np.empty_like(labels), np.empty_like(labels)
    for site in range(len(labels)):
        label = labels[site]
        first[site] = choices.first[label] if offered[site] else label
        second[site] = choices.second[label] if offered[site] else label
    return Move(first, second)


@kernel
def _widen(neighbours: Ints, marked: Bools, steps: int) -> None:
    """Mark every site within `steps` of a marked one."""
    queue = np.empty(len(marked) + 1, np.int32)
    done = size = 0
    for site in range(len(marked)):
        queue[size] = site
        size += marked[site]
    for _ in range(steps):
        for index in range(done, size):
            done += 1
            for direction in range(neighbours.shape[1]):
                other = neighbours[queue[index], direction]
                queue[size] = other = other if other >= 0 else queue[index]
                size += not marked[other]
                marked[other] = True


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
def _gain(model: Pairwise, old: Ints, new: Ints, sites: Ints) -> float:
    """Return by how much the data and pair terms fall from `old` to `new`, which differ at `sites`."""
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
