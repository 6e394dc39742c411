"""From a scan to its structures, as users run it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import mrfseg
from mrfseg.errors import InputError, UsageError
from mrfseg.image.volume import Volume
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.settings.method import ADMITS, Settings
from tests.anatomy.support import SHAPE, dice, head, segmented, volumes, wrong


@pytest.mark.parametrize("scalp", [True, False])
@pytest.mark.parametrize("contrast", ["t1", "t2", "pd", "flair"])
def test_any_contrast_is_labelled_without_an_option(contrast, scalp):
    truth, result = head(contrast=contrast, scalp=scalp), segmented(contrast=contrast, scalp=scalp)
    assert wrong(result.labels.data, truth.truth.data) < (0.04 if contrast == "t1" else 0.08)
    assert dice(result.anatomy.intracranial.data > 0, truth.mask.data > 0) > 0.98
    for number in (2, 41, 3, 42, 10, 49, 8, 47, 16):
        assert dice(result.anatomy.labels.data == number, truth.structures.data == number) > 0.8
    size = truth.mask.data.sum() * truth.mask.voxel_ml
    assert result.anatomy.intracranial_ml == (pytest.approx(size, 0.035) if scalp else None)
    assert not result.flags


def test_structures_tissues_fractions_and_the_cavity_agree():
    result = segmented()
    anatomy, labels = result.anatomy, result.labels.data
    for each in anatomy.structures:
        own = anatomy.labels.data == each.label
        assert each.volume_ml == pytest.approx(own.sum() * result.labels.voxel_ml)
        assert (labels[own] == 1 + ["CSF", "GM", "WM"].index(each.tissue)).all()
    np.testing.assert_array_equal(anatomy.labels.data > 0, labels > 0)
    fractions = np.array([result.maps[f"pve_{x}"]().data for x in ("CSF", "GM", "WM")])
    np.testing.assert_allclose(fractions.sum(axis=0), labels > 0, atol=1e-5)
    np.testing.assert_array_equal(fractions.argmax(axis=0)[labels > 0] + 1, labels[labels > 0])
    cavity = anatomy.intracranial.data > 0
    assert cavity[labels > 0].all() and ndimage.label(cavity)[1] == 1
    np.testing.assert_array_equal(ndimage.binary_fill_holes(cavity), cavity)
    np.testing.assert_array_equal(result.maps["brain"]().data > 0, labels > 0)


def test_left_is_where_the_header_says():
    image = head().image
    flipped = Volume(image.data, np.diag([-1, 1, 1, 1]) @ image.affine)
    left = np.arange(SHAPE[0])[:, None, None] < SHAPE[0] / 2
    assert left[(segmented().anatomy.labels.data == 10).any(axis=(1, 2))].all()
    assert not left[(mrfseg.segment(flipped).anatomy.labels.data == 10).any(axis=(1, 2))].any()


def changed(way):
    data, inside = head().image.data, head().mask.data > 0
    x, y, z = np.ix_(*(np.linspace(-1, 1, n) for n in SHAPE))
    noise = np.random.default_rng(0).uniform(0, 1100, SHAPE)
    return {
        "field": lambda: data * 2 ** ((x + y + z) / 1.4),
        "centre": lambda: data * 2 ** np.exp(-2 * (x**2 + y**2 + z**2)),
        "wide": lambda: data * ndimage.binary_dilation(inside, iterations=2),
        "defaced": lambda: data * (inside | (y - z < 0.9)),
        "mp2rage": lambda: np.where(data < 130, noise, data) / 1100 - 0.5,
        "z-scored": lambda: (data - data.mean()) / data.std(),
        "ripples": lambda: ndimage.shift(ndimage.shift(data * inside, 0.1, order=5), -0.1, order=5),
    }[way]()


@pytest.mark.parametrize(
    "way", ["field", "centre", "wide", "defaced", "mp2rage", "z-scored", "ripples"]
)
def test_volumes_do_not_depend_on_how_a_scan_was_treated(way):
    result = mrfseg.segment(head().image.holding(changed(way)))
    np.testing.assert_allclose(volumes(result), volumes(segmented()), 0.025)
    assert (result.anatomy.intracranial_ml is None) == (way in ("wide", "ripples"))


def test_a_small_brain_amid_ripples_is_not_taken_for_a_head():
    image = head(scalp=False).image
    turned = ndimage.rotate(np.pad(image.data, 12), 7, (1, 2), reshape=False)
    result = mrfseg.segment(Volume(turned, image.affine))
    np.testing.assert_allclose(volumes(result), volumes(segmented(scalp=False)), 0.025)
    assert not result.flags


def test_a_padded_brain_has_no_intracranial_volume():
    image = head(scalp=False).image
    assert mrfseg.segment(image.holding(image.data + 1000)).anatomy.intracranial_ml is None


def test_a_newborns_small_head_with_inverted_contrast():
    baby = head(spacing=2.2)
    data, inside = baby.image.data.copy(), baby.mask.data > 0
    data[inside] = np.interp(data[inside], [0, 220, 640, 900, 1100], [0, 220, 700, 520, 480])
    assert wrong(mrfseg.segment(baby.image.holding(data)).labels.data, baby.truth.data) < 0.08


def test_a_tilted_head():
    image, (c, s) = head().image, (np.cos(0.55), np.sin(0.55))
    turn = np.array([[1, 0, 0, 0], [0, c, -s, 0], [0, s, c, 0], [0, 0, 0, 1]])
    result = mrfseg.segment(Volume(image.data, turn @ image.affine))
    assert wrong(result.labels.data, head().truth.data) < 0.04 and not result.flags


@pytest.mark.parametrize("axes", [[0, 2, 1, 3], [1, 0, 2, 3]])
def test_a_wrong_header_is_overcome_and_flagged(axes):
    result = mrfseg.segment(Volume(head().image.data, head().image.affine[axes]))
    assert wrong(result.labels.data, head().truth.data) < 0.04
    assert "wrong-axes" in [flag.code for flag in result.flags]


def test_a_head_that_is_cut_off_has_no_intracranial_volume():
    result = mrfseg.segment(Volume(head().image.data[:, :, :36], head().image.affine))
    assert wrong(result.labels.data, head().truth.data[:, :, :36]) < 0.05
    assert result.anatomy.intracranial_ml is None


def test_a_mask_only_takes_away():
    mask = np.ones(SHAPE, bool)
    mask[:, :20] = False
    labels = mrfseg.segment(head().image, mask=mask).labels.data
    assert not labels[~mask].any()
    assert wrong(labels[mask], head().truth.data[mask]) < 0.04


def test_a_slice_is_that_of_the_volume():
    result = mrfseg.segment(head().image, slice="axial:28")
    assert wrong(result.labels.data[..., 0], segmented().labels.data[..., 28]) < 0.01
    assert result.anatomy.intracranial_ml is None


def test_rois_keep_their_classes_and_the_atlas_finds_the_brain():
    result = mrfseg.segment(head().image, roi=head().rois, solver="iceps")
    assert result.anatomy is None and dice(result.labels.data > 0, head().mask.data > 0) > 0.98
    assert wrong(result.labels.data, head().truth.data) < 0.15
    with pytest.raises(InputError, match="whole head"):
        mrfseg.segment(head().image, roi=head().rois, atlas="none")


def no_brain(kind):
    truth, rng = head(), np.random.default_rng(0)
    inside = truth.mask.data > 0
    skull = ndimage.binary_dilation(inside, iterations=2) & ~inside
    soft = 1000 * (head(noise=0).image.data > 30) + 10 * truth.truth.data
    return {
        "CT": lambda: soft + 1000 * skull + rng.normal(0, 3, SHAPE),
        "noise": lambda: rng.random(SHAPE),
        "blobs": lambda: inside * (1 + 5 * ndimage.gaussian_filter(rng.normal(size=SHAPE), 2)),
        "labels": lambda: truth.structures.data,
    }[kind]()


@pytest.mark.parametrize("kind", ["CT", "noise", "blobs", "labels"])
def test_what_is_no_brain_mri_is_an_error(kind):
    with pytest.raises(InputError, match="label map" if kind == "labels" else "--atlas none"):
        mrfseg.segment(head().image.holding(no_brain(kind)))


def test_a_rodent_is_refused_and_without_the_atlas_its_voxel_size_changes_nothing():
    brain = head(scalp=False).image
    small, large = (Volume(brain.data, np.diag([*[size] * 3, 1])) for size in (0.1, 1))
    with pytest.raises(InputError, match=r"times as long.*--atlas none"):
        mrfseg.segment(small)
    a, b = (mrfseg.segment(each, atlas="none").labels.data for each in (small, large))
    assert np.mean(a != b) < 1e-4


def test_an_atlas_that_cannot_apply_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="leave out --atlas"):
        mrfseg.segment(head().image.data[..., 26], atlas=tmp_path / "own.npz")


def test_results_are_the_same_for_any_number_of_threads():
    one, three = (mrfseg.segment(head().image, threads=count) for count in (1, 3))
    np.testing.assert_array_equal(one.anatomy.labels.data, three.anatomy.labels.data)
    assert one.solution.energy == three.solution.energy


def test_every_solver_lies_above_the_bound_and_near_it():
    settings = Settings(beta=0.3, certify=True)
    fitted = stages.describe(Subject(head().image), settings)
    best = stages.label(fitted, settings)
    bound, found = best.solution.lower_bound, best.solution.energy
    assert 0 <= found - bound < 1e-3 * abs(found)
    for model, solvers in ADMITS.items():
        for solver in set(solvers) - {"split"} if model == "potts" else solvers[:1]:
            other = stages.label(
                fitted, replace(settings, model=model, solver=solver, certify=False)
            )
            assert wrong(other.labels.data, best.labels.data) < 0.1, (model, solver)
            if model == "potts" and solver != "mean-field":
                assert other.solution.energy >= bound - 1e-6 * abs(bound)


def test_a_bright_centre_leaves_real_volumes_alone(data):
    image = mrfseg.read(data / "scans/ch2.nii.gz")
    x, y, z = np.ix_(*(np.linspace(-1.2, 1.2, n) for n in image.grid))
    bright = image.holding(image.data * 2 ** np.exp(-1.5 * (x**2 + y**2 + z**2)))
    np.testing.assert_allclose(*(volumes(mrfseg.segment(each)) for each in (image, bright)), 0.015)


def test_real_scans(data):
    result = mrfseg.segment(data / "miccai/1004.nii.gz", truth=data / "miccai/1004_seg.nii.gz")
    assert result.scores.error_rate < 0.075
    raw, even = (mrfseg.segment(data / f"varied/enhanced_{x}corrected") for x in ("un", ""))
    np.testing.assert_allclose(volumes(raw), volumes(even), 0.05)  # 2 to 3 %, by processor
    for name in ("not_a_head", "not_mri_CT"):
        with pytest.raises(InputError, match="--atlas none"):
            mrfseg.segment(data / f"varied/{name}.nii.gz")
