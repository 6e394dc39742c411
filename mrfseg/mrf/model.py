"""What solvers know of a model, and the one function that sums an energy."""

from functools import partial
from typing import Any, Protocol

import numpy as np

from mrfseg._arrays import Floats, Ints
from mrfseg.jit.kernels import kernel
from mrfseg.jit.samples import method
from mrfseg.jit.threads import parallel, spans
from mrfseg.mrf.lattice import Lattice
from mrfseg.mrf.pairwise import Pairwise


class Model(Protocol):
    """A named tuple of arrays and numbers that defines

    E(labels) = sum over sites of  costs[site, labels[site]] + prior(labels, site).
    """

    @property
    def costs(self) -> Floats:
        """Return the data costs, (sites, labels)."""

    @property
    def lattice(self) -> Lattice:
        """Return the sites and their neighbours."""

    def prior(self, labels: Any, site: int) -> Any:
        """Return the terms that `site` owns, which read only its own and its neighbours' labels.

        Solvers pass many labellings at once: `labels[site]` may be a number or lanes.
        """


prior = method("prior")


def energy_parts(model: Model, labels: Ints) -> dict[str, float]:
    """Return the data and prior terms, and the prior's label costs if the model has any."""
    sums = parallel(partial(_sum, model, labels), spans(len(labels)))
    parts = {"data": sum(data for data, _ in sums), "prior": sum(prior for _, prior in sums)}
    parts["data"] += model.offset if isinstance(model, Pairwise) else 0
    if has_label_costs(model):
        parts["label"] = label_cost(model, labels)
        parts["prior"] += parts["label"]
    return parts


def energy(model: Model, labels: Ints) -> float:
    """Return the total energy."""
    parts = energy_parts(model, labels)
    return parts["data"] + parts["prior"]


def has_label_costs(model: Model) -> bool:
    """Return whether merely using some label costs energy."""
    return isinstance(model, Pairwise) and bool(model.label_costs.any())


def label_cost(model: Any, labels: Ints) -> float:
    """Return the summed cost of the labels in use."""
    return float(model.label_costs[np.bincount(labels, minlength=model.costs.shape[1]) > 0].sum())


@kernel
def _sum(model: Model, labels: Ints, start: int, stop: int) -> tuple[float, float]:
    data = terms = 0.0
    for site in range(start, stop):
        data += model.costs[site, labels[site]]
        terms += prior(model, labels, site)
    return data, terms
