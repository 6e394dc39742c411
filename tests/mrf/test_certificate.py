"""The lower bound, against brute force on the numbers as the user gave them."""

import numpy as np
import pytest

import mrfseg
from tests.mrf.problems import Problem, noisy_blobs


def wild_problem(seed):
    """Return a model whose costs and weights each span some of thirty orders of magnitude."""
    random = np.random.default_rng(seed)

    def sizes(*shape):
        low, span = random.choice([-12, -3, 0, 6]), random.choice([0, 3, 12])
        return random.random(shape) * 10.0 ** (low + span * (random.random(shape) < 0.3))

    ends = np.argwhere(np.triu(random.random((6, 6)) < 0.6, 1))
    costs = sizes(6, 3) + random.choice([0, 0, 1e9, -1e5]) * random.random((6, 1))
    costs = costs.astype(random.choice(["f4", "f8"]))
    table = random.normal(size=(3, 3)) if seed % 3 == 0 else 1 - np.eye(3)
    weights = sizes(len(ends))
    edges = [(i, j, weight) for (i, j), weight in zip(ends, weights, strict=True)]
    return mrfseg.graph_model(costs, ends, table, weights), Problem(costs, edges, table)


@pytest.mark.parametrize("solver", ["icm", "trws"])
def test_the_bound_holds_at_any_scale_and_optimal_means_optimal(solver):
    optimal = 0
    for seed in range(400):
        model, problem = wild_problem(seed)
        found, least = mrfseg.solve(model, solver, certify=True), problem.minimum()
        assert found.lower_bound <= least, seed
        if found.stop_reason == "optimal":
            floor = problem.costs.min(axis=1).sum(dtype=float)
            pairs = sum(weight for *_, weight in problem.edges) * np.abs(problem.table).max()
            allowed = min(1.1e-3, 1e-4 * (least - floor + pairs) + 1e-13 * abs(floor))
            assert problem.energy(found.labels) - least <= allowed, seed
            optimal += 1
    assert optimal > 150


@pytest.mark.parametrize("forbidden", [1e4, 1e9, 1e30, 1e300])
def test_a_forbidden_label_changes_neither_energy_nor_bound(forbidden):
    costs = noisy_blobs((30, 30)).astype(float)
    without = mrfseg.solve(mrfseg.grid_model(costs[..., 1:], weights=0.3), certify=True)
    costs[..., 0] = forbidden
    model = mrfseg.grid_model(costs, weights=0.3)
    local, best = (mrfseg.solve(model, solver, certify=True) for solver in ("icm", "expansion"))
    assert best.energy == pytest.approx(without.energy) and best.stop_reason == "optimal"
    assert local.stop_reason == "converged"
    assert best.energy - 0.01 < local.lower_bound <= best.energy < local.energy


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_and_offsets_change_no_label(factor, offset):
    costs = noisy_blobs((30, 30), labels=2).astype(float)
    expected = mrfseg.solve(mrfseg.grid_model(costs, weights=0.7))
    model = mrfseg.grid_model(costs * factor + offset, weights=0.7 * factor)
    assert np.array_equal(mrfseg.solve(model).labels, expected.labels)
    assert mrfseg.solve(model, "icm", certify=True).stop_reason == "converged"
