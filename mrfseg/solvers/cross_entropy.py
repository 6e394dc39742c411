"""The cross-entropy method on one block of sites, with the samples side by side in lanes.

While a block is open, `labels` points each of its sites at a row of samples. Rows 0 to K - 1
hold the K labels themselves, so the model reads open and closed sites alike.
"""

import math
from typing import NamedTuple

import numpy as np

from mrfseg.arrays import Bools, Floats, Ints, Labels
from mrfseg.errors import InputError
from mrfseg.jit.graph import inline
from mrfseg.jit.lanes import count, lowest, where
from mrfseg.jit.samples import WIDE, Wide, load, spread, store
from mrfseg.models.protocol import Model, prior
from mrfseg.settings.solver import SolverSettings
from mrfseg.solvers.local import ROUNDING, readers, wake_around
from mrfseg.solvers.sweeps import random_bits

NOISE = 1 << 13  # random bytes; each site's samples start at a fresh random place among them
MAX_SAMPLE_BYTES = 2 << 30


class Search(NamedTuple):
    """The parameters of the method."""

    groups: int  # N, in groups of WIDE samples
    elite: int  # rho * N
    smoothing: float
    noise: Labels  # (NOISE + WIDE,)
    rounds: int = 5  # the most levels
    patience: int = 1  # stop once the level has stayed the same this many times
    # Change a block only if a sample beats it, and let all sites share their first draws: those
    # samples change many sites together, which independent ones hardly ever do.
    tuned: bool = True


class Field(NamedTuple):
    """The state of all sites."""

    labels: Ints
    awake: Bools  # set around each site that changes
    listed: Bools  # scratch space, left all false


class Block(NamedTuple):
    """Room for one thread's open block of up to r sites."""

    sites: Ints  # (r,)
    odds: Floats  # (r, labels): the sampling distribution v
    old: Ints  # (r,): the labels before
    best: Ints  # (r,): the best sample so far
    owners: Ints  # the sites whose terms read the block
    samples: Labels  # (groups, labels + r, WIDE)
    energies: Floats  # (groups * WIDE,)
    elite: Labels  # (groups * WIDE,)


def new_search(
    settings: SolverSettings,
    size: int,
    random: np.random.Generator,
    samples: int,
    rho: float,
    smoothing: float,
) -> Search:
    """Return the parameters for blocks of `size` sites: the settings', or else those given."""
    samples = settings.iceps_samples * size if settings.iceps_samples else samples
    if samples * size > MAX_SAMPLE_BYTES:
        raise InputError(
            f"{samples} samples of a block of {size} sites need over 2 GB; "
            "lower iceps-block or iceps-samples"
        )
    groups = math.ceil(samples / WIDE)
    elite = math.ceil((settings.iceps_rho or rho) * groups * WIDE)
    noise = random.permutation(np.arange(NOISE + WIDE).astype(np.uint8))
    return Search(groups, elite, settings.iceps_smoothing or smoothing, noise)


def new_block(model: Model, size: int, search: Search) -> Block:
    """Return room for a block of `size` sites."""
    labels = model.costs.shape[1]
    samples = np.zeros((search.groups, labels + size, WIDE), np.uint8)
    samples[:, :labels] = np.arange(labels)[:, None]
    sites, old, best = np.empty((3, size), np.int32)
    owners = np.empty(size * (model.lattice.neighbours.shape[1] + 1) + 1, np.int32)
    odds = np.empty((size, labels), np.float32)
    energies = np.empty(search.groups * WIDE, np.float32)
    return Block(sites, odds, old, best, owners, samples, energies, np.empty_like(energies, "u1"))


@inline
def improve(
    model: Model, field: Field, block: Block, size: int, search: Search, seed: int
) -> float:
    """Search the first `size` sites of `block` from `block.odds`, and return the gain."""
    labels, awake, listed = field
    first = model.costs.shape[1]
    owners = _list_owners(model, block, size, listed)
    for slot in range(size):
        block.old[slot] = block.best[slot] = labels[block.sites[slot]]
        labels[block.sites[slot]] = first + slot

    before = least = level = np.float32(np.inf)
    stale = 0
    for turn in range(search.rounds):
        _sample(model, block, size, search, random_bits(seed, turn), search.tuned and turn == 0)
        if turn == 0:  # the present labels are sample 0, so that both are summed alike
            block.energies[0] = 0
            for slot in range(size):
                block.samples[0, first + slot, 0] = block.old[slot]
        for group in range(search.groups):
            view = Wide(labels, block.samples[group])
            total = load(block.energies, group * WIDE, WIDE)
            for owner in range(owners):
                total += prior(model, view, block.owners[owner])
            store(block.energies, group * WIDE, total)
        if turn == 0:
            before, block.energies[0] = block.energies[0], np.inf  # never among the elite
            least = np.float32(before - 8 * ROUNDING * abs(before) if search.tuned else np.inf)

        floor = _next_level(block, search, np.float32(-np.inf))
        if floor < least:
            least = floor
            _keep_best(block, size, first, floor)
        if search.tuned and turn == 0:
            continue
        previous, level = level, floor
        while _mark_elite(block, search, level) < search.elite:
            level = _next_level(block, search, level)
        stale = 0 if level != previous else stale + 1
        if stale >= search.patience:
            break
        _update(block, size, search)

    changed = False
    for slot in range(size):
        labels[block.sites[slot]] = block.best[slot]
        if block.best[slot] != block.old[slot]:
            changed = awake[block.sites[slot]] = True
            wake_around(model, block.sites[slot], awake)
    return float(before - least) if changed else 0.0


@inline
def _list_owners(model: Model, block: Block, size: int, listed: Bools) -> int:
    owners = 0
    for slot in range(size):
        site = block.sites[slot]
        for direction in range(-1, readers(model)):
            owner = site if direction < 0 else model.lattice.neighbours[site, direction]
            owner = owner if owner >= 0 else site
            block.owners[owners] = owner
            owners += not listed[owner]
            listed[owner] = True
    for index in range(owners):
        listed[block.owners[index]] = False
    return owners


@inline
def _sample(model: Model, block: Block, size: int, search: Search, seed: int, shared: bool) -> None:
    """Draw every sample, and set its energy to its data cost above the old labels'."""
    first = model.costs.shape[1]
    for group in range(search.groups):
        total = spread(0.0, WIDE)
        for slot in range(size):
            site = block.sites[slot]
            base = model.costs[site, block.old[slot]]
            draw = random_bits(seed, group * size + (0 if shared else slot))
            chance = load(search.noise, draw % NOISE, WIDE)
            drawn = load(block.samples, 0, WIDE)
            cost = spread(model.costs[site, 0] - base, WIDE)
            below = np.float32(0.5)
            for label in range(1, first):
                below += block.odds[slot, label - 1] * np.float32(256)
                if below >= 256:
                    break
                above = chance >= np.uint8(below)
                drawn = where(above, np.uint8(label), drawn)
                cost = where(above, model.costs[site, label] - base, cost)
            store(block.samples[group], (first + slot) * WIDE, drawn)
            total += cost
        store(block.energies, group * WIDE, total)


@inline
def _next_level(block: Block, search: Search, level: np.float32) -> np.float32:
    """Return the least energy above `level`."""
    least = np.float32(np.inf)
    for group in range(search.groups):
        energies = load(block.energies, group * WIDE, WIDE)
        least = min(least, lowest(where(energies > level, energies, np.inf)))
    return least


@inline
def _mark_elite(block: Block, search: Search, level: np.float32) -> int:
    """Mark and count the samples at or below `level`; past the last level, all of them."""
    marked = 0
    for group in range(search.groups):
        elite = ~(load(block.energies, group * WIDE, WIDE) > level)
        store(block.elite, group * WIDE, elite)
        marked += count(elite)
    return marked


@inline
def _keep_best(block: Block, size: int, first: int, energy: np.float32) -> None:
    sample = 0
    while block.energies[sample] != energy:
        sample += 1
    for slot in range(size):
        block.best[slot] = block.samples[sample // WIDE, first + slot, sample % WIDE]


@inline
def _update(block: Block, size: int, search: Search) -> None:
    """Move the distribution towards the labels' frequencies among the elite (equation 3)."""
    first = block.odds.shape[1]
    members = 0
    for group in range(search.groups):
        members += count(load(block.elite, group * WIDE, WIDE) != 0)
    share, kept = np.float32(search.smoothing / members), np.float32(1 - search.smoothing)
    for group in range(search.groups):
        elite = load(block.elite, group * WIDE, WIDE) != 0
        for slot in range(size):
            drawn = load(block.samples[group], (first + slot) * WIDE, WIDE)
            for label in range(first):
                votes = np.float32(count(elite & (drawn == np.uint8(label))))
                block.odds[slot, label] = kept * block.odds[slot, label] + share * votes
        kept = np.float32(1)
