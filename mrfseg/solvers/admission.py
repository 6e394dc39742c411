"""Which solvers a model admits."""

import numpy as np

from mrfseg.arrays import Floats
from mrfseg.errors import UsageError
from mrfseg.models.pairwise import Pairwise
from mrfseg.models.protocol import Model, has_label_costs
from mrfseg.settings.solver import ADMITS, SolverSettings, pick


def choose(model: Model, settings: SolverSettings) -> str:
    """Return the solver to run, or refuse the pairing with the solvers that would work."""
    if not isinstance(model, Pairwise):
        return pick(settings, "a higher-order energy", ADMITS["compound"])
    table, kind = model.tables[1], "label-cost" if has_label_costs(model) else "potts"
    unfit = {"split"}  # it refits the classes, so it runs above the solvers
    described = "an energy with label costs" if kind == "label-cost" else "a pairwise energy"
    if not _suits_expansion(table):
        unfit.add("expansion")
        described += " whose table is not a metric"
    if not _suits_swap(table):
        unfit.add("swap")
    if settings.solver == "split":
        raise UsageError("split needs an image: use it with segment and the label-cost model")
    return pick(settings, described, [name for name in ADMITS[kind] if name not in unfit])


def _suits_expansion(table: Floats) -> bool:
    """Return whether V(b, c) + V(a, a) <= V(b, a) + V(a, c) for all labels."""
    slack = 1e-6 * np.abs(table).max()
    return all(
        (table + table[a, a] <= table[:, a, None] + table[a] + slack).all()
        for a in range(len(table))
    )


def _suits_swap(table: Floats) -> bool:
    """Return whether V(a, a) + V(b, b) <= V(a, b) + V(b, a) for all labels."""
    same = table.diagonal()
    return bool((same[:, None] + same <= table + table.T).all())
