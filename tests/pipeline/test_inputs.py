"""Masks, ROIs and images as users really have them."""

from dataclasses import replace
from functools import partial
from itertools import permutations

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import mrfseg
from mrfseg import InputError, UsageError
from mrfseg.anatomy.labels import TISSUES
from mrfseg.jit import machine
from mrfseg.pipeline.conform import Subject
from tests.pipeline.support import cropped

CENTRE = (22, 28, 20)


def changed(volume, where, value):
    data = volume.data.copy()
    data[where] = value
    return volume.holding(data)


def scan_of(image, zeros=False, **files):
    return cropped(Subject(image, **files), zeros).scan


@pytest.fixture
def masks(brain):
    return {name: brain.rois.holding(brain.rois.data == n) for n, name in TISSUES.names.items()}


def test_roi_masks_are_bound_by_name(brain, plain, clean, masks):
    for order in permutations(masks):
        result = plain(brain.image, roi={name.lower(): masks[name] for name in order})
        np.testing.assert_array_equal(result.labels.data, clean)
        assert result.table == TISSUES


@pytest.mark.parametrize(
    ("names", "numbered"),
    [
        (("other", "GM", "WM"), {2: "GM", 3: "WM", 4: "other"}),
        (("fluid", "cortex", "tracts"), {1: "cortex", 2: "fluid", 3: "tracts"}),
    ],
)
def test_other_names_are_numbered_alphabetically(brain, plain, clean, masks, names, numbered):
    result = plain(brain.image, roi=dict(zip(names, masks.values(), strict=True)))
    assert {each.label: each.name for each in result.classes} == numbered
    numbers = {name: label for label, name in numbered.items()}
    expected = np.array([0, *map(numbers.get, names)])[clean]
    np.testing.assert_array_equal(result.labels.data, expected)


def test_the_values_of_a_label_map_become_the_labels(brain, plain, clean):
    values = np.array([0, 10, 150, 255])
    result = plain(brain.image, roi=values[brain.rois.data])
    np.testing.assert_array_equal(result.labels.data, values[clean])
    assert [each.name for each in result.classes] == ["class10", "class150", "class255"]


def test_labels_stored_with_scaling_are_rounded(brain, plain, clean):
    stored = np.array([np.nan, 0.9882, 2.0235, 3.0])
    result = plain(brain.image, roi=stored[brain.rois.data], truth=stored[clean])
    assert result.scores.error_rate == 0


@pytest.mark.parametrize(
    ("value", "cause"), [(1.5, r"1\.5.*interpolated"), (256, "256"), (-1, "-1")]
)
def test_values_that_are_no_labels(brain, plain, value, cause):
    with pytest.raises(InputError, match=f"phantom_rois.*{cause}"):
        plain(brain.image, roi=changed(brain.rois.holding(brain.rois.data * 1.0), CENTRE, value))


def test_roi_voxels_outside_the_mask_are_dropped_and_counted(brain, plain, clean):
    result = plain(brain.image, roi=changed(brain.rois, np.s_[:2, :3, 0], 2))
    np.testing.assert_array_equal(result.labels.data, clean)
    assert result.counts["roi_outside_mask"] == 6


def test_overlapping_rois(brain, plain, masks):
    shared = tuple(np.argwhere(masks["WM"].data)[:5].T)
    with pytest.raises(InputError, match="WM overlaps that of GM in 5 voxels"):
        plain(brain.image, roi=masks | {"GM": changed(masks["GM"], shared, True)})


def test_a_class_with_one_voxel_inside_the_mask(brain, plain):
    rois = changed(brain.rois, brain.rois.data == 1, 0)
    rois.data[CENTRE] = rois.data[0, 0, :] = 1
    with pytest.raises(InputError, match="class CSF has 1 voxel inside"):
        plain(brain.image, roi=rois)


def test_rois_that_name_too_few_classes_or_name_them_badly(brain, plain, masks):
    with pytest.raises(InputError, match="marks one class"):
        plain(brain.image, roi=masks["GM"])
    for extra, cause in [("gm", "named twice"), ("../up", "file names")]:
        with pytest.raises(UsageError, match=cause):
            plain(brain.image, roi=masks | {extra: masks["GM"]})


@pytest.mark.parametrize("axis", range(3))
def test_a_slice_takes_its_classes_from_rois_elsewhere(brain, plain, axis):
    here = (slice(None),) * axis + (slice(18, 19),)
    rois = changed(brain.rois, here, 0)
    plane = f"{('sagittal', 'coronal', 'axial')[axis]}:18"
    result = plain(brain.image, roi=rois, truth=brain.truth, slice=plane, beta=0)
    whole = plain(brain.image, roi=rois, beta=0).labels.data
    np.testing.assert_array_equal(result.labels.data, whole[here])
    np.testing.assert_array_equal(result.image.data, brain.image.data[here])
    wrong = (whole != brain.truth.data)[here]
    assert result.scores.error_rate_all == pytest.approx(wrong.mean())


@pytest.mark.parametrize(
    "store",
    [
        lambda mask: mask.astype(bool),
        lambda mask: mask * np.uint8(255),
        lambda mask: mask * 0.99999,
        lambda mask: np.where(mask, 1, np.nan),
        lambda mask: np.where(mask, 1, 1e-6),
        lambda mask: mask * np.arange(1, 41),
        lambda mask: ndimage.gaussian_filter(mask * 1.0, 0.4),
        lambda mask: ndimage.shift(mask * 255.0, 0.1),
    ],
    ids=["bool", "255", "float", "nan", "nearly 0", "atlas", "blurred", "spline"],
)
def test_a_mask_however_it_is_stored(brain, plain, clean, store):
    head = changed(brain.image, brain.mask.data == 0, 500)
    result = plain(head, mask=store(brain.mask.data))
    np.testing.assert_array_equal(result.labels.data, clean)


@pytest.mark.parametrize("peak", [1, 1.15, 255, 1e7])
def test_a_stripped_scan_serves_as_a_mask(brain, plain, clean, peak):
    mask = brain.image.data / brain.image.data.max() * peak
    np.testing.assert_array_equal(plain(brain.image, mask=mask).labels.data, clean)


def test_a_mask_that_reaches_into_the_zero_background_is_flagged(brain, plain):
    for mask, flagged in [(brain.mask, False), (ndimage.binary_dilation(brain.mask.data), True)]:
        codes = [flag.code for flag in plain(brain.image, mask=mask).flags]
        assert ("loose-mask" in codes) == flagged


def test_a_loose_mask_changes_no_tissue():
    brain = mrfseg.phantom((48, 56, 48))
    inside = brain.image.data != 0
    loose = ndimage.binary_dilation(inside, iterations=3)
    tight, wide = (
        mrfseg.segment(brain.image, mask=mask, atlas="none").labels.data for mask in (inside, loose)
    )
    assert np.mean(tight[inside] != wide[inside]) < 0.005
    assert (wide[loose & ~inside] == 1).all()


def test_files_in_other_axis_orders(brain, plain, clean):
    mask, roi, truth = (
        volume.to_nibabel().as_reoriented(turns)
        for volume, turns in [
            (brain.mask, [[2, -1], [0, 1], [1, 1]]),
            (brain.rois, [[0, -1], [1, -1], [2, 1]]),
            (brain.truth.holding(clean), [[1, 1], [0, -1], [2, -1]]),
        ]
    )
    assert plain(brain.image, mask=mask, roi=roi, truth=truth).scores.error_rate == 0


@pytest.mark.parametrize("role", ["mask", "roi", "exclude", "truth", "priors"])
def test_a_file_from_another_place(brain, plain, role):
    away = replace(
        brain.rois, affine=nib.affines.from_matvec(np.eye(3), [0, 10, 0]) @ brain.rois.affine
    )
    given = {"GM": away} if role == "priors" else away
    with pytest.raises(InputError, match="phantom_rois lies up to 10 mm away from phantom"):
        plain(brain.image, **{role: given})


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_voxel_is_left_out_and_counted(brain, plain, value, masked):
    mask = brain.mask if masked else None
    result = plain(changed(brain.image, CENTRE, value), mask=mask)
    expected = plain(brain.image, mask=changed(brain.mask, CENTRE, 0))
    np.testing.assert_array_equal(result.labels.data, expected.labels.data)
    assert result.counts["non_finite"] == 1


def test_nothing_to_segment(brain, plain):
    for image, options, cause in [
        (brain.image.data * 0, {}, "the image is empty"),
        (brain.image.data * np.nan, {}, "the image is empty"),
        (brain.mask, {}, r"phantom_mask is constant \(1\)"),
        (brain.image, {"channels": [brain.mask]}, "phantom_mask is constant"),
        (brain.image, {"mask": brain.mask.data * 0}, "the mask is empty"),
        (brain.image, {"exclude": brain.mask}, "every voxel of the mask is excluded"),
        (brain.image, {"slice": "axial:0"}, "empty on slice axial:0"),
        (brain.image, {"slice": "axial:40"}, "choose from 0 to 39"),
    ]:
        with pytest.raises(InputError, match=cause):
            plain(image, **options)


def test_the_scan_holds_only_the_box_around_the_mask(brain):
    scan = scan_of(brain.image.holding(np.pad(brain.image.data, 30)))
    (box,) = ndimage.find_objects(brain.mask.data)
    np.testing.assert_array_equal(scan.values[0], brain.image.data[box])
    np.testing.assert_array_equal(scan.mask, brain.mask.data[box])
    assert scan.values.flags.c_contiguous and scan.mask.flags.c_contiguous


def test_too_many_sites_for_the_memory_at_hand(brain, plain, monkeypatch):
    monkeypatch.setattr(machine, "_cgroup_room", lambda: [1_000_000])
    with pytest.raises(InputError, match=r"phantom: labelling .* voxels needs about"):
        plain(brain.image)


def test_a_lesion_is_left_out_and_labelled_last(brain, plain):
    lesion = np.zeros(brain.image.grid, bool)
    lesion[20:24, :30, 18:22] = True  # reaches outside the brain
    inside = lesion & (brain.mask.data > 0)
    result = plain(changed(brain.image, inside, 5000), exclude=lesion, truth=brain.truth)
    expected = plain(brain.image, mask=changed(brain.mask, lesion, 0))
    np.testing.assert_array_equal(result.labels.data, expected.labels.data + 4 * inside)
    assert result.classes[:3] == expected.classes
    last = result.classes[3]
    assert (last.label, last.name, last.mean, last.voxels) == (4, "lesion", 5000, inside.sum())
    assert list(result.scores.dice) == ["CSF", "GM", "WM"]


def test_where_a_channel_was_stripped_the_image_decides_alone(brain, plain):
    inner, t2 = brain.mask.data > 0, mrfseg.phantom(brain.image.grid, seed=1, contrast="t2").image
    inner[:12] = False
    run = partial(plain, brain.image, beta=0, register=False)
    result, both, alone = run(channels=[t2.data * inner]), run(channels=[t2]), run()
    np.testing.assert_array_equal(result.labels.data[~inner], alone.labels.data[~inner])
    assert np.mean((result.labels.data != both.labels.data)[inner]) < 0.01
    assert np.mean((result.labels.data != alone.labels.data)[inner]) > 0.01
    assert len(result.classes[0].mean) == 2


@pytest.mark.parametrize("full", [1, 100, 255])
def test_priors_on_any_usual_scale(brain, full):
    prior = brain.truth.holding((brain.truth.data == 2) * 0.8 * full)
    hints = cropped(Subject(brain.image, priors={"gm": prior})).hints
    (box,) = ndimage.find_objects(brain.mask.data)
    np.testing.assert_allclose(hints.priors[1], (brain.truth.data[box] == 2) * 0.8, rtol=1e-6)


def test_label_costs_take_black_pixels_and_a_channel_for_each_band(brain):
    pixels = np.random.default_rng(0).integers(0, 2, (6, 7, 1, 3))
    opaque = np.arange(42).reshape(6, 7, 1) != 20
    picture = replace(brain.image, data=pixels, affine=None, opaque=opaque)
    scan = scan_of(picture, zeros=True)
    np.testing.assert_array_equal(scan.mask, opaque)
    np.testing.assert_array_equal(scan.values, np.moveaxis(pixels, 3, 0) * opaque)


def test_imagej_channels_are_contrasts_of_one_scan(brain, tmp_path):
    t1, t2 = brain.image.data, mrfseg.phantom(brain.image.grid, seed=1, contrast="t2").image.data
    stack = np.stack([t1.T, t2.T], axis=1)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    expected = mrfseg.segment(t1, channels=[t2]).labels.data
    np.testing.assert_array_equal(mrfseg.segment(tmp_path / "a.tif").labels.data, expected)


def test_thick_slices(brain, plain):
    thick = replace(brain.image, affine=np.diag([1, 1, 5, 1]))
    stored = thick.to_nibabel().as_reoriented([[1, 1], [2, 1], [0, -1]])
    result = plain(stored, roi=replace(brain.rois, affine=thick.affine), beta=2, sweeps=1)
    for each in result.classes:
        assert each.volume_ml == pytest.approx((result.labels.data == each.label).sum() * 0.005)
    labels, cut = result.labels.data, 0
    for axis, weight in enumerate([0.2, 1, 1]):
        along = np.moveaxis(labels, axis, 0)
        cut += weight * ((along[1:] != along[:-1]) & (along[1:] > 0) & (along[:-1] > 0)).sum()
    assert result.solution.parts["prior"] == pytest.approx(2 * cut)


def test_a_dark_surround_is_a_class_if_an_roi_says_so():
    truth = np.ones((60, 60), np.uint8)
    truth[10:50, 10:50], truth[20:40, 20:40] = 2, 3
    image = np.choose(truth - 1, [10, 100, 200]) + np.random.default_rng(0).normal(0, 2, (60, 60))
    assert np.array_equal(mrfseg.segment(image, roi=truth).labels.to_array(), truth)
    with pytest.raises(InputError, match="background is not zero"):
        mrfseg.segment(image)


def test_options_that_the_inputs_contradict(brain, tmp_path):
    with pytest.raises(UsageError, match="the ROIs have 3 classes, not 4"):
        mrfseg.segment(brain.image, roi=brain.rois, classes=4)
    with pytest.raises(UsageError, match="the ROIs have 2 classes, not 3"):
        mrfseg.segment(brain.image, roi=brain.rois.data % 3, classes=3)
    with pytest.raises(InputError, match="holds labels"):
        mrfseg.segment(brain.image, priors={"GM": brain.truth})
    colours = np.random.default_rng(0).integers(1, 255, (20, 20, 3), np.uint8)
    Image.fromarray(colours).save(tmp_path / "photo.png")
    with pytest.raises(InputError, match="add --model label-cost"):
        mrfseg.segment(tmp_path / "photo.png")
