import numpy as np
import pytest
from scipy import ndimage

import mrfseg
from mrfseg.anatomy import skull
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
    skull.refuse_head(given.scan)


@pytest.mark.parametrize("contrast", LEVELS)
@pytest.mark.parametrize("view", VIEWS)
def test_a_head_is_refused_and_its_brain_is_not(contrast, view):
    part, spacing = VIEWS[view]
    refuse_head(scan_of(brain(contrast=contrast).image.data[part], spacing=spacing))
    with pytest.raises(InputError, match="--mask" if view == "coronal" else "whole head.*--mask"):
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
def test_swapped_tissues_are_an_error(actual, claimed):
    scan = scan_of(brain(contrast=actual).image.data)
    with pytest.raises(InputError, match="set --contrast"):
        codes(scan, contrast=claimed)
    assert "wrong-contrast" in codes(scan, contrast=claimed, classes=3)


@pytest.mark.parametrize("least", [-np.inf, 0])
def test_the_ripples_around_a_resampled_brain_are_no_tissue(least):
    image = brain().image.data
    there_and_back = ndimage.shift(ndimage.shift(image, 0.2, order=5), -0.2, order=5)
    rippled = scan_of(np.maximum(np.rint(there_and_back), least))
    assert rippled.mask.sum() > 1.2 * brain().mask.data.sum()
    labels = stages.segment(rippled.subject, Settings()).labels.data
    assert np.mean((labels != brain().truth.data)[(labels > 0) | (image > 0)]) < 0.15


def test_a_tight_mask_does_not_turn_cortex_into_csf(data):
    scan = mrfseg.read(data / "miccai" / "1002.nii.gz")
    inner = ndimage.binary_erosion(scan.data != 0)
    wide, tight = (mrfseg.segment(scan, mask=m, atlas="none") for m in (scan.data != 0, inner))
    assert np.mean((wide.labels.data != tight.labels.data)[inner]) < 0.02
    assert tight.classes[0].voxels < 0.12 * inner.sum()


def test_odd_shares_are_flagged():
    phantom = brain()
    swollen = ndimage.binary_erosion(phantom.mask.data, iterations=7)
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
