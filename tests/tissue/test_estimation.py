import numpy as np
import pytest
from scipy import ndimage

from mrfseg.anatomy.phantom import LEVELS
from mrfseg.errors import InputError
from mrfseg.jit import threads
from mrfseg.pipeline import stages
from mrfseg.settings.method import Settings
from mrfseg.tissue.bias import Basis, Field
from mrfseg.tissue.model import grade
from tests.tissue.support import SHAPE, brain, error, fit_of, labels_of, scan_of

TRUTH = brain().truth.data
IMAGE = brain().image.data


@pytest.mark.parametrize("contrast", LEVELS)
def test_tissues_keep_their_names_in_every_contrast(contrast):
    phantom = brain(contrast=contrast)
    scan = scan_of(phantom.image.data)
    fit = fit_of(scan, contrast=contrast)
    assert fit.located.table.names == {1: "CSF", 2: "GM", 3: "WM"}
    assert fit.model.means[:, 0] == pytest.approx(LEVELS[contrast][:3], abs=60)
    assert np.mean(fit.evidence.costs.argmin(axis=1) + 1 != TRUTH[scan.mask]) < 0.1


@pytest.mark.parametrize("stage", ["denoise", "bias", "partial_volume"])
def test_each_stage_earns_its_place(stage):
    scan = scan_of(brain(noise=0.05, bias=0.4).image.data)
    assert error(scan, TRUTH) < error(scan, TRUTH, **{stage: False})


def test_noise_sets_beta():
    fits = [fit_of(scan_of(brain(noise=each, bias=0).image.data)) for each in (0.03, 0.09)]
    assert [fit.model.noise for fit in fits] == pytest.approx([27, 81], rel=0.2)
    assert 0 < 2 * fits[0].model.beta < fits[1].model.beta


@pytest.mark.parametrize("size", [0, 0.2])
def test_the_field_is_recovered_and_none_is_invented(size):
    x, y, z = np.ix_(*(np.linspace(-1, 1, n) for n in SHAPE))
    gain = 1 + size * np.sin(2 * x + 1) * np.cos(2 * y - z)
    scan = scan_of(brain(bias=0).image.data * gain)
    result = stages.segment(scan.subject, Settings())
    maps = {name: result.maps[name]().data[scan.mask] for name in ("bias", "corrected")}
    assert np.std(np.log(maps["bias"] / gain[scan.mask])) < 0.01
    assert np.allclose(maps["bias"] * maps["corrected"], scan.values[0][scan.mask])


def test_fractions_follow_the_true_blend():
    clean = brain(noise=0, bias=0).image.data
    scan = scan_of(brain(bias=0).image.data)
    fractions = fit_of(scan).evidence.fractions
    white = np.interp(clean[scan.mask], LEVELS["t1"][1:3], [0, 1])
    assert np.allclose(fractions.sum(axis=1), 1)
    assert np.abs(fractions[:, 2] - white).mean() < 0.03


def test_further_channels_help():
    images = [brain(noise=0.09, contrast=each).image.data for each in ("t1", "t2", "pd")]
    assert error(scan_of(*images), TRUTH) < 0.9 * error(scan_of(images[0]), TRUTH)


def test_a_repeated_channel_is_no_singularity():
    assert error(scan_of(IMAGE, IMAGE), TRUTH) < 0.05


@pytest.mark.parametrize("given", [["CSF", "GM", "WM"], ["WM"]])
def test_priors_help(given):
    image = brain(noise=0.09, contrast="pd").image.data
    maps = {name: np.float32(label == TRUTH) for label, name in enumerate(["CSF", "GM", "WM"], 1)}
    priors = {name: ndimage.gaussian_filter(maps[name], 0.7) for name in given}
    helped = error(scan_of(image, priors=priors), TRUTH, contrast="pd")
    assert helped < 0.95 * error(scan_of(image), TRUTH, contrast="pd")


def test_a_full_set_of_priors_names_the_classes_and_a_stray_one_is_refused():
    scan = scan_of(IMAGE, priors={"bright": np.float32(TRUTH == 3), "dim": np.float32(TRUTH < 3)})
    fit = fit_of(scan, classes=2)
    assert (
        fit.located.table.names == {1: "bright", 2: "dim"}
        and fit.model.means[0] > fit.model.means[1]
    )
    with pytest.raises(InputError, match="prior bright is for none of the classes"):
        fit_of(scan)


@pytest.mark.parametrize("shape", [(40, 30, 20), (64, 48, 1)])
@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize("widths", [(1, 1), (1, 1, 1), (7, 2, 1), (1, 1, 8), (1, 3, 1, 2, 1)])
def test_bands_are_found_whatever_their_number_and_shares(shape, noise, widths):
    bands = np.searchsorted(
        np.cumsum(widths) / sum(widths), np.arange(shape[0]) / shape[0], "right"
    )
    truth = np.broadcast_to(1 + bands[:, None, None], shape)
    scan = scan_of(np.random.default_rng(0).normal(20 + 40 * truth, noise))
    fit = fit_of(scan, classes=len(widths))
    assert np.mean(fit.evidence.costs.argmin(axis=1) + 1 != truth.ravel()) < 0.002
    assert (fit.located.table.names[1] == "CSF") == (len(widths) == 3)


def test_a_picture_of_one_slice():
    phantom = brain((176, 208))
    assert error(scan_of(phantom.image.data, spacing=1), phantom.truth.data) < 0.04


@pytest.mark.parametrize("factor", [1e-6, 1e7])
def test_units_do_not_matter(factor):
    image = np.rint(IMAGE)
    assert np.array_equal(labels_of(scan_of(image * factor)), labels_of(scan_of(image)))


def test_z_scores_are_segmented():
    mask = IMAGE != 0
    scores = (IMAGE - IMAGE[mask].mean()) / IMAGE[mask].std()
    assert error(scan_of(scores, mask=mask), TRUTH) < error(scan_of(IMAGE), TRUTH) + 0.01


@pytest.mark.parametrize(("value", "label"), [(20 * 900, 3), (1e30, 3), (-300, 1)])
def test_outliers_are_labelled_and_change_nothing_else(value, label):
    image, before = IMAGE.copy(), fit_of(scan_of(IMAGE))
    image.flat[np.random.default_rng(0).choice(np.flatnonzero(image), 30)] = value
    after, odd = fit_of(scan_of(image)), (image != IMAGE)[IMAGE != 0]
    assert after.model.means == pytest.approx(before.model.means, rel=0.01)
    assert after.model.beta == pytest.approx(before.model.beta, rel=0.05)
    labels = [each.evidence.costs.argmin(axis=1) for each in (before, after)]
    assert np.mean(labels[0] != labels[1]) < 0.005
    assert (labels[1][odd] + 1 == label).all()


def test_saturated_white_matter():
    image = np.rint(np.minimum(brain(bias=0).image.data, 830) * 255 / 830)
    assert error(scan_of(image), TRUTH) < 0.08


def test_threads_change_nothing():
    fits = []
    for count in (1, 2):
        with threads.limit(count):
            fits.append(fit_of(scan_of(IMAGE)))
    assert np.array_equal(fits[0].evidence.costs, fits[1].evidence.costs)
    assert np.array_equal(fits[0].evidence.fractions, fits[1].evidence.fractions)


def test_csf_keeps_its_level_where_hardly_a_voxel_is_pure():
    blurred = ndimage.gaussian_filter(np.where(TRUTH > 0, IMAGE, 220), 0.7)
    rng, solid = np.random.default_rng(0), TRUTH > 1
    image = np.where(solid, rng.normal(blurred, 40), 0)
    image[28:32, 30:40, 28:33] = rng.normal(220, 27, (4, 10, 5))  # a small ventricle
    fit = fit_of(scan_of(image))
    assert fit.model.means[0, 0] < 300
    assert np.mean(fit.evidence.costs.argmin(axis=1) == 0) < 0.03


def test_a_degree_that_the_evidence_does_not_call_for_dies_away():
    rng, shape = np.random.default_rng(0), (50, 50, 50)
    points = rng.integers(0, 50, (3, 2000), np.int32)
    ramp = 0.2 * (points[0] / 49 - 0.5)
    seen, field = rng.normal(ramp, 0.1), Field.flat(Basis(shape, np.full(3, 3.0), points, 8))
    for _ in range(20):
        field = field.stepped((seen - np.log(field.at_points())) / 0.01, np.full(2000, 100.0))
    assert np.std(np.log(field.at_points()) - ramp) < 0.012


def test_the_masks_surface_has_a_grade_of_its_own():
    slopes = np.arange(8, dtype=np.float32)
    assert grade(slopes, slopes, slopes == 1).tolist() == [0, 4, 1, 1, 2, 2, 3, 3]
