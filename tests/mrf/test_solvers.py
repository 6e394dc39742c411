"""Every solver, as a black box."""

import numpy as np
import pytest
from scipy import ndimage

from mrfseg.errors import InputError, UsageError
from mrfseg.mrf.graphs import graph_model, grid_model
from mrfseg.mrf.lattice import grid_lattice
from mrfseg.mrf.solvers import moves, partition
from mrfseg.mrf.solvers.moves import SMALL
from mrfseg.mrf.solvers.reduction import reduce
from mrfseg.mrf.solving import solve
from mrfseg.settings.method import ADMITS
from tests.mrf.problems import Problem, noisy_blobs, random_potts

SOLVERS = ADMITS["potts"]
STRONG = [name for name in SOLVERS if name not in ("icm", "mean-field")]
GRIDS = [((3, 3), 4), ((3, 3), 8), ((2, 2, 2), 6), ((2, 2, 2), 18), ((2, 2, 2), 26)]


def random_graph(seed, table, sites=7, label_costs=0.0):
    random = np.random.default_rng(seed)
    ends = np.argwhere(np.triu(random.random((sites, sites)) < 0.5, 1))
    weights = random.uniform(0, 1, len(ends)).astype(np.float32)
    costs = random.uniform(0, 2, (sites, len(table))).astype(np.float32)
    edges = [(i, j, weight) for (i, j), weight in zip(ends, weights, strict=True)]
    model = graph_model(costs, ends, table, weights, label_costs)
    return model, Problem(costs, edges, table, label_costs)


def truncated(labels):
    return np.minimum(np.abs(np.subtract.outer(range(labels), range(labels))), 2.0)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("shape", "neighbours"), GRIDS)
def test_against_brute_force(solver, shape, neighbours):
    excess = []
    for seed in range(8):
        model, problem = random_potts(seed, shape, neighbours, beta=2.4 / neighbours)
        found = solve(model, solver, certify=True, sweeps=200)
        least = problem.minimum()
        assert found.energy == pytest.approx(problem.energy(found.labels), abs=1e-5)
        assert found.lower_bound <= least <= found.energy + 1e-5
        if found.stop_reason == "optimal":
            assert found.energy == pytest.approx(least, abs=2e-3)
        excess.append(found.energy - least)
    assert solver not in STRONG or np.mean(excess) < 0.06


@pytest.mark.parametrize("solver", ["expansion", "swap"])
def test_cuts_are_exact_for_two_labels(solver):
    for seed in range(20):
        model, problem = random_potts(seed, (3, 4), 8, labels=2, beta=0.4)
        assert solve(model, solver).energy == pytest.approx(problem.minimum(), abs=1e-5)


@pytest.mark.parametrize("label_costs", [0.0, 1.0, 3.0])
def test_no_expansion_move_improves_the_result(label_costs):
    for seed in range(25):
        prices = label_costs * np.random.default_rng(seed).random(4)
        model, problem = random_graph(seed, truncated(4) / 2, label_costs=prices)
        found = solve(model, "expansion")
        assert found.energy == pytest.approx(problem.energy(found.labels), abs=1e-5)
        for alpha in range(4):
            assert problem.minimum([(label, alpha) for label in found.labels]) > found.energy - 1e-5


def test_no_swap_move_improves_the_result():
    for seed in range(15):
        model, problem = random_graph(seed, truncated(4) ** 2 / 3)
        found = solve(model, "swap")
        for pair in np.argwhere(np.tri(4, k=-1)).tolist():
            choices = [pair if label in pair else [label] for label in found.labels]
            assert problem.minimum(choices) > found.energy - 1e-5


@pytest.mark.parametrize("solver", ["trws", "bp"])
def test_messages_solve_a_chain_with_any_table(solver):
    for seed in range(10):
        random = np.random.default_rng(seed)
        costs, table = random.random((6, 5)).astype("f4"), random.normal(size=(5, 5)).astype("f4")
        ends = [(i, i + 1) for i in range(5)]
        least = Problem(costs, [(*pair, 1) for pair in ends], table).minimum()
        assert solve(graph_model(costs, ends, table), solver).energy == pytest.approx(
            least, abs=1e-5
        )


@pytest.mark.parametrize("solver", ["icm", "anneal", "iceps", "bp", "trws", "mean-field"])
def test_asymmetric_tables(solver):
    for seed in range(5):
        table = np.random.default_rng(seed).normal(size=(3, 3)).astype("f4")
        model, problem = random_graph(seed, table)
        found = solve(model, solver, certify=True, sweeps=100)
        assert found.energy == pytest.approx(problem.energy(found.labels), abs=1e-5)
        assert found.lower_bound <= problem.minimum()


def test_reduction_keeps_an_optimum():
    fixed_sites = 0
    for seed in range(40):
        table = np.random.default_rng(seed).normal(0, 0.15, (3, 3)) + 0.3 * (1 - np.eye(3))
        model, problem = random_graph(seed, table.astype("f4"))
        fixed = reduce(model).fixed
        choices = [[label] if label >= 0 else range(3) for label in fixed]
        assert problem.minimum(choices) == pytest.approx(problem.minimum())
        fixed_sites += (fixed >= 0).sum()
    assert 40 < fixed_sites < 260


def test_icm_ends_where_no_single_change_gains():
    model, problem = random_potts(0, (6, 7), 8, labels=11, beta=0.3)
    labels = solve(model, "icm").labels.ravel()
    changed = np.tile(labels, (len(labels) * 11, 1))
    changed[np.arange(len(changed)), np.arange(len(changed)) // 11] = np.arange(len(changed)) % 11
    assert problem.energies(changed).min() > problem.energy(labels) - 1e-4


def test_mean_field_is_at_its_fixed_point():
    model, problem = random_potts(1, (5, 5), 4)
    found = solve(model, "mean-field")
    expected = problem.costs.astype(float)
    for i, j, weight in problem.edges:
        expected[i] += weight * (1 - found.posteriors[j])
        expected[j] += weight * (1 - found.posteriors[i])
    odds = np.exp(-expected)
    assert found.posteriors == pytest.approx(odds / odds.sum(axis=1, keepdims=True), abs=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
def test_threads_change_nothing_and_the_trace_is_true(solver):
    model = grid_model(noisy_blobs((40, 24, 24)), weights=0.5)
    one, two = (solve(model, solver, threads=threads, sweeps=30) for threads in (1, 2))
    assert np.array_equal(one.labels, two.labels)
    assert one.trace == two.trace
    assert one.trace[-1] == one.energy
    if solver != "anneal":  # its schedule depends on the number of sweeps
        assert solve(model, solver, sweeps=1).energy == pytest.approx(one.trace[1], abs=0.05)
    if solver not in ("anneal", "mean-field"):
        assert (np.diff(one.trace) <= 0).all()


@pytest.mark.parametrize("solver", STRONG)
def test_most_of_the_gap_to_the_bound_is_closed(solver):
    model = grid_model(noisy_blobs((90, 90), noise=0.45), weights=0.7)
    local, found = solve(model, "icm"), solve(model, solver, certify=True)
    assert found.energy - found.lower_bound < 0.1 * (local.energy - found.lower_bound)


@pytest.mark.parametrize("block", [None, 100])
def test_iceps_as_printed(block):
    model, problem = random_potts(2, (3, 3), 4)
    options = {"iceps_variant": "printed", "iceps_block": block, "iceps_samples": 100}
    found = solve(model, "iceps", **options)
    assert found.energy == pytest.approx(problem.minimum(), abs=1e-5)
    assert (len(found.trace), found.stop_reason) == (10, "sweep limit")


@pytest.mark.parametrize("solver", ["expansion", "iceps", "anneal", "icm"])
def test_label_costs_drop_a_needless_label(solver):
    costs = noisy_blobs((20, 20), labels=2, noise=0.3)
    twin = costs[..., :1] + np.random.default_rng(0).normal(0, 0.5, (20, 20, 1))
    model = grid_model(np.dstack([costs, twin]), weights=0.1, label_costs=80)
    found = solve(model, solver, sweeps=50)
    assert set(found.labels.ravel()) in ({0, 1}, {1, 2})
    assert found.parts["label"] == 160
    assert (np.diff(found.trace) <= 0).all()


def test_grid_weights_lie_between_the_right_sites():
    random = np.random.default_rng(0)
    costs = random.random((2, 3, 3)).astype("f4")
    down, across = random.random((1, 3)), random.random((2, 2))
    edges = [(c, c + 3, down[0, c]) for c in range(3)]
    edges += [(3 * r + c, 3 * r + c + 1, across[r, c]) for r in range(2) for c in range(2)]
    least = Problem(costs.reshape(6, 3), edges, truncated(3)).minimum()
    found = solve(grid_model(costs, truncated(3), (down, across)), "trws")
    assert found.labels.shape == (2, 3)
    assert found.energy == pytest.approx(least, abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("shape", "beta"), [((1, 1, 3), 1), ((4, 1, 1), 1), ((4, 4, 3), 0)])
def test_degenerate_problems(solver, shape, beta):
    costs = np.random.default_rng(0).random(shape)
    found = solve(grid_model(costs, weights=beta), solver, certify=True, sweeps=20)
    assert np.array_equal(found.labels, costs.argmin(axis=-1))
    assert found.stop_reason == "optimal"


def test_a_table_that_is_no_metric_is_refused_with_the_solvers_that_work():
    model, _ = random_graph(0, truncated(3) ** 2)
    with pytest.raises(UsageError, match=r"not a metric; use trws, swap, iceps"):
        solve(model, "expansion")
    assert solve(model).solver == "trws"


@pytest.mark.parametrize(
    "build",
    [
        lambda: grid_model(np.full((2, 2, 2), np.nan)),
        lambda: grid_model(np.ones((2, 2, 2)), np.ones((3, 3))),
        lambda: grid_model(np.ones((2, 2, 2)), weights=-1),
        lambda: grid_model(np.ones((2, 2, 2)), weights=[np.ones((2, 2))] * 2),
        lambda: graph_model(np.ones((2, 2)), [(0, 2)]),
        lambda: graph_model(np.ones((2, 2)), [(1, 1)]),
        lambda: grid_model(np.ones((2, 2, 2)), label_costs=[1, 2, 3]),
        lambda: grid_model(np.ones((2, 2, 2)), weights=1e300),
        lambda: grid_model([[["a"]]]),
        lambda: grid_lattice(np.ones((2, 2)), spacing=(1, 2, 3)),
        lambda: grid_lattice(np.ones(4)),
        lambda: graph_model(np.ones((20_000, 2)), [(0, n) for n in range(1, 20_000)]),
        lambda: solve(grid_model(np.ones((2, 2, 2))), start=np.full((2, 2), 2)),
    ],
)
def test_bad_problems_are_refused(build):
    with pytest.raises(InputError):
        build()


def test_expansion_on_more_free_sites_than_it_is_thorough_with():
    model = grid_model(noisy_blobs((260, 260), noise=0.8), weights=1.0)
    assert len(reduce(model).free) > SMALL
    local, found = solve(model, "icm"), solve(model, "expansion", certify=True)
    assert found.energy - found.lower_bound < 0.02 * (local.energy - found.lower_bound)


def test_iceps_learns_from_its_elite():
    """Sampling blindly, 320 draws a round would never find one labelling among 3^64."""
    costs = np.random.default_rng(0).random((8, 8, 3))
    found = solve(grid_model(costs, weights=0.0), "iceps", iceps_variant="printed", sweeps=1)
    assert np.mean(found.labels == costs.argmin(axis=-1)) > 0.7


def test_tuned_iceps_learns_from_its_elite_where_neighbours_should_differ():
    random = np.random.default_rng(2)
    model = grid_model(random.normal(size=(16, 16, 16, 4)), random.normal(size=(4, 4)), 0.5)
    local = solve(model, "icm", certify=True)
    gain, blind = (
        local.energy - solve(model, "iceps", iceps_smoothing=s).energy for s in (0.7, 0.01)
    )
    assert gain > max(1.4 * blind, 0.4 * (local.energy - local.lower_bound))


def test_iceps_on_more_doubtful_sites_than_it_is_thorough_with(monkeypatch):
    monkeypatch.setattr(partition, "FEW", 0)
    model = grid_model(noisy_blobs((60, 24, 24), noise=0.7), weights=0.5)
    local, best = (solve(model, solver).energy for solver in ("icm", "expansion"))
    one, two = (solve(model, "iceps", threads=threads) for threads in (1, 2))
    assert one.energy - best < 0.1 * (local - best)
    assert np.array_equal(one.labels, two.labels)


def test_iceps_notices_one_heavy_pair_among_many():
    costs = np.zeros((100, 100, 2))
    costs[:50, :, 1] = costs[50:, :, 0] = 30
    down, across = np.full((99, 100), 0.1), np.full((100, 99), 0.1)
    down[49, 37] = 1000
    labels = solve(grid_model(costs, weights=(down, across)), "iceps").labels
    assert labels[49, 37] == labels[50, 37]


@pytest.mark.parametrize("table", [None, truncated(3)], ids=["potts", "table"])
@pytest.mark.parametrize("solver", ["icm", "iceps", "expansion"])
def test_labels_that_are_never_plausible_change_no_energy(solver, table):
    costs, places = noisy_blobs((40, 40), noise=0.5), [5, 17, 38]
    many = np.random.default_rng(0).uniform(50, 60, (40, 40, 40)).astype(np.float32)
    many[..., places] = costs
    wide = None if table is None else np.pad(table, (0, 37), constant_values=2.0)
    if wide is not None:
        order = np.argsort(places + [label for label in range(40) if label not in places])
        wide = (wide * (1 - np.eye(40)))[np.ix_(order, order)]
    few, found = (solve(grid_model(*each, 0.5), solver) for each in ((costs, table), (many, wide)))
    assert found.energy == pytest.approx(few.energy, abs=1e-3)


def test_momentum_closes_the_bound_in_few_sweeps():
    """Without it, these sweeps leave over half a nat."""
    model = grid_model(noisy_blobs((80, 80), labels=2, noise=2.5), weights=2.0)
    assert solve(model, "expansion").energy - solve(model, "trws", sweeps=20).lower_bound < 0.1


def test_a_mask_of_whole_numbers_is_a_mask():
    mask = np.random.default_rng(0).integers(0, 2, (5, 6))
    assert np.array_equal(grid_lattice(mask).neighbours, grid_lattice(mask > 0).neighbours)


def test_a_change_reopens_the_sites_within_two_steps():
    changed = np.random.default_rng(0).random((12, 13)) < 0.03
    disturbed_at = np.zeros(changed.size, np.int32)
    neighbours = grid_lattice(np.ones_like(changed)).neighbours
    moves._disturb(neighbours, np.flatnonzero(changed), disturbed_at, 5)
    expected = ndimage.binary_dilation(changed, iterations=2)
    np.testing.assert_array_equal(disturbed_at, 5 * expected.ravel())
