"""The kernels, against slow and obvious versions."""

from itertools import product

import numpy as np
import pytest
from scipy import ndimage

from mrfseg.anatomy.atlas import BUILT_IN, load_atlas, pair_costs
from mrfseg.anatomy.cavity import count_pieces, one_piece
from mrfseg.anatomy.likelihood import STRAY, match
from mrfseg.anatomy.warp import Warp
from mrfseg.mrf.lattice import grid_lattice
from mrfseg.mrf.solving import minimise
from mrfseg.mrf.sparse import Candidates, contested
from mrfseg.settings.method import SolverSettings

SEEDS = range(4)


def random_warp(rng, size):
    nodes = np.float32(rng.normal(0, size, (5, 6, 4, 4)) * [1, 1, 1, 0])
    affine = np.eye(4) + rng.normal(0, 0.1, (4, 4))
    return Warp.affine(affine)._replace(nodes=nodes, density=np.full(3, 0.25, np.float32))


@pytest.mark.parametrize("count", [16, 32])
def test_the_likelihood_and_its_gradient(count):
    rng = np.random.default_rng(0)
    classes = rng.integers(0, 20, (6, 7, 8, count), np.uint8)
    places = np.float32(
        (rng.integers(0, 5, (50, 4)) + rng.uniform(0.1, 0.9, (50, 4))) * [1, 1, 1, 0]
    )
    bins, ratios = rng.integers(0, 5, 50, np.uint8), rng.random((5, count), np.float32)

    def costs(places):
        priors = [
            ndimage.map_coordinates(x / 255, places[:, :3].T, order=1)
            for x in np.moveaxis(classes, 3, 0)
        ]
        return -np.log(np.sum(np.transpose(priors) * ratios[bins], axis=1) + STRAY)

    found = match(classes, 1, places, bins, ratios)
    assert found.cost == pytest.approx(costs(places).mean(), 1e-5)
    slopes = [(costs(places + step) - costs(places - step)) / 2e-3 for step in 1e-3 * np.eye(4)]
    np.testing.assert_allclose(found.gradients, np.transpose(slopes), atol=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_pulling_back_is_the_transpose_of_warping(seed):
    rng = np.random.default_rng(seed)
    warp, points = random_warp(rng, 1), np.float32(rng.uniform(-2, 22, (200, 3)))
    forces = np.float32(rng.normal(size=(200, 4)))
    moved = warp.places(points) - warp._replace(nodes=0 * warp.nodes).places(points)
    assert np.vdot(warp.pull_back(points, forces), warp.nodes) == pytest.approx(
        np.vdot(forces, moved), abs=1e-3
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_an_unfolded_warp_keeps_its_orientation_everywhere(seed):
    rng = np.random.default_rng(seed)
    warp, points = random_warp(rng, 2), np.float32(rng.uniform(0, 12, (3000, 3)))

    def determinants(warp):
        steps = [
            warp.places(points + np.float32(s)) - warp.places(points) for s in 0.01 * np.eye(3)
        ]
        return np.linalg.det(np.stack(steps, axis=1)[..., :3])

    assert determinants(warp).min() < 0 < determinants(warp.unfolded()).min()


@pytest.mark.parametrize("seed", SEEDS)
def test_pieces_are_those_of_scipy(seed):
    region = (
        ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(20, 24, 18)), 0.8)
        > 0.04 * seed
    )
    assert count_pieces(region) == ndimage.label(region)[1]
    pieces = ndimage.label(ndimage.binary_fill_holes(region))[0]
    largest = np.bincount(pieces[pieces > 0]).argmax()
    np.testing.assert_array_equal(one_piece(region), pieces == largest)
    assert not one_piece(region & False).any()


@pytest.mark.parametrize("seed", range(12))
def test_settling_the_sure_sites_keeps_the_minimum(seed):
    rng = np.random.default_rng(seed)
    lattice = grid_lattice(np.ones((2, 2, 2), bool), None, np.array([1, 1, 2.0]))
    labels = np.array([rng.permutation(3)[:2] for _ in range(8)], np.uint8)
    candidates = Candidates(labels, np.sort(np.float32(rng.exponential(3, (8, 2)))), 3)
    table = np.float32([[0, 0.5, 0.7], [0.5, 0, 0.4], [0.7, 0.4, 0]])

    def energies(rows):
        data = candidates.dense()[np.arange(8), rows].sum(axis=-1)
        pairs = table[rows[..., None], rows[..., lattice.neighbours]] * (lattice.neighbours >= 0)
        return data + (pairs @ lattice.weights).sum(axis=-1) / 2

    least = energies(np.array(list(product(range(3), repeat=8)))).min()
    sites, model = contested(candidates, lattice, table)
    solution, rows = minimise(model, SolverSettings(certify=True)), labels[:, 0].copy()
    rows[sites] = solution.labels
    assert solution.energy == pytest.approx(energies(rows), 1e-5)
    assert solution.lower_bound <= least + 1e-4 and solution.energy == pytest.approx(least, 1e-5)
    assert len(sites) < 8


def test_pair_costs_are_a_metric_that_favours_the_cortex():
    atlas = load_atlas(BUILT_IN)
    costs, row = pair_costs(atlas, 0.1, 1), atlas.structures.numbers.index
    assert (costs == costs.T).all() and not costs.diagonal().any()
    assert (costs[:, None] <= costs[:, :, None] + costs + 1e-6).all()
    assert 0.1 <= costs[row(2), row(3)] < costs[row(2), row(12)] < costs[row(12), row(47)]
    assert not pair_costs(atlas, 0, 1).any()
