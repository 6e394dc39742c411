"""The measures of quality and their flags, and the totals."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import mrfseg
from mrfseg.anatomy.atlas import BUILT_IN, load_atlas
from mrfseg.anatomy.labels import LabelTable
from mrfseg.image.volume import Volume
from tests.cli.support import head as make_head

CEREBELLUM = (7, 8, 46, 47)
LEFT = (2, 3, 10, 11, 12, 13, 17, 18, 26, 28)


def codes(result):
    return {flag.code for flag in result.flags}


def spoilt(data, **options):
    return mrfseg.segment(Volume(data, make_head().image.affine), **options)


def test_a_sound_head_has_every_measure_and_no_flag(head):
    assert None not in head[0].quality.values() and not head[0].flags


@pytest.mark.parametrize("smoothed", [0, 0.7])
def test_snr_is_that_of_the_image_even_where_its_noise_is_smooth(smoothed):
    clean = mrfseg.phantom((64, 76, 64), noise=0, bias=0)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 76, 64)), smoothed)
    image = clean.image.holding((clean.image.data + 45 * noise / noise.std()) * clean.mask.data)
    assert mrfseg.segment(image, atlas="none").quality["snr"] == pytest.approx(20, rel=0.12)


def test_measures_do_not_depend_on_units_or_storage(head):
    image = make_head().image.to_nibabel().as_reoriented([[2, -1], [0, 1], [1, -1]])
    other = mrfseg.segment(Volume(image.get_fdata() * 1e-5, image.affine))
    assert other.quality == pytest.approx(head[0].quality, rel=0.03, abs=0.003)


def test_a_missing_cerebellum_is_named():
    brain = make_head(scalp=False)
    result = spoilt(brain.image.data * ~np.isin(brain.structures.data, CEREBELLUM))
    [small] = (flag.message for flag in result.flags if flag.code == "missing-structure")
    assert "Left-Cerebellum-Cortex" in small and "Cerebral" not in small


def test_a_tight_mask_is_flagged_and_an_excluded_lesion_is_not():
    image, _, _, mask = make_head()
    tight = mask.holding(ndimage.binary_erosion(mask.data, iterations=2))
    assert "missing-brain" in codes(mrfseg.segment(image, mask=tight))
    lesion = np.zeros(image.grid, bool)
    lesion[16:32, 34:42, 26:34] = True
    assert not mrfseg.segment(image, exclude=image.holding(lesion)).flags


def test_a_head_that_is_cut_off():
    result = spoilt(make_head().image.data[:, :, :36])
    assert "cut-off" in codes(result) and result.quality["coverage"] < 0.95


def test_the_smaller_side_is_named():
    data = make_head().image.data.copy()
    data[:16, 20:40, 22:36] = 100
    result = spoilt(data)
    assert result.quality["asymmetry"] < -0.05
    assert "The left hemisphere" in dict(result.flags)["asymmetry"]


@pytest.mark.parametrize(
    ("code", "spoil"),
    [
        ("blurred", lambda x: ndimage.gaussian_filter(x, 1)),
        ("noisy", lambda x: np.hypot(x + np.random.default_rng(0).normal(0, 130, x.shape), 1)),
        ("ghosting", lambda x: x + 0.2 * np.roll(x, 28, 1)),
        ("strong-bias", lambda x: x * np.geomspace(1, 20, 56)[:, None]),
    ],
)
def test_poor_images(code, spoil):
    assert code in codes(spoilt(spoil(make_head().image.data)))


def test_a_slice_has_no_missing_parts():
    result = mrfseg.segment(make_head().image, slice="sagittal:14")
    assert not codes(result) - {"empty-class", "low-separation"} and result.quality["cnr"] > 2
    assert result.totals["left_hemisphere"] > 0 == result.totals["right_hemisphere"]


def test_totals_are_sums_of_structures(head):
    result, _ = head
    labels, ml = result.anatomy.labels.data, result.labels.voxel_ml
    parts = {"left_hemisphere": LEFT, "cerebellum": CEREBELLUM}
    parts["ventricles"] = (4, 5, 14, 15, 31, 43, 44, 63)
    for name, numbers in parts.items():
        assert result.totals[name] == pytest.approx(np.isin(labels, numbers).sum() * ml)
    assert result.totals["brain"] == pytest.approx((result.labels.data > 1).sum() * ml)
    rest = sum(result.totals[name] for name in ("left_hemisphere", "right_hemisphere"))
    rest += result.totals["cerebellum"] + (labels == 16).sum() * ml
    assert rest == pytest.approx(result.totals["brain"])


@pytest.mark.parametrize("mirrors", [True, False])
def test_an_atlas_without_known_names_still_has_sides(head, tmp_path, mirrors):
    atlas = load_atlas(BUILT_IN)
    table = LabelTable(
        x._replace(name=f"Teil {x.number}", mirror=x.mirror if mirrors else x.number)
        for x in atlas.table
    )
    (tmp_path / "own.npz").write_bytes(replace(atlas, table=table).encode())
    data = make_head().image.data.copy()
    data[:16, 20:40, 22:36] = 100
    totals = spoilt(data, atlas=tmp_path / "own.npz").totals
    assert list(totals) == ["brain", "left_hemisphere", "right_hemisphere"]
    assert totals["left_hemisphere"] + totals["right_hemisphere"] == pytest.approx(totals["brain"])
    assert 0.7 < totals["left_hemisphere"] / totals["right_hemisphere"] < 0.96


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("varied/infant_stripped.nii.gz", "missing-structure"),
        ("varied/thick_cut_off.nii.gz", "cut-off"),
        ("heads/older05_T1.nii.gz", None),
    ],
)
def test_real_scans(data, name, expected):
    found = codes(mrfseg.segment(data / name))
    assert expected in found if expected else not found
