"""Iterated cross entropy with partition strategy (Wu and Chung): which blocks, and from where.

ICEPS asks the model for energies and nothing else.
"""

import math
from functools import partial
from itertools import count, product
from typing import NamedTuple

import numpy as np

from mrfseg.arrays import Bools, Floats, Ints, Labels
from mrfseg.errors import InputError
from mrfseg.jit import inline, kernel
from mrfseg.jit.samples import WIDE
from mrfseg.lattice import Lattice
from mrfseg.models.protocol import Model
from mrfseg.settings.solver import SolverSettings
from mrfseg.solvers.cross_entropy import NOISE, Block, Search, improve, new_block
from mrfseg.solvers.local import Conditionals
from mrfseg.solvers.sweeps import Sweep, Sweeps, over_slabs, random_bits

T = dict(size=16, rho=0.1, smoothing=0.7, rounds=6, patience=1, seed=0.3, join=0.6, heat=0.4, visits=2, overlap=1, cap=0.0)


class Doubt(NamedTuple):
    """Which sites are worth a search. The margins and the heat are energies."""

    energies: Floats  # (sites, labels): from `Conditionals`
    visits: Labels  # (sites,): how many more blocks each site may start
    seed: float  # a site starts a block if its second-best label is within this margin
    join: float  # and joins one within this margin
    heat: float  # the temperature of the first distribution
    overlap: int
    cap: float


def iceps(model: Model, labels: Ints, settings: SolverSettings) -> Sweeps:
    """After ICM, search blocks grown along doubtful sites until a few visits gain nothing."""
    random = np.random.default_rng(settings.seed)
    size = T["size"]
    noise = random.permutation(np.arange(NOISE + WIDE).astype(np.uint8))
    search = Search(T.get("groups", 1), math.ceil(T["rho"] * WIDE * T.get("groups", 1)), T["smoothing"], T["rounds"], T["patience"], noise)
    conditionals = Conditionals(model, labels)
    gain = conditionals.settle()
    swing = conditionals.swing()
    visits = np.full(len(labels), T["visits"], np.uint8)
    doubt = Doubt(conditionals.energies, visits, T["seed"] * swing, T["join"] * swing, T["heat"] * swing, T["overlap"], T["cap"] * swing)
    listed = np.zeros(len(labels), bool)

    while visits.any() or conditionals.awake.any():
        seed = int(random.integers(2**62))
        taken = np.zeros(len(labels), bool)

        def work(start: int, stop: int) -> float:
            block = new_block(model, size, search)
            return _pass(model, labels, conditionals.awake, listed, taken, block, search, doubt, seed, start, stop)

        gain += over_slabs(work, model.lattice, random.random())
        np.putmask(visits, conditionals.awake, T["visits"])
        yield Sweep(gain + conditionals.sweep())
        gain = 0.0


@kernel
def _pass(model, labels, awake, listed, taken, block, search, doubt, seed, start, stop):
    gain = 0.0
    for site in range(start, stop):
        if doubt.visits[site] == 0 or taken[site]:
            continue
        if _margin(doubt, labels, site) >= doubt.seed:
            doubt.visits[site] = 0
            continue
        stream = seed + site
        size = _grow(model.lattice.neighbours, labels, listed, taken, block, doubt, site, start, stop, random_bits(stream, -1))
        if size > 1:
            gain += improve(model, labels, awake, listed, block, size, search, stream)
    return gain


@inline
def _margin(doubt: Doubt, labels: Ints, site: int) -> float:
    margin = np.float32(np.inf)
    for label in range(doubt.energies.shape[1]):
        margin = min(margin, doubt.energies[site, label] if label != labels[site] else margin)
    return margin


@inline
def _grow(neighbours, labels, listed, taken, block, doubt, site, start, stop, turn):
    block.sites[0] = site
    listed[site] = True
    size, done = 1, 0
    directions = neighbours.shape[1]
    while done < size < len(block.sites):
        for step in range(directions):
            other = neighbours[block.sites[done], step if turn & 1 else directions - 1 - step]
            if start <= other < stop and not listed[other] and (doubt.overlap or not taken[other]) and size < len(block.sites) and _margin(doubt, labels, other) < doubt.join:
                block.sites[size] = other
                listed[other] = True
                size += 1
        done += 1
        turn >>= 1
    for slot in range(size):
        member = block.sites[slot]
        listed[member] = False
        doubt.visits[member] -= (doubt.visits[member] > 0) & ~taken[member]
        taken[member] = True
        total = np.float32(0)
        for label in range(block.odds.shape[1]):
            excess = (doubt.energies[member, label] - (doubt.cap if label != labels[member] else 0)) / doubt.heat
            block.odds[slot, label] = math.exp(-np.float32(max(excess, -10))) if excess < 8 else 0
            total += block.odds[slot, label]
        for label in range(block.odds.shape[1]):
            block.odds[slot, label] /= total
    return size
