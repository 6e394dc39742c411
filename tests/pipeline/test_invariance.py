"""How a scan is stored, scaled or padded does not decide its labels."""

from functools import partial

import nibabel as nib
import numpy as np
import pytest

import mrfseg
from mrfseg.image.writing import encode

TIES = 1e-3  # the share of the brain that rounding may tip over
SEEDS = range(3)


@pytest.fixture(scope="module", params=["default", "rois", "paper", "paper slice"])
def run(request, brain, paper):
    options = {} if request.param == "default" else {"roi": brain.rois}
    options |= {"config": paper} if "paper" in request.param else {}
    options |= {"slice": "coronal:30"} if "slice" in request.param else {}
    return partial(mrfseg.segment, **options)


@pytest.fixture(scope="module")
def reference(run, brain):
    return run(brain.image)


def canonical(volume):
    return np.asarray(nib.as_closest_canonical(volume.to_nibabel()).dataobj)


@pytest.mark.parametrize("seed", SEEDS)
def test_flipping_and_permuting_axes(run, reference, brain, seed):
    rng = np.random.default_rng(seed)
    turns = np.c_[rng.permutation(3), rng.choice([-1, 1], 3)]
    result = run(brain.image.to_nibabel().as_reoriented(turns))
    assert np.mean(canonical(result.labels) != reference.labels.data) <= TIES / 10
    for name, build in reference.maps.items():
        np.testing.assert_allclose(canonical(result.maps[name]()), build().data, 1e-3, 1e-3)


@pytest.mark.parametrize("factor", [1e-6, 1e7, *np.random.default_rng(0).lognormal(0, 4, 2)])
def test_rescaling_intensities(run, reference, brain, factor):
    result = run(brain.image.holding(brain.image.data * factor))
    assert np.sum(result.labels.data != reference.labels.data) <= 3 * TIES * result.counts["sites"]
    for scaled, original in zip(result.classes, reference.classes, strict=True):
        assert scaled.mean == pytest.approx(original.mean * factor, rel=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_padding_with_background(run, reference, brain, seed):
    widths = np.random.default_rng(seed).integers(0, 20, (3, 2))
    affine = brain.image.affine @ nib.affines.from_matvec(np.eye(3), -widths[:, 0])
    options = {}
    if "roi" in run.keywords:
        options["roi"] = np.pad(brain.rois.data, widths)
    image = nib.Nifti1Image(np.pad(brain.image.data, widths), affine)
    if "slice" in run.keywords:
        options["slice"] = f"coronal:{30 + widths[1, 0]}"
        widths[1] = 0
    result = run(image, **options)
    np.testing.assert_array_equal(result.labels.data, np.pad(reference.labels.data, widths))


def test_a_few_negative_voxels(run, reference, brain):
    data = brain.image.data.copy()
    darkest = np.unravel_index(np.argsort(np.where(data, data, np.inf), None)[:3], data.shape)
    data[darkest] *= -1
    result = run(brain.image.holding(data))
    assert result.counts["sites"] == reference.counts["sites"]
    assert np.sum(result.labels.data != reference.labels.data) <= 5 * TIES * result.counts["sites"]


def test_the_thread_count(run, reference, brain):
    alone = run(brain.image, threads=1)
    assert encode(alone.labels, labels=True) == encode(reference.labels, labels=True)
