"""Files on other grids are brought onto the scan's, and channels are put back where they were."""

import json
from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

import mrfseg
from mrfseg import InputError
from mrfseg.image.channels import bring_channel
from mrfseg.image.registration import register
from mrfseg.image.resampling import (
    binned,
    binning,
    bring_labels,
    bring_map,
    bring_mask,
)
from mrfseg.image.volume import Volume
from mrfseg.jit import threads
from mrfseg.pipeline.conform import Subject
from tests.cli.support import launch
from tests.pipeline.support import cropped


def shifted(volume, millimetres):
    return replace(volume, affine=from_matvec(np.eye(3), millimetres) @ volume.affine)


def boxed(volume, before, after):
    """Return a volume padded by so many voxels, or cropped where they are negative."""
    widths = np.transpose([before, after])
    data = np.pad(volume.data, widths.clip(0))
    data = data[*(slice(-min(a, 0), min(b, 0) or None) for a, b in widths)]
    return replace(volume, data=data, affine=volume.affine @ from_matvec(np.eye(3), -widths[:, 0]))


def turned(volume):
    image = volume.to_nibabel().as_reoriented([[2, -1], [0, 1], [1, -1]])
    return Volume(np.asarray(image.dataobj), image.affine, volume.name)


def thick(volume, factor):
    factors = np.array([1, 1, factor])
    return Volume(binned(volume.data, factors), volume.affine @ binning(factors), volume.name)


def rigid(seed, mm=15, degrees=10):
    axis, way = (v / np.linalg.norm(v) for v in np.random.default_rng(seed).normal(size=(2, 3)))
    return from_matvec(Rotation.from_rotvec(degrees * axis, True).as_matrix(), mm * way)


def moved(volume, motion):
    """Return what the same field of view shows after the head has moved."""
    index_map = np.linalg.inv(motion @ volume.affine) @ volume.affine
    data = ndimage.affine_transform(np.float32(volume.data), index_map, order=1)
    return volume.holding(data)


def error(channel, motion):
    found = channel.motion
    return np.linalg.norm(apply_affine(found.matrix - motion, found.points), axis=1).max()


@pytest.fixture(scope="module")
def t1():
    return mrfseg.phantom(scalp=True, bias=0.4).image


@pytest.fixture(scope="module")
def flair():
    return replace(mrfseg.phantom(scalp=True, bias=0.4, contrast="flair").image, name="flair")


@pytest.mark.parametrize("bring", [bring_labels, bring_map, bring_mask])
def test_cropping_and_padding_are_exact(bring):
    data = np.random.default_rng(0).random((7, 8, 9)) + 1
    image = Volume(data, rigid(0) @ np.diag([1, 2, 3, 1]))
    expected = data.copy()
    expected[:2], expected[:, -3:] = 0, 0
    other = turned(boxed(image, (-2, 4, 0), (1, -3, 5)))
    np.testing.assert_array_equal(bring(other, image).data, expected)


def test_cropped_and_padded_files_give_the_same_result(brain, plain, clean):
    truth = brain.truth.holding(clean)
    mask, roi, truth = (boxed(v, (5, -1, 3), (-1, 2, 0)) for v in (brain.mask, brain.rois, truth))
    result = plain(brain.image, mask=mask, roi=roi, truth=truth)
    np.testing.assert_array_equal(result.labels.data, clean)
    assert result.scores.error_rate == mrfseg.evaluate(result, truth).error_rate == 0


def test_a_map_is_interpolated_linearly():
    data = np.random.default_rng(0).random((20, 22, 24))
    source, onto = Volume(data, np.eye(4)), Volume(np.zeros((9, 8, 7)), rigid(1, 0))
    onto = shifted(onto, [5, 6, 7])
    expected = ndimage.affine_transform(data, onto.affine, output_shape=onto.grid, order=1)
    np.testing.assert_allclose(bring_map(source, onto).data, expected, 1e-5)


def test_finer_voxels_are_averaged():
    fine = Volume(np.random.default_rng(0).random((12, 12, 12)), np.eye(4))
    coarse = Volume(np.zeros((4, 4, 4)), binning(np.array([3, 3, 3])))
    means = fine.data.reshape(4, 3, 4, 3, 4, 3).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(bring_map(fine, coarse).data, means, 1e-5)
    np.testing.assert_array_equal(
        bring_mask(fine.holding(fine.data > 0.5), coarse).data.ravel(),
        (fine.data > 0.5).reshape(4, 3, 4, 3, 4, 3).mean(axis=(1, 3, 5)).ravel() > 0.5,
    )


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("blank", [0, np.nan])
def test_the_edge_of_a_stripped_channel_is_not_darkened(brain, blank, step):
    flat = brain.mask.holding(np.where(brain.mask.data, 100.0, blank))
    onto = Volume(np.zeros((30, 30, 30)), rigid(0, 3) @ flat.affine @ np.diag([step] * 3 + [1]))
    assert set(bring_channel(flat, onto).volume.data.round(2).ravel()) == {0, 100}


def test_files_of_another_resolution(brain, plain, clean):
    def finer(volume):
        data = volume.data.repeat(2, 0).repeat(2, 1).repeat(3, 2)
        return turned(Volume(data, volume.affine @ np.linalg.inv(binning(np.array([2, 2, 3])))))

    mask, roi, truth = map(finer, (brain.mask, brain.rois, brain.truth.holding(clean)))
    result = plain(brain.image, mask=mask, roi=roi, truth=truth)
    np.testing.assert_array_equal(result.labels.data, clean)
    assert result.scores.error_rate == mrfseg.evaluate(result, truth).error_rate == 0


def test_labels_are_never_mixed_and_priors_are(brain):
    labels = shifted(boxed(brain.truth, (1, 1, 1), (1, 1, 1)), [1, 1, 1])
    priors = {"GM": labels.holding(labels.data == 2)}
    conformed = cropped(Subject(brain.image, priors=priors, truth=labels))
    np.testing.assert_array_equal(conformed.truth.data, brain.truth.data)
    assert len(np.unique(conformed.hints.priors[1])) > 10


@pytest.mark.parametrize("role", ["mask", "truth"])
def test_a_file_that_misses_the_brain(brain, plain, role):
    padded = boxed(brain.truth, (2, 2, 2), (2, 2, 2))
    for distance, cause in [(50, "misses the brain"), (400, "marks nothing within the field")]:
        with pytest.raises(InputError, match=f"phantom_truth {cause}"):
            plain(brain.image, **{role: shifted(padded, [distance, 0, 0])})


def test_a_loose_mask_on_another_grid_is_only_flagged(brain, plain):
    everything = boxed(brain.mask.holding(np.ones(brain.mask.grid)), (2, 2, 2), (2, 2, 2))
    assert "loose-mask" in [flag.code for flag in plain(brain.image, mask=everything).flags]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("way", ["same grid", "thick", "slab", "stripped"])
def test_a_moved_channel_is_put_back(t1, flair, way, seed):
    if way == "stripped":
        flair = mrfseg.phantom(bias=0.4, contrast="t2").image
    channel = moved(flair, motion := rigid(seed))
    if way == "thick":
        channel = turned(thick(channel, 2))
    elif way == "slab":
        channel = boxed(channel, (0, 0, -30), (0, 0, -30))
    brought = bring_channel(channel, t1)
    assert error(brought, motion) < 0.5
    assert brought.motion.degrees == pytest.approx(10, abs=0.3)
    assert brought.motion.mm == pytest.approx(15, abs=4)  # the brain lies off the turn's centre
    inner = np.s_[25:-25, 25:-25, 42:46]
    seen = brought.volume.opaque[inner]
    assert np.corrcoef(brought.volume.data[inner][seen], flair.data[inner][seen])[0, 1] > 0.88


def test_a_bias_field_does_not_pass_for_a_shift():
    t1, t2 = (mrfseg.phantom((44, 56, 40), bias=0.6, noise=0.07, contrast=c) for c in ("t1", "t2"))
    assert register(t2.image, t1.image).mm < 0.2


def test_a_channel_whose_header_is_far_off(t1, flair):
    brought = bring_channel(replace(flair, affine=(motion := rigid(0, 120)) @ flair.affine), t1)
    assert error(brought, motion) < 0.01 and not brought.interpolated
    np.testing.assert_array_equal(brought.volume.data, flair.data)


def test_an_aligned_channel_is_untouched(t1, flair):
    slightly = moved(flair, rigid(0, 0.3, 0))
    for given, kept in [(turned(flair), flair), (boxed(slightly, (3, 0, 1), (0, 2, 0)), slightly)]:
        brought = bring_channel(given, t1)
        np.testing.assert_array_equal(brought.volume.data, kept.data)
        assert brought.summary == {
            "name": "flair", "motion_mm": 0, "motion_degrees": 0, "interpolated": False
        }  # fmt: skip
    assert bring_channel(moved(flair, rigid(0, 0.8, 0)), t1).interpolated


def test_what_is_never_registered(t1, flair):
    away, cut = moved(flair, rigid(0)), ((0, 0, -44), (0, 0, -43))
    for channel, image, rigidly in [
        (Volume(away.data), t1, True),
        (away, replace(t1, placed=False), True),
        (boxed(away, *cut), boxed(t1, *cut), True),
        (away, t1, False),
    ]:
        brought = bring_channel(channel, image, rigidly)
        assert brought.motion is None
        np.testing.assert_array_equal(brought.volume.data, channel.data)
    with pytest.raises(InputError, match="lies up to 10 mm away"):
        bring_channel(shifted(flair, [10, 0, 0]), t1, rigidly=False)
    with pytest.raises(InputError, match="outside the field of view"):
        bring_channel(shifted(thick(flair, 2), [400, 0, 0]), t1, rigidly=False)


def test_a_channel_that_will_not_register(brain, plain):
    noise = brain.image.holding(np.random.default_rng(0).random(brain.image.grid))
    upside_down = brain.image.holding(brain.image.data.transpose(2, 1, 0)[:, ::-1])
    for channel in (noise, upside_down):
        with pytest.raises(InputError, match=r"will not register.*--no-register"):
            plain(brain.image, channels=[channel])
    assert plain(brain.image, channels=[noise], register=False).channels[0].motion is None


def test_registration_repeats_for_any_threads_and_storage(t1, flair):
    channel = thick(moved(flair, rigid(0)), 3)
    with threads.limit(1):
        first = bring_channel(channel, t1)
    np.testing.assert_array_equal(bring_channel(channel, t1).volume.data, first.volume.data)
    assert error(bring_channel(turned(channel), turned(t1)), first.motion.matrix) < 0.02


def test_the_scan_knows_where_a_channel_has_data(brain):
    t2 = mrfseg.phantom(brain.image.grid, seed=1, contrast="t2").image
    inner = ndimage.binary_erosion(brain.mask.data)
    slab = turned(thick(boxed(t2, (0, 0, -10), (0, 0, 0)), 2))
    channels = (t2, slab, t2.holding(np.where(inner, t2.data, np.nan)))
    conformed = cropped(Subject(brain.image, channels=channels), register=False)
    scan, crop = conformed.scan, conformed.frame.crop
    assert scan.covered[:2].all() and not scan.values[~scan.covered].any()
    np.testing.assert_array_equal(scan.covered[3], crop(inner | (brain.mask.data == 0)))
    above = np.broadcast_to(np.arange(40) >= 10, brain.image.grid)
    np.testing.assert_array_equal(scan.covered[2], crop(above))
    assert cropped(Subject(brain.image, channels=(t2,))).scan.covered is None


@pytest.mark.parametrize("options", [(), ("--slice", "axial:30")])
def test_the_reports_give_the_motion_and_show_the_channel(tmp_path, options):
    t1, t2 = (mrfseg.phantom((60, 70, 60), contrast=each).image for each in ("t1", "t2"))
    t1.to_nibabel().to_filename(tmp_path / "t1.nii")
    thick(moved(t2, rigid(0, 6, 0)), 2).to_nibabel().to_filename(path := tmp_path / "t2.nii")
    run = launch("segment", tmp_path / "t1.nii", "--channel", path, "-o", tmp_path, *options)
    assert run.wait() == 0, run.communicate()
    [channel] = json.loads((tmp_path / "t1_report.json").read_text())["channels"]
    assert channel["name"] == str(path) and channel["interpolated"]
    assert (channel["motion_mm"], channel["motion_degrees"]) == pytest.approx((6, 0), abs=0.5)
    image, overlay = (tmp_path / "t1_report.html").read_text("utf-8").split("t2.nii:")
    assert f"moved by {channel['motion_mm']:.1f} mm" in overlay
    assert (
        overlay.count('class="outline"') == image.count('class="outline"') == (1 if options else 3)
    )


@pytest.mark.parametrize(
    ("image", "channel"),
    [
        ("scans/113-02-MPRAGE_processed_reg.nii.gz", "scans/113-02-FLAIR_processed_reg.nii.gz"),
        ("ms/patient26_T1.nii.gz", "ms/patient26_FLAIR.nii.gz"),
        tuple(f"brainweb/{each}_icbm_normal_1mm_pn3_rf20.rawb.gz" for each in ("t1", "pd")),
    ],
)
def test_real_scans_that_are_aligned(data, image, channel):
    image, channel = mrfseg.read(data / image), mrfseg.read(data / channel)
    np.testing.assert_array_equal(bring_channel(channel, image).volume.data, channel.data)


def test_a_real_flair_registers_to_its_own_head_alone(data):
    t1, own, other = (
        mrfseg.read(data / f"heads/older{name}.nii.gz")
        for name in ("05_T1", "05_FLAIR", "01_FLAIR")
    )
    first, motion = bring_channel(own, t1).motion.matrix, rigid(0)
    assert error(bring_channel(replace(own, affine=motion @ own.affine), t1), motion @ first) < 0.5
    with pytest.raises(InputError, match="will not register"):
        bring_channel(other, t1)
