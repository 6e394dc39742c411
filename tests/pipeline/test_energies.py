"""The energies that the pipeline builds, and the options that they heed."""

import numpy as np
import pytest
from scipy import ndimage

import mrfseg
from mrfseg import UsageError


@pytest.mark.parametrize(("neighbours", "total"), [(4, 4), (8, 4 + 4 / 2**0.5)])
def test_more_neighbours_share_the_default_beta(neighbours, total, paper):
    image, truth, _, _ = mrfseg.phantom((60, 70), spacing=3)
    result = mrfseg.segment(image, roi=truth, config=paper, neighbours=neighbours)
    assert result.settings.beta * total == pytest.approx(0.9 * 4)


def test_evidence_draws_edges_to_where_the_image_has_them(paper):
    image, truth, _, _ = mrfseg.phantom((120, 140))
    options = {"model": "compound", "solver": "icm", "edge_evidence": 3}
    edges = mrfseg.segment(image, roi=truth, config=paper, **options).maps["edges"]().data > 0
    slope = ndimage.gaussian_gradient_magnitude(image.data, 0.8)
    inner = ndimage.binary_erosion(truth.data[..., 0] > 0, iterations=3)[..., None]
    assert slope[inner & edges].mean() > 2 * slope[inner & ~edges].mean()


@pytest.mark.parametrize(
    "options",
    [{"kappa": 1}, {"label_cost": 5}, {"regions": "flat"}, {"iceps_block": 2, "solver": "icm"}],
)
def test_an_option_that_would_do_nothing_is_refused(options, brain):
    with pytest.raises(UsageError, match="choose that, or leave it out"):
        mrfseg.segment(brain.image, **options)


def test_a_config_may_hold_the_options_of_a_solver_that_the_caller_replaces(brain, plain, tmp_path):
    (tmp_path / "a.toml").write_text('solver = "iceps"\niceps-block = 2')
    assert plain(brain.image, config=tmp_path / "a.toml").solution.solver == "icm"


def test_priors_are_numbered_as_rois_of_their_names(brain):
    maps = {name: brain.truth.data == n for n, name in enumerate(["fluid", "GM", "WM"], 1)}
    result = mrfseg.segment(brain.image, priors=maps)
    assert result.table.names == {2: "GM", 3: "WM", 4: "fluid"}
    assert np.mean(result.labels.data != np.array([0, 4, 2, 3])[brain.truth.data]) < 0.02


def test_label_costs_with_rois_leave_the_background_out(brain, plain):
    labels = plain(brain.image, model="label-cost").labels.data
    assert np.array_equal(labels > 0, brain.mask.data > 0)


def test_a_background_that_is_drawn_is_a_class(brain, plain):
    rois = brain.rois.data.copy()
    rois[:2, :2] = 4
    assert np.mean((plain(brain.image, roi=rois).labels.data == 4) != (brain.mask.data == 0)) < 0.01


def test_the_bias_field_is_never_zero(brain):
    bias = mrfseg.segment(brain.image).maps["bias"]().data
    assert bias.min() > 0.5 and bias[0, 0, 0] == 1
