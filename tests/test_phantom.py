import numpy as np
import pytest
from scipy import ndimage, stats

from mrfseg.anatomy.phantom import phantom as make_phantom
from mrfseg.errors import UsageError

SMALL = (40, 48, 40)


@pytest.mark.parametrize("shape", [(20, 20, 20), SMALL, (88, 104, 88), (48, 48, 10)])
def test_tissue_shares_and_size_are_a_brains(shape):
    phantom = make_phantom(shape)
    counts = np.bincount(phantom.truth.data.ravel())[1:]
    csf, grey, white = counts / counts.sum()
    assert 0.15 < csf < 0.3 and 0.35 < grey < 0.55 and 0.25 < white < 0.45
    assert 1350 < counts.sum() * phantom.image.spacing.prod() / 1000 < 1800


def test_mask_truth_and_rois_agree():
    image, truth, rois, mask = (volume.data for volume in make_phantom(SMALL))
    assert np.array_equal(mask > 0, truth > 0) and np.array_equal(mask > 0, image > 0)
    assert set(np.unique(rois)) == {0, 1, 2, 3}
    assert np.array_equal(rois[rois > 0], truth[rois > 0])


def test_it_has_folds_ventricles_and_partial_volume():
    phantom = make_phantom((176, 208), noise=0, bias=0)
    image, truth = phantom.image.data[..., 0], phantom.truth.data[..., 0]
    depth = ndimage.distance_transform_edt(truth > 0)
    sulci = ndimage.label((truth == 1) & (depth > 8) & (depth < 14), np.ones((3, 3)))[1]
    assert sulci > 12
    assert set(truth[depth > 45]) == {1, 2, 3}
    assert 0.1 < np.mean(~np.isin(image[truth > 0], [220, 640, 900])) < 0.5


@pytest.mark.parametrize(
    ("contrast", "rising"),
    [("t1", [1, 2, 3]), ("t2", [3, 2, 1]), ("pd", [3, 2, 1]), ("flair", [1, 3, 2])],
)
def test_contrasts_share_the_anatomy(contrast, rising):
    phantom = make_phantom(SMALL, contrast=contrast)
    assert np.array_equal(phantom.truth.data, make_phantom(SMALL).truth.data)
    assert np.all(np.diff(ndimage.mean(phantom.image.data, phantom.truth.data, rising)) > 0)


def test_noise_in_the_air_is_rayleigh():
    clean = make_phantom(SMALL, noise=0, scalp=True)
    air = make_phantom(SMALL, noise=0.05, scalp=True).image.data[clean.image.data == 0]
    assert stats.kstest(air, stats.rayleigh(scale=0.05 * 900).cdf).pvalue > 0.01
    assert (clean.image.data[clean.mask.data == 0] > 700).sum() > 1000


def test_the_field_has_the_range_asked_for():
    flat, biased = (make_phantom(SMALL, noise=0, bias=bias).image.data for bias in (0, 0.4))
    field = biased[flat > 0] / flat[flat > 0]
    assert (field.min(), field.max()) == pytest.approx((0.8, 1.2), abs=1e-4)


def test_a_seed_repeats_and_spacing_is_kept():
    first, again, other = (make_phantom(SMALL, spacing=(1, 1, 5), seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.image.data, again.image.data)
    assert not np.array_equal(first.truth.data, other.truth.data)
    assert first.image.spacing.tolist() == [1, 1, 5]


@pytest.mark.parametrize(
    "bad",
    [
        {"shape": (4, 4, 4)},
        {"shape": (9000, 64, 64)},
        {"spacing": 0},
        {"noise": 3},
        {"bias": float("nan")},
        {"contrast": "ct"},
        {"seed": -1},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(UsageError, match=next(iter(bad))):
        make_phantom(**bad)
