"""Lesions, and further contrasts with the atlas."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import mrfseg
from mrfseg.image.volume import Volume
from tests.anatomy.support import dice, head, wrong

SHAPE = (72, 84, 72)
LEVELS = {"t1": 660, "flair": 1100, "t2": 720}


@cache
def lesions():
    """Three balls, where every phantom has cerebral white matter, and no ventricle near."""
    drawn = np.array([head(SHAPE, seed=n).structures.data for n in range(6)])
    depth = ndimage.distance_transform_edt(np.isin(drawn, (2, 41)).all(axis=0))
    depth[ndimage.binary_dilation(np.isin(drawn, (4, 43)).any(axis=0), iterations=5)] = 0
    balls, grid = np.zeros(SHAPE, bool), np.indices(SHAPE).T
    for _ in range(3):
        away = np.linalg.norm(grid - np.unravel_index(depth.argmax(), SHAPE), axis=3).T
        balls |= away < 2.1
        depth[away < 12] = 0
    return balls


def ill(contrast):
    image = head(SHAPE, contrast=contrast, bias=0).image
    level = np.random.default_rng(0).normal(LEVELS[contrast], 25, SHAPE)
    return image.holding(np.where(lesions(), level, image.data))


@pytest.mark.parametrize(
    "contrasts", [("t1", "flair"), ("t1", "t2"), ("flair",), ("t1", "t2", "flair")]
)
def test_lesions_are_found_counted_and_white(contrasts):
    first, *others = map(ill, contrasts)
    result = mrfseg.segment(first, channels=others)
    found = result.anatomy.labels.data == 77
    assert dice(found, lesions()) > 0.85 and (result.labels.data[found] == 3).all()
    assert result.anatomy.lesions == (pytest.approx(found.sum() * first.voxel_ml), 3)


def test_on_a_t1_alone_they_are_white_matter_and_not_measured():
    result = mrfseg.segment(ill("t1"))
    assert np.mean(result.labels.data[lesions()] == 3) > 0.85
    assert result.anatomy.lesions is None and 77 not in result.anatomy.table.numbers


def test_a_healthy_head_has_none():
    result = mrfseg.segment(head().image, channels=[head(contrast="flair").image])
    assert result.anatomy.lesions == (0, 0)


def test_a_channel_helps_where_it_can_and_harms_nowhere():
    noisy, t2 = head(noise=0.09), head(contrast="t2", noise=0.01).image

    def labels(*channels):
        return mrfseg.segment(noisy.image, channels=channels, register=False).labels.data

    alone, truth = labels(), noisy.truth.data
    half = labels(Volume(t2.data[:, :, :26], t2.affine))
    assert wrong(half[..., :26], truth[..., :26]) < 0.9 * wrong(alone[..., :26], truth[..., :26])
    np.testing.assert_array_equal(half[..., 30:], alone[..., 30:])
    thick = labels(t2.holding(ndimage.uniform_filter1d(t2.data, 3, axis=2)))
    assert wrong(thick, truth) < 1.02 * wrong(alone, truth)


def test_a_patient(data):
    t1, flair, truth = (data / f"ms/patient19_{x}.nii.gz" for x in ("T1", "FLAIR", "lesions"))
    found = mrfseg.segment(t1, channels=[flair]).anatomy.labels.data == 77
    assert dice(found, mrfseg.read(truth).data > 0) > 0.75


def test_a_blurred_channel_reports_its_tissues_own_deviations():
    t2 = head(contrast="t2", noise=0.05, bias=0).image
    t2 = t2.holding(ndimage.uniform_filter1d(t2.data, 3, axis=2))
    result = mrfseg.segment(head(bias=0).image, channels=[t2], register=False, denoise=False)
    white = ndimage.binary_erosion(head().truth.data == 3)
    assert result.model.stds[2, 1] == pytest.approx(t2.data[white].std(), rel=0.3)
