"""What one site's label does to the energy, given all other labels. It takes only energies."""

from functools import partial
from typing import Any

import numpy as np

from mrfseg._arrays import Bools, Floats, Indices, Ints, Labels
from mrfseg.jit.kernels import inline, kernel
from mrfseg.jit.samples import NARROW, Narrow, load, store
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.model import Model, prior
from mrfseg.mrf.pairwise import is_pairwise
from mrfseg.mrf.solvers.sweeps import wake

PROBES = 512  # sites that tell a model's scale. More would cost a slice as much as solving it.


@inline
def readers(model: Model) -> int:
    """Return how many of a site's directions, from the first, lead to terms that read it."""
    directions = model.lattice.neighbours.shape[1]
    return directions // 2 if is_pairwise(model) else directions


@inline
def wake_around(model: Model, site: int, awake: Bools) -> None:
    """Mark every site that shares a term with `site`."""
    neighbours = model.lattice.neighbours
    wake(neighbours, site, awake)
    if not is_pairwise(model):
        for direction in range(neighbours.shape[1]):
            if neighbours[site, direction] >= 0:
                wake(neighbours, neighbours[site, direction], awake)


@inline
def _terms_around(model: Model, labels: Any, site: int) -> Any:
    """Return the sum of the terms that read a site."""
    total = 0.0
    for direction in range(-1, readers(model)):
        owner = site if direction < 0 else model.lattice.neighbours[site, direction]
        if owner >= 0:
            total += prior(model, labels, owner)
    return total


def new_shortlist(model: Model) -> tuple[Labels, Labels, Floats]:
    """Return room for `price`: a table for `Narrow`, its last rows as a list, and their priors."""
    count = model.costs.shape[1]
    table = np.zeros((count + count // NARROW + 1, NARROW), np.uint8)
    table[:count] = np.arange(count)[:, None]
    return table, table[count:].ravel(), np.empty(table[count:].size, np.float32)


@inline
def price(
    model: Model, labels: Ints, site: int, most: np.float32, room: tuple[Labels, Labels, Floats]
) -> int:
    """List a site's label, then the others that cost at most `most`, and return how many.

    Each gets the sum of the terms around, by pointing the site at the list's rows in turn.
    """
    table, shortlist, priors = room
    count, own = model.costs.shape[1], labels[site]
    store(shortlist, 0, load(table, own * NARROW, NARROW))
    listed = 1
    for label in range(count):
        shortlist[listed] = label
        listed += (model.costs[site, label] <= most) & (label != own)
    shortlist[listed] = own
    for row in range((listed + NARROW - 1) // NARROW):
        labels[site] = count + row
        store(priors, row * NARROW, _terms_around(model, Narrow(labels, table), site))
    labels[site] = own
    return listed


def some(sites: Indices) -> Indices:
    """Return up to PROBES of these sites, from all over."""
    return sites[:: len(sites) // PROBES + 1].copy()


def swings(model: Model, labels: Ints, sites: Indices) -> Floats:
    """Return what each label adds to the prior at some sites, if all neighbours had the site's."""
    changes = np.empty((len(sites), model.costs.shape[1]), np.float32)
    _swings(model, labels, sites, changes)
    return changes


def measured_reach(model: Model, labels: Ints) -> float:
    """Return the most that a label moves the prior, at the sites whose own terms are dearest."""
    size = len(labels) // PROBES + 1
    sites = np.arange(0, len(labels), size)
    parallel(partial(_dearest, model, labels, size, sites), spans(len(sites), 1 + 2**16 // size))
    return float(np.ptp(swings(model, labels, sites), axis=1).max())


@kernel
def _dearest(model: Model, labels: Ints, size: int, sites: Indices, start: int, stop: int) -> None:
    """Replace each of some sites by the dearest among the `size` that start with it."""
    for row in range(start, stop):
        most = -np.inf
        for site in range(sites[row], min(sites[row] + size, len(labels))):
            term = prior(model, labels, site)
            if term > most:
                sites[row], most = site, term


@kernel
def _swings(model: Model, labels: Ints, sites: Indices, changes: Floats) -> None:
    neighbours = model.lattice.neighbours
    saved, terms = np.empty(neighbours.shape[1], np.int32), np.empty(changes.shape[1])
    for row, site in enumerate(sites):
        own = labels[site]
        for direction, other in enumerate(neighbours[site]):
            saved[direction] = labels[other]
        for other in neighbours[site]:
            labels[other if other >= 0 else site] = own
        for label in range(len(terms)):
            labels[site] = label
            terms[label] = _terms_around(model, labels, site)
        for label in range(len(terms)):
            changes[row, label] = terms[label] - terms[own]
        for direction, other in enumerate(neighbours[site]):
            labels[other] = saved[direction]
        labels[site] = own
