import numpy as np
import pytest
from scipy import stats

from mrfseg.anatomy.labels import TISSUES
from tests.tissue.support import PLAIN, brain, error, fit_of, labels_of, scan_of


def with_rois(*images, rois=None, **fields):
    rois = brain().rois.data if rois is None else rois
    return scan_of(*(images or [brain().image.data]), rois=rois, **fields)


@pytest.mark.parametrize("contrasts", [["t1"], ["t1", "t2"]])
def test_plain_costs_are_the_negated_log_density(contrasts):
    scan = with_rois(*(brain(contrast=each).image.data for each in contrasts))
    fit = fit_of(scan, **PLAIN)
    for column, label in enumerate(TISSUES.numbers):
        roi = scan.values[:, brain().rois.data == label].astype(float)
        gaussian = stats.multivariate_normal(roi.mean(axis=1), np.cov(roi, bias=True))
        expected = -gaussian.logpdf(scan.values[:, scan.mask].T)
        assert np.allclose(fit.evidence.costs[:, column], expected, rtol=1e-5)
        assert fit.model.means[column] == pytest.approx(roi.mean(axis=1))
        assert fit.model.stds[column] == pytest.approx(roi.std(axis=1))


def test_the_stages_improve_on_the_plain_model():
    phantom = brain(noise=0.07, bias=0.4)
    scan, truth = with_rois(phantom.image.data), phantom.truth.data
    assert error(scan, truth) < 0.7 * error(scan, truth, **PLAIN)


def test_rois_on_another_slice_serve():
    rois = brain().rois.data.copy()
    rois[:, :, 30:] = 0
    whole = with_rois(rois=rois)
    painted = np.zeros(whole.mask.shape)
    painted[whole.mask] = labels_of(whole)
    assert (
        np.mean(labels_of(whole, slice="axial:40") == painted[..., 40][whole.mask[..., 40]]) > 0.97
    )


def test_an_outlier_in_an_roi_moves_no_mean():
    image = brain().image.data.copy()
    image[*np.argwhere(brain().rois.data == 2)[0]] = 20 * 900
    assert fit_of(with_rois(image)).model.means == pytest.approx(
        fit_of(with_rois()).model.means, rel=0.01
    )


@pytest.mark.parametrize("options", [PLAIN, {}])
def test_a_class_of_one_value_has_a_variance(options):
    image = np.minimum(brain(bias=0).image.data, 800)
    scan = with_rois(image)
    fit = fit_of(scan, **options)
    assert np.isfinite(fit.evidence.costs).all() and fit.model.stds.min() > 0.8
    assert (fit.evidence.costs.argmin(axis=1)[image[scan.mask] == 800] == 2).mean() > 0.99


def test_classes_that_differ_only_in_variance_are_not_blended():
    truth = np.ones((40, 40, 20), np.uint8)
    truth[20:] = 2
    image = np.random.default_rng(0).normal(100, np.where(truth == 1, 1, 20))
    assert error(with_rois(image, rois=truth), truth) < 0.15
