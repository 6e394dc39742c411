"""The pieces of the label-cost energy, each against a slow, obvious version."""

from itertools import product

import numpy as np
import pytest
from scipy import ndimage
from scipy.stats import multivariate_normal

from mrfseg.mrf.lattice import grid_lattice, numbering
from mrfseg.mrf.model import energy as model_energy
from mrfseg.regions import features
from mrfseg.regions.appearance import Appearance, nearest, palette
from mrfseg.regions.boundaries import crofton
from mrfseg.regions.energy import Energy, relabel
from mrfseg.regions.graph import Graph, contract, cut, near_cut
from mrfseg.regions.grid import Grid
from mrfseg.regions.splitting import binary_cut
from mrfseg.settings.method import SolverSettings
from tests.mrf.problems import Problem, masked_edges


def tiny_energy(seed, label_cost=1.0):
    """Return a 3 x 3 grid of eight neighbours with five shades."""
    random = np.random.default_rng(seed)
    neighbours = grid_lattice(np.ones((3, 3), bool), 8).neighbours
    sites, directions = np.nonzero(neighbours > np.arange(9)[:, None])
    ends = np.column_stack([sites, neighbours[sites, directions]]).astype(np.int32)
    graph = Graph(9, ends, random.uniform(0, 0.6, len(ends)).astype(np.float32))
    appearance = Appearance(np.arange(0, 50, 10, dtype=np.float32)[:, None], 5.0)
    return Energy(graph, random.integers(5, size=9).astype(np.uint8), appearance, label_cost)


def summed(energy, labels, models):
    data = sum(models[label, shade] for label, shade in zip(labels, energy.content, strict=True))
    cut = energy.graph.weights[np.ptp(labels[energy.graph.ends], axis=1) > 0].sum()
    return data + cut + energy.label_cost * len(set(labels))


def test_crofton_weights_on_the_unit_grid():
    grid = grid_lattice(np.ones((3, 3), bool), 8)
    expected = np.pi / 8 / np.linalg.norm(grid.offsets, axis=1)
    assert crofton(grid.offsets, np.ones(2)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("neighbours", "spacing"),
    [(4, (1, 1)), (8, (1, 1)), (8, (0.5, 2)), (6, (1, 1, 3)), (18, (1, 1, 1)), (26, (1, 1, 3))],
)
def test_crofton_weights_measure_a_circle_and_a_sphere(neighbours, spacing):
    radius, spacing = 24, np.array(spacing, float)
    places = np.meshgrid(*(np.arange(-30.3, 30, step) for step in spacing), indexing="ij")
    inside = (np.linalg.norm(places, axis=0) < radius).ravel()
    grid = grid_lattice(np.ones(places[0].shape, bool), neighbours, spacing)
    leaving = (~inside[grid.neighbours[inside]]).sum(axis=0)
    true = 2 * np.pi * radius if len(spacing) == 2 else 4 * np.pi * radius**2
    assert leaving @ crofton(grid.offsets, spacing) == pytest.approx(true, rel=0.02)


def test_smoothing_is_nearly_gaussian_and_ignores_the_outside():
    step = np.zeros((40, 1, 60), np.float32)
    step[20:, :, 30:] = 1
    whole = np.ones(step.shape, bool)
    found = features.smoothed(step.reshape(-1, 1).copy(), whole, np.array([2.0, 1.0, 3.0]))
    assert np.abs(found.ravel() - ndimage.gaussian_filter(step, (2, 0, 3)).ravel()).max() < 0.06
    constant = np.full((600, 1), 7, np.float32)
    assert features.smoothed(constant, step > 0, np.ones(3)) == pytest.approx(7, rel=1e-5)


def test_each_site_takes_its_nearest_shade():
    points = np.random.default_rng(0).uniform(0, 100, (3000, 3)).astype(np.float32)
    shades = palette(points)
    distances = np.linalg.norm(points[:, None] - shades, axis=2)
    taken = distances[np.arange(len(points)), nearest(points, shades)]
    assert taken == pytest.approx(distances.min(axis=1), rel=1e-4)


def test_a_colour_model_recovers_a_mixture_of_two_gaussians():
    shades = np.array(list(product(range(0, 101, 10), repeat=2)), np.float32)
    first = multivariate_normal([25, 30], [[150, 90], [90, 150]]).pdf(shades)
    true = 0.7 * first + 0.3 * multivariate_normal([75, 70], 120).pdf(shades)
    true /= true.sum()
    costs = Appearance(shades, 2.0).fit(1e4 * true[None].astype(np.float32))[0]
    assert np.exp(-costs).sum() == pytest.approx(1, rel=1e-4)
    assert true @ (costs + np.log(true)) < 0.05  # Kullback-Leibler divergence


@pytest.mark.parametrize("seed", range(5))
def test_grouping_sites_changes_no_energy(seed):
    energy, random = tiny_energy(seed), np.random.default_rng(seed)
    groups = random.permutation(np.arange(9, dtype=np.int32) % 5)
    state = energy.grouped(groups).state(np.array([0, 1, 2, 1, 0], np.int32))
    assert state.energy == pytest.approx(summed(energy, state.labels[groups], state.models))
    ends = contract(energy.graph, groups).ends
    assert len(np.unique(ends, axis=0)) == len(ends)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("free", [np.ones(9, bool), np.arange(9) % 4 > 0], ids=["all", "some"])
def test_a_binary_cut_matches_brute_force(seed, free):
    energy = tiny_energy(seed, label_cost=2.0 * free.all())
    models = np.random.default_rng(seed).uniform(0, 3, (2, 5)).astype(np.float32)
    nodes = energy.grouped(np.arange(9, dtype=np.int32))
    start = nodes.state(np.arange(9, dtype=np.int32) // 4 % 2, models)
    found = relabel(nodes, start, free, SolverSettings(solver="expansion"))
    every = (np.where(free, choice, start.labels) for choice in product((0, 1), repeat=9))
    assert found.energy == pytest.approx(min(summed(energy, each, models) for each in every))


@pytest.mark.parametrize("seed", range(5))
def test_a_layer_is_halved_by_the_best_cut(seed):
    graph, costs = tiny_energy(seed).graph, np.random.default_rng(seed).uniform(0, 3, (9, 2))
    problem = Problem(costs, list(zip(*graph.ends.T, graph.weights, strict=True)), 1 - np.eye(2))
    assert problem.energy(binary_cut(graph, costs)) == pytest.approx(problem.minimum())


@pytest.mark.parametrize(("shape", "neighbours"), [((7, 1, 6), 8), ((4, 5, 3), 6), ((4, 3, 4), 26)])
def test_a_grid_is_the_graph_of_its_edges(shape, neighbours):
    random = np.random.default_rng(0)
    mask = random.random(shape) < 0.8
    prices, numbers = random.random(mask.sum(), np.float32), numbering(mask, neighbours)
    grid = Grid(mask, numbers, 1 / np.linalg.norm(numbers.offsets, axis=1), prices)
    pairs = masked_edges(mask, neighbours, np.ones(3))
    edges = [(i, j, length * (prices[i] + prices[j]) / 2) for i, j, length in pairs]
    problem = Problem(np.zeros((len(prices), 3)), edges, 1 - np.eye(3))
    labels = random.integers(3, size=len(prices), dtype=np.int32)
    assert cut(grid, labels) == pytest.approx(problem.energy(labels))

    free = np.flatnonzero(random.random(len(prices)) < 0.6).astype(np.int32)
    model = grid.model(free, np.zeros((len(free), 3), np.float32), labels, 0.0)
    moved = labels.copy()
    moved[free] = random.integers(3, size=len(free))
    change = model_energy(model, moved[free]) - model_energy(model, labels[free])
    assert change == pytest.approx(problem.energy(moved) - problem.energy(labels), abs=1e-4)


def test_the_band_around_a_boundary():
    path = np.column_stack([np.arange(9), np.arange(1, 10)]).astype(np.int32)
    labels = (np.arange(10) > 4).astype(np.int32)
    band = near_cut(Graph(10, path, np.ones(9, np.float32)), labels, 2)
    assert np.flatnonzero(band).tolist() == [3, 4, 5, 6]
