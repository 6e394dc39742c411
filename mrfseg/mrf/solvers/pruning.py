"""Label costs for the solvers that see only a neighbourhood at a time."""

from collections import deque
from itertools import islice

import numpy as np

from mrfseg._arrays import Bools, Ints
from mrfseg.mrf.model import energy
from mrfseg.mrf.pairwise import Pairwise, clear_margin
from mrfseg.mrf.solvers.local import icm
from mrfseg.mrf.solvers.reduction import PairwiseSolver
from mrfseg.mrf.solvers.sweeps import Sweep, Sweeps
from mrfseg.settings.method import SolverSettings


def with_label_costs(
    solver: PairwiseSolver, model: Pairwise, labels: Ints, settings: SolverSettings
) -> Sweeps:
    """Run `solver` on the labels in use, then try doing without each; repeat while that gains.

    Each round is one sweep, and stands only if the whole energy falls.
    """
    least = energy(model, labels)
    dropped = True
    while dropped:
        before, dropped = least, False
        trial = labels.copy()
        sweeps = solver(_restricted(model, _used(model, labels)), trial, settings)
        deque(islice(sweeps, settings.sweeps), maxlen=0)
        least = _keep_if_lower(model, labels, trial, least)

        sizes = np.bincount(labels, minlength=len(model.label_costs))
        for label in np.argsort(sizes, kind="stable"):
            allowed = _used(model, labels)
            if allowed[label] and model.label_costs[label] and allowed.sum() > 1:
                allowed[label] = False
                trial = _without(_restricted(model, allowed), labels, label)
                least, last = _keep_if_lower(model, labels, trial, least), least
                dropped |= least < last
        yield Sweep(before - least)


def _used(model: Pairwise, labels: Ints) -> Bools:
    """Return the labels that add no cost: those in use, and the free ones."""
    return (np.bincount(labels, minlength=len(model.label_costs)) > 0) | (model.label_costs == 0)


def _restricted(model: Pairwise, allowed: Bools) -> Pairwise:
    """Return the model without label costs, in which only `allowed` labels are worth taking."""
    prohibitive = model.costs.max(axis=1, keepdims=True) + 4 * clear_margin(model) + 1
    costs = np.where(allowed, model.costs, prohibitive)
    return model._replace(costs=costs, label_costs=np.zeros_like(model.label_costs))


def _without(model: Pairwise, labels: Ints, label: int) -> Ints:
    """Return labels in which the sites of `label` have taken their next best."""
    trial, orphans = labels.copy(), labels == label
    trial[orphans] = model.costs[orphans].argmin(axis=1)
    deque(icm(model, trial), maxlen=0)
    return trial


def _keep_if_lower(model: Pairwise, labels: Ints, trial: Ints, least: float) -> float:
    reached = energy(model, trial)
    if reached < least:
        labels[:] = trial
    return min(reached, least)
