"""The cross-entropy method on one block of sites, with the samples side by side in lanes.

While a block is open, `labels` points each of its sites at a row of samples. Rows 0 to K - 1
hold the K labels themselves, so the model reads open and closed sites alike.
"""

import math
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools, Floats, Ints, Labels
from mrfseg.errors import InputError
from mrfseg.jit.kernels import inline
from mrfseg.jit.lanes import count, lowest, where
from mrfseg.jit.samples import WIDE, Wide, load, spread, store
from mrfseg.mrf.model import Model, prior
from mrfseg.mrf.solvers.conditionals import readers, wake_around
from mrfseg.mrf.solvers.local import ROUNDING
from mrfseg.mrf.solvers.sweeps import random_bits
from mrfseg.settings.method import SolverSettings

NOISE = (
    1 << 13
)  # random bytes below 255; each site's samples start at a fresh random place among them
MAX_SAMPLE_BYTES = 2 << 30


class Sampling(NamedTuple):
    """The parameters of the method. The defaults are the paper's."""

    groups: int  # N, in groups of WIDE samples
    elite: int  # rho * N
    smoothing: float
    noise: Labels  # (NOISE + WIDE,)
    rounds: int = 1000  # the most levels
    patience: int = 3  # stop once the level has stayed the same this many times
    shared: int = 0  # in so many first rounds, all sites of a sample share one random draw
    cautious: bool = False  # a block changes only if a sample beats it


class Sites(NamedTuple):
    """The state of all sites."""

    labels: Ints
    awake: Bools  # set around each site that changes
    listed: Bools  # scratch space, left all false


class Block(NamedTuple):
    """Room for one thread's open block of up to r sites."""

    sites: Ints  # (r,)
    choices: Labels  # (r, choices): the labels that each site may take
    probabilities: Floats  # (r, choices): the sampling distribution v; the last takes the rest
    old: Ints  # (r,): the labels before
    best: Ints  # (r,): the best sample so far
    owners: Ints  # the sites whose terms read the block
    samples: Labels  # (groups, labels + r, WIDE)
    energies: Floats  # (groups * WIDE,)
    elite: Labels  # (groups * WIDE,)


def new_sampling(
    settings: SolverSettings,
    size: int,
    random: np.random.Generator,
    samples: int,
    rho: float,
    smoothing: float,
) -> Sampling:
    """Return the parameters for blocks of `size` sites: the settings', or else those given."""
    samples = settings.iceps_samples * size if settings.iceps_samples else samples
    if samples * size > MAX_SAMPLE_BYTES:
        raise InputError(
            f"{samples} samples of a block of {size} sites need over 2 GB; "
            "lower iceps-block or iceps-samples"
        )
    groups = math.ceil(samples / WIDE)
    elite = math.ceil((settings.iceps_rho or rho) * groups * WIDE)
    noise = random.permutation((np.arange(NOISE + WIDE) % 255).astype(np.uint8))
    return Sampling(groups, elite, settings.iceps_smoothing or smoothing, noise)


def new_block(model: Model, size: int, choices: int, sampling: Sampling) -> Block:
    """Return room for a block of `size` sites."""
    labels = model.costs.shape[1]
    samples = np.zeros((sampling.groups, labels + size, WIDE), np.uint8)
    samples[:, :labels] = np.arange(labels)[:, None]
    sites, old, best = np.empty((3, size), np.int32)
    owners = np.empty(size * (model.lattice.neighbours.shape[1] + 1) + 1, np.int32)
    probabilities = np.empty((size, choices), np.float32)
    offered = np.tile(np.arange(choices).astype(np.uint8), (size, 1))
    energies = np.empty(sampling.groups * WIDE, np.float32)
    return Block(
        sites,
        offered,
        probabilities,
        old,
        best,
        owners,
        samples,
        energies,
        np.empty_like(energies, "u1"),
    )


@inline
def search(
    model: Model, state: Sites, block: Block, size: int, sampling: Sampling, seed: int
) -> float:
    """Give the first `size` sites of `block` the best of all samples, and return the gain.

    The distribution moves towards each round's elite, until their level stands still.
    """
    owners = _open(model, state, block, size)
    before = least = level = np.float32(np.inf)
    stale = 0
    for turn in range(sampling.rounds):
        _sample(model, block, size, sampling, random_bits(seed, turn), turn < sampling.shared)
        if turn == 0:  # the present labels stand in for sample 0, so that both are summed alike
            block.energies[0] = 0
            for slot in range(size):
                block.samples[0, model.costs.shape[1] + slot, 0] = block.old[slot]
        _add_priors(model, state, block, owners, sampling)
        if turn == 0:
            before, block.energies[0] = block.energies[0], np.inf
            least = np.float32(before - 8 * ROUNDING * abs(before)) if sampling.cautious else least
        least = _keep_best(block, size, sampling, least)
        previous, level = level, _elite(block, sampling)
        stale = 0 if level != previous else stale + 1
        if stale >= sampling.patience:
            break
        _update(block, size, sampling)
    return float(before - least) if _close(model, state, block, size) else 0.0


@inline
def _add_priors(model: Model, state: Sites, block: Block, owners: int, sampling: Sampling) -> None:
    """Add to each sample's energy the terms that read the block."""
    for group in range(sampling.groups):
        view = Wide(state.labels, block.samples[group])
        total = load(block.energies, group * WIDE, WIDE)
        for owner in range(owners):
            total += prior(model, view, block.owners[owner])
        store(block.energies, group * WIDE, total)


@inline
def _open(model: Model, state: Sites, block: Block, size: int) -> int:
    """Point the block's sites at their samples, and return how many terms read them."""
    for slot in range(size):
        block.old[slot] = block.best[slot] = state.labels[block.sites[slot]]
        state.labels[block.sites[slot]] = model.costs.shape[1] + slot
    return _list_owners(model, block, size, state.listed)


@inline
def _close(model: Model, state: Sites, block: Block, size: int) -> bool:
    """Give the block's sites their best labels, and return whether any changed."""
    changed = False
    for slot in range(size):
        state.labels[block.sites[slot]] = block.best[slot]
        if block.best[slot] != block.old[slot]:
            changed = state.awake[block.sites[slot]] = True
            wake_around(model, block.sites[slot], state.awake)
    return changed


@inline
def _elite(block: Block, sampling: Sampling) -> np.float32:
    """Mark the best rho N samples, and return their level: the highest energy among them."""
    level = _next_level(block, sampling, np.float32(-np.inf))
    while _mark_elite(block, sampling, level) < sampling.elite:
        level = _next_level(block, sampling, level)
    return level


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
def _sample(
    model: Model, block: Block, size: int, sampling: Sampling, seed: int, shared: bool
) -> None:
    """Draw every sample, and set its energy to its data cost above the old labels'."""
    first = model.costs.shape[1]
    for group in range(sampling.groups):
        total = spread(0.0, WIDE)
        for slot in range(size):
            site = block.sites[slot]
            base = model.costs[site, block.old[slot]]
            draw = random_bits(seed, group * size + (0 if shared else slot))
            chance = load(sampling.noise, draw % NOISE, WIDE)
            label = block.choices[slot, 0]
            drawn = load(block.samples, label * WIDE, WIDE)
            cost = spread(model.costs[site, label] - base, WIDE)
            below = np.float32(0.5)
            for choice in range(1, block.choices.shape[1]):
                below += block.probabilities[slot, choice - 1] * np.float32(255)
                above, label = chance >= np.uint8(below), block.choices[slot, choice]
                drawn = where(above, label, drawn)
                cost = where(above, model.costs[site, label] - base, cost)
            store(block.samples[group], (first + slot) * WIDE, drawn)
            total += cost
        store(block.energies, group * WIDE, total)


@inline
def _next_level(block: Block, sampling: Sampling, level: np.float32) -> np.float32:
    """Return the least energy above `level`."""
    least = np.float32(np.inf)
    for group in range(sampling.groups):
        energies = load(block.energies, group * WIDE, WIDE)
        least = min(least, lowest(where(energies > level, energies, np.inf)))
    return least


@inline
def _mark_elite(block: Block, sampling: Sampling, level: np.float32) -> int:
    """Mark and count the samples at or below `level`; past the last level, all of them."""
    marked = 0
    for group in range(sampling.groups):
        elite = ~(load(block.energies, group * WIDE, WIDE) > level)
        store(block.elite, group * WIDE, elite)
        marked += count(elite)
    return marked


@inline
def _keep_best(block: Block, size: int, sampling: Sampling, least: np.float32) -> np.float32:
    """Remember the best sample if its energy is below `least`, and return the lower."""
    energy, first = (
        _next_level(block, sampling, np.float32(-np.inf)),
        block.samples.shape[1] - len(block.sites),
    )
    if energy < least:
        sample = 0
        while block.energies[sample] != energy:
            sample += 1
        for slot in range(size):
            block.best[slot] = block.samples[sample // WIDE, first + slot, sample % WIDE]
    return min(energy, least)


@inline
def _update(block: Block, size: int, sampling: Sampling) -> None:
    """Move the distribution towards the labels' frequencies among the elite (equation 3).

    v <- (1 - smoothing) v + smoothing * (the share of the elite that has the label)
    """
    first = block.samples.shape[1] - len(block.sites)
    members = 0
    for group in range(sampling.groups):
        members += count(load(block.elite, group * WIDE, WIDE) != 0)
    share, kept = np.float32(sampling.smoothing / members), np.float32(1 - sampling.smoothing)
    for group in range(sampling.groups):
        elite = load(block.elite, group * WIDE, WIDE) != 0
        for slot in range(size):
            drawn = load(block.samples[group], (first + slot) * WIDE, WIDE)
            for choice in range(block.choices.shape[1] - 1):
                votes = np.float32(count(elite & (drawn == block.choices[slot, choice])))
                block.probabilities[slot, choice] = (
                    kept * block.probabilities[slot, choice] + share * votes
                )
        kept = np.float32(1)
