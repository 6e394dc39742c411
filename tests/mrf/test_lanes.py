"""What runs in vector registers, against numpy."""

from typing import NamedTuple

import numpy as np
import pytest

from mrfseg.jit.kernels import kernel
from mrfseg.jit.samples import WIDE, Wide, store
from mrfseg.mrf.costs import cheapest, labels_within, largest_size
from mrfseg.mrf.model import prior
from mrfseg.mrf.solvers.sweeps import next_marked


class Tables(NamedTuple):
    pairs: np.ndarray
    steps: np.ndarray

    def prior(self, labels, site):
        own, other = labels[site], labels[site + 1]
        return self.pairs[1, own, other] + self.steps[own - other]


@kernel
def evaluate(model, rows, samples, energies):
    store(energies, 0, prior(model, Wide(rows, samples), 0))


@pytest.mark.parametrize("choices", [(1, 1), (2, 1), (1, 2), (2, 2), (3, 2), (2, 3), (9, 9)])
def test_a_table_is_read_in_every_lane(choices):
    random = np.random.default_rng(0)
    model = Tables(random.random((2, 9, 9)), random.integers(100, size=17))
    for _ in range(20):
        samples = [random.choice(random.permutation(9)[:count], WIDE) for count in choices]
        energies = np.empty(WIDE, np.float32)
        evaluate(model, np.arange(2, dtype=np.int32), np.array(samples, np.uint8), energies)
        assert energies == pytest.approx(model.prior(samples, 0))


@pytest.mark.parametrize("labels", [1, 3, 35, 256])
def test_looks_along_the_costs(labels):
    costs = np.random.default_rng(0).integers(-20, 9, (500, labels)).astype(np.float32) / 4
    costs[::2] = np.abs(costs[::2]) * np.where(
        np.arange(labels) % 2, -0.0, 1
    )  # zeros of both signs
    assert np.array_equal(cheapest(costs), costs.argmin(axis=1))
    assert np.array_equal(labels_within(costs, 1.5).T, costs <= costs.min(axis=1)[:, None] + 1.5)
    assert largest_size(costs) == np.abs(costs).max()


def test_the_next_marked_site():
    marks = np.isin(np.arange(400), [0, 1, 64, 65, 200, 390])
    find = kernel(next_marked)
    for stop in (199, 330, 400):
        for start in range(stop + 1):
            assert find(marks, start, stop) == min([stop, *start + np.flatnonzero(marks[start:])])
