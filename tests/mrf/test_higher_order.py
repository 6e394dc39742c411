"""The compound model and users' own models, against energies written out slowly."""

import re
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import mrfseg
from mrfseg.errors import UsageError
from mrfseg.mrf.compound import compound, edge_flags
from mrfseg.mrf.lattice import grid_lattice
from mrfseg.mrf.model import energy
from mrfseg.mrf.pairwise import potts
from mrfseg.tissue.costs import edge_evidence
from tests.mrf.problems import noisy_blobs

BETA, KAPPA = 0.7, 0.3


def compound_terms(grid, edge_costs):
    """Return each site's term without and with an edge. `grid` holds -1 outside the mask."""
    steps = [step for step in product((-1, 0, 1), repeat=grid.ndim) if any(step)]
    reach = 2 if grid.ndim == 2 else 1
    normals = product(range(-reach, reach + 1), repeat=grid.ndim)
    planes = [(normal, shift) for normal in normals for shift in range(np.abs(normal).max())]
    padded, terms = np.pad(grid, 1, constant_values=-1), []
    for voxel, edge_cost in zip(np.argwhere(padded >= 0), edge_costs, strict=True):
        seen = [(step, padded[tuple(voxel + step)]) for step in steps]
        differs = [(step, label != padded[tuple(voxel)]) for step, label in seen if label >= 0]
        smooth = sum(unlike / np.linalg.norm(step) for step, unlike in differs) / 2
        fewest = min(
            sum(unlike != (np.dot(step, normal) > shift) for step, unlike in differs)
            for normal, shift in planes
        )
        terms.append((BETA * smooth, BETA * (edge_cost + KAPPA * fewest)))
    return np.array(terms)


def random_compound(seed, shape, labels):
    random = np.random.default_rng(seed)
    mask = random.random(shape) < 0.9
    costs = random.uniform(0, 2, (mask.sum(), labels)).astype(np.float32)
    edge_costs = random.uniform(-0.3, 1, mask.sum())
    window = grid_lattice(mask, 3 ** len(shape) - 1)
    model = compound(costs, window, window.among(len(window.weights)), BETA, KAPPA, edge_costs)
    return model, mask, edge_costs


@pytest.mark.parametrize("shape", [(9, 8), (4, 5, 4)])
@pytest.mark.parametrize("solver", ["icm", "iceps", "anneal"])
def test_compound_energy_and_edges_match_the_definition(shape, solver):
    model, mask, edge_costs = random_compound(0, shape, 3)
    found = mrfseg.solve(model, solver)
    grid = np.full(shape, -1)
    grid[mask] = labels = found.labels.ravel().astype(np.int32)
    terms = compound_terms(grid, edge_costs)
    assert found.parts["prior"] == pytest.approx(terms.min(axis=1).sum(), abs=1e-4)
    assert np.array_equal(edge_flags(model, labels), terms.argmin(axis=1))


@pytest.mark.parametrize("shape", [(3, 3), (2, 2, 2)])
@pytest.mark.parametrize("solver", ["iceps", "anneal"])
def test_compound_against_brute_force(shape, solver):
    excess = []
    for seed in range(6):
        model, *_ = random_compound(seed, shape, 2)
        every = np.array(list(product(range(2), repeat=len(model.costs))), np.int32)
        excess.append(mrfseg.solve(model, solver).energy - min(energy(model, x) for x in every))
    assert min(excess) > -1e-5
    assert np.median(excess) < 1e-4


def test_compound_without_edges_is_potts():
    mask, costs = np.ones((6, 5, 4), bool), noisy_blobs((6, 5, 4))
    window, spacing = grid_lattice(mask, 26, (1, 1, 3)), (1, 1, 3)
    model = compound(costs, window, window.among(6), BETA, KAPPA, np.full(mask.size, 99))
    labels = costs.argmin(axis=-1).ravel().astype(np.int32)
    plain = potts(costs, grid_lattice(mask, 6, spacing), BETA)
    assert energy(model, labels) == pytest.approx(energy(plain, labels))


def test_edge_evidence_lies_on_the_boundary_and_not_on_the_mask():
    mask = np.pad(np.ones((20, 20), bool), 3)
    labels = (np.indices(mask.shape)[1] >= 13).astype(np.uint8)
    values = (100 + 10 * labels[mask, None]).astype(np.float32)
    evidence = edge_evidence(
        values, mask, np.isin(np.indices(mask.shape)[1], (12, 13))[mask]
    ).reshape(20, 20)
    assert (evidence[:, 9:11] > 0).all()
    assert (np.delete(evidence, range(8, 12), axis=1) < 0).all()


def test_a_cut_refuses_a_higher_order_energy():
    with pytest.raises(UsageError, match="use iceps, anneal, icm"):
        mrfseg.solve(random_compound(0, (3, 3), 2)[0], "expansion")


def test_the_documented_example():
    page = (Path(__file__).parents[2] / "docs" / "custom-models.md").read_text("utf-8")
    names = {"__name__": "example"}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    found, model = names["found"], names["model"]
    assert max(found["iceps"].energy, found["anneal"].energy) < found["icm"].energy
    assert np.mean(found["iceps"].labels != names["truth"]) < 0.03
    labels = found["iceps"].labels.ravel()
    data = names["costs"].reshape(-1, 2)[np.arange(labels.size), labels].sum()
    interpreted = sum(model.prior(labels, site) for site in range(labels.size))
    assert found["iceps"].energy == pytest.approx(data + interpreted)


def test_a_model_may_branch_on_labels_and_be_defined_again():
    def define(penalty):
        class Branching(NamedTuple):
            costs: np.ndarray
            lattice: tuple

            def prior(self, labels, site):
                other = self.lattice.neighbours[site, -1]
                if other >= 0 and abs(labels[site] - labels[other]) == 2:
                    return penalty
                return 0.0

        return Branching(
            np.eye(3)[[1, 1]] + [[0, 0, 2], [2, 0, 0]], grid_lattice(np.ones((2, 1), bool))
        )

    assert mrfseg.solve(define(0.5), "icm").energy == 0.5
    assert mrfseg.solve(define(5.0), "icm").energy == 1


def test_a_mistaken_model_is_told_what_is_wrong():
    class Silent(NamedTuple):
        costs: np.ndarray
        lattice: tuple

        def prior(self, labels, site):
            pass

    with pytest.raises(UsageError, match="must return a number"):
        mrfseg.solve(Silent(np.ones((4, 2)), grid_lattice(np.ones((2, 2), bool))))
    with pytest.raises(UsageError, match="must be a NamedTuple"):
        mrfseg.solve(np.ones((4, 2)))


def test_a_field_named_label_costs_is_the_users_own():
    class Taxed(NamedTuple):
        costs: np.ndarray
        lattice: tuple
        label_costs: float

        def prior(self, labels, site):
            return self.label_costs * labels[site]

    model = Taxed(np.array([[3.0, 0], [1, 0]]), grid_lattice(np.ones((2, 1))), 2.0)
    assert mrfseg.solve(model, "icm").energy == 3
