import numpy as np
import pytest
from scipy import ndimage

from mrfseg.anatomy import head
from mrfseg.anatomy.phantom import LEVELS
from mrfseg.errors import InputError
from mrfseg.pipeline import stages
from mrfseg.settings.method import Settings
from tests.tissue.support import brain, fit_of, scan_of

VIEWS = {  # a part of the volume, and its voxel size
    "whole": (np.s_[:], 3),
    "thick": (np.s_[:, :, ::2], (3, 3, 6)),
    "axial": (np.s_[:, :, 33:34], 3),
    "coronal": (np.s_[:, 35:36], 3),
    "slab": (np.s_[:, :, 30:35], 3),
    "half": (np.s_[30:], 3),
}


def codes(given, **options):
    return {flag.code for flag in stages.segment(given.subject, Settings(**options)).flags}


def refuse_head(given):
    head.refuse_head(given.scan)


@pytest.mark.parametrize("contrast", LEVELS)
@pytest.mark.parametrize("view", VIEWS)
def test_a_head_is_refused_and_its_brain_is_not(contrast, view):
    part, spacing = VIEWS[view]
    refuse_head(scan_of(brain(contrast=contrast).image.data[part], spacing=spacing))
    with pytest.raises(InputError, match=r"whole head.*--mask"):
        refuse_head(scan_of(brain(contrast=contrast, scalp=True).image.data[part], spacing=spacing))


def test_crops_and_patterns_are_not_heads():
    refuse_head(scan_of(brain().image.data[15:45, 15:55, 20:45]))
    for seed in range(10):
        blobs = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 40, 40)), 2)
        refuse_head(scan_of(50 + 50 * np.digitize(blobs, np.quantile(blobs, [0.2, 0.6]))))


def test_a_head_with_rois_needs_classes_beyond_the_tissues():
    phantom = brain(scalp=True)
    scan = scan_of(phantom.image.data, rois=phantom.rois.data)
    with pytest.raises(InputError, match="whole head"):
        fit_of(scan)
    rois = np.where(ndimage.binary_dilation(phantom.mask.data), phantom.rois.data, 4).astype(
        np.uint8
    )
    assert len(fit_of(scan_of(phantom.image.data, rois=rois)).model.means) == 4


@pytest.mark.parametrize("classes", [2, 4, 5])
def test_a_head_is_refused_for_any_number_of_classes(classes):
    with pytest.raises(InputError, match="whole head"):
        fit_of(scan_of(brain(scalp=True).image.data), classes=classes)


def test_a_head_is_refused_whatever_the_level_of_its_air():
    with pytest.raises(InputError, match="whole head"):
        refuse_head(scan_of(brain(scalp=True).image.data + 1000))


@pytest.mark.parametrize(("background", "offset"), [(5, 0), (0, 1000), (2000, 0)])
def test_a_background_that_is_not_zero_is_refused(background, offset):
    image = brain().image.data
    with pytest.raises(InputError, match="background is not zero"):
        fit_of(scan_of(np.where(image == 0, background, image) + offset))


@pytest.mark.parametrize("noise", [0, 5])
def test_the_outermost_of_nested_blocks_is_no_background(noise):
    blocks = np.pad(
        np.pad(np.full((12, 12, 12), 130), 6, constant_values=80), 4, constant_values=30
    )
    refuse_head(scan_of(np.random.default_rng(0).normal(blocks, noise)))


@pytest.mark.parametrize("contrast", LEVELS)
def test_a_sound_result_has_no_flags(contrast):
    assert not codes(scan_of(brain(contrast=contrast).image.data), contrast=contrast)


@pytest.mark.parametrize(
    ("actual", "claimed"),
    [("t2", "t1"), ("pd", "t1"), ("flair", "t1"), ("t1", "t2"), ("t1", "flair")],
)
def test_a_wrong_contrast_is_flagged(actual, claimed):
    assert "wrong-contrast" in codes(scan_of(brain(contrast=actual).image.data), contrast=claimed)


def test_the_ripples_around_a_resampled_brain_are_flagged():
    phantom = brain()
    scan = scan_of(np.rint(ndimage.shift(phantom.image.data, 0.4, order=3)))
    assert "halo" in codes(scan)
    assert "halo" not in codes(scan_of(scan.values[0], mask=phantom.mask.data > 0))


def test_odd_shares_are_flagged():
    phantom = brain()
    swollen = ndimage.binary_erosion(phantom.mask.data, iterations=6)
    image = np.where(
        swollen, np.random.default_rng(0).normal(220, 27, swollen.shape), phantom.image.data
    )
    assert "odd-shares" in codes(scan_of(image))


def test_classes_that_barely_separate_are_flagged():
    phantom = brain()
    image = np.random.default_rng(0).normal(100 + 10.0 * phantom.truth.data, 10)
    scan = scan_of(image * phantom.mask.data, rois=phantom.truth.data)
    assert "low-separation" in codes(scan, denoise=False, beta=0)


def test_an_empty_class_is_an_error_except_on_one_slice():
    scan = scan_of(brain().image.data)
    with pytest.raises(InputError, match=r"class .* ended up empty"):
        codes(scan, beta=1e4)
    with pytest.raises(InputError, match="only 2 different values"):
        codes(scan_of(np.where(brain().truth.data == 3, 200, 100) * brain().mask.data))
    top = np.flatnonzero(brain().mask.data.any(axis=(0, 1)))[-1]
    assert "empty-class" in codes(
        scan_of(
            brain().image.data,
        ),
        slice=f"axial:{top}",
    )
