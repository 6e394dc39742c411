"""The label-cost model as users meet it."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import mrfseg
from benchmarks.mosaics import LAYOUTS, covering_and_variation, mosaic
from mrfseg.anatomy.phantom import phantom as make_phantom
from mrfseg.errors import InputError, UsageError
from mrfseg.regions import merging
from mrfseg.settings.method import ADMITS

CONFIG = Path(__file__).parents[2] / "configs/regions.toml"


def segment(image, **options):
    return mrfseg.segment(image, config=CONFIG, **options)


def covering(result, truth):
    return covering_and_variation(result.labels.to_array(), truth)[0]


def shaded(seed=0):
    """Return a colour mosaic under smooth shading, which is no longer flat."""
    image, truth = mosaic(5, "cells", (90, 120), 3, True, seed)
    shading = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=truth.shape), 4)
    return image + 8 * shading[..., None] / shading.std(), truth


@pytest.mark.parametrize("solver", ["expansion", "split"])
@pytest.mark.parametrize("colour", [False, True], ids=["grey", "colour"])
@pytest.mark.parametrize("count", range(2, 9))
def test_finds_the_number_of_regions(count, colour, solver):
    layout, noise = LAYOUTS[(count + colour) % 4], (0, 4, 10)[count % 3]
    image, truth = mosaic(count, layout, (90, 110), noise, colour, seed=count)
    result = segment(image, solver=solver)
    assert len(result.classes) == count
    assert covering(result, truth) > 0.98


@pytest.mark.parametrize("colour", [False, True], ids=["grey", "colour"])
def test_a_blurred_or_compressed_edge_is_no_region(colour):
    image, _ = mosaic(4, "cells", (128, 128), 0, colour)
    noise = np.random.default_rng(0).normal(0, 4, image.shape)
    soft = ndimage.gaussian_filter(image.astype(float), 0.7, axes=(0, 1)) + noise
    file = io.BytesIO()
    Image.fromarray((image + noise).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=90)
    assert [len(segment(each).classes) for each in (soft, np.asarray(Image.open(file)))] == [4, 4]


def test_objects_of_the_same_colours_differ_in_texture():
    rows, columns = np.indices((120, 160))
    truth = (columns >= 80).astype(int)
    waves = np.sin(2 * np.pi * rows / np.where(truth, 4.3, 60))
    image = (120 + 30 * waves)[..., None] * [1, 0.9, 0.6]
    image[0, :8], image[-1, :8] = 0, 255
    assert covering(segment(image, regions="objects", classes=2), truth) > 0.9


@pytest.mark.parametrize("shape", [(150, 170), (45, 40, 35)])
def test_patches_that_start_from_tiles_still_find_the_outlines(shape, monkeypatch):
    monkeypatch.setattr(merging, "TILES", 2500)
    image, truth = mosaic(4, "cells", shape, 5, False)
    mask = np.indices(shape).sum(axis=0) > 30
    assert covering(segment(image, mask=mask), (truth + 1) * mask) > 0.995


def test_noise_is_one_region():
    assert len(segment(np.random.default_rng(0).normal(size=(80, 80))).classes) == 1


@pytest.mark.parametrize("neighbours", [6, 26])
def test_a_volume_of_thick_slices(neighbours):
    image, truth = mosaic(4, "cells", (40, 40, 12), 10, False)
    assert covering(segment(image, spacing=(1, 1, 5), neighbours=neighbours), truth) > 0.99


@pytest.mark.parametrize("solver", ADMITS["label-cost"])
def test_the_energy_never_rises_and_is_the_sum_of_its_parts(solver):
    result = segment(ndimage.gaussian_filter(shaded()[0], 1, axes=(0, 1)), solver=solver)
    solution, parts = result.solution, result.solution.parts
    assert (solution.solver, result.settings.regions) == (solver, "objects")
    assert np.diff(solution.trace).max() <= 1e-6
    assert solution.trace[0] > solution.trace[-1] == pytest.approx(solution.energy)
    assert parts["prior"] == pytest.approx(parts["smoothness"] + parts["elastic"] + parts["label"])
    assert parts["label"] == len(result.classes) * result.settings.label_cost


def test_elastic_measures_length_and_smoothness_follows_contrast():
    disc = np.linalg.norm(np.indices((100, 100)) - 49.5, axis=0) < 30
    parts = segment(100.0 * disc + 50, beta=2, elastic=2).solution.parts
    assert parts["elastic"] == pytest.approx(2 * 2 * np.pi * 30, rel=0.02)
    assert 0 < parts["smoothness"] < parts["elastic"] / 5


@pytest.mark.parametrize("weight", ["beta", "elastic", "label_cost"])
def test_each_weight_removes_regions(weight):
    image, _ = shaded()
    light = {"beta": 1, "elastic": 1, "label_cost": 1}
    assert len(segment(image, **light).classes) > 5
    assert len(segment(image, **light | {weight: 1e6}).classes) == 1


@pytest.mark.parametrize("solver", ["expansion", "split"])
@pytest.mark.parametrize("count", [2, 5, 9, 50])
def test_a_fixed_number_of_regions_runs_from_dark_to_bright(count, solver):
    result = segment(shaded()[0][..., 1], classes=count, solver=solver)
    assert np.unique(result.labels.data).tolist() == list(range(1, count + 1))
    assert np.diff([each.mean for each in result.classes]).min() > -2


def test_the_same_labels_for_any_threads_and_units():
    image, _ = shaded()
    first = segment(image, threads=1)
    again = segment(image, threads=2)
    assert np.array_equal(first.labels.data, again.labels.data)
    assert first.solution.trace == again.solution.trace
    for factor in (1e-6, 1e7):
        assert covering(segment(image * factor), first.labels.to_array()) > 0.99


def test_a_mask_of_separate_voxels_and_an_outlier():
    image, truth = mosaic(3, "stripes", (60, 60), 2, False)
    mask = (np.indices(truth.shape) % 2 == 0).all(axis=0)
    labels = segment(image, mask=mask, classes=3).labels.to_array()
    assert np.array_equal(labels > 0, mask)
    assert covering_and_variation(labels[mask], truth[mask])[0] > 0.99
    spiked = image.astype(float)
    spiked[5, 5] = 1e9
    assert covering(segment(spiked), truth) > 0.99


def test_a_slice_shows_its_tissues_with_or_without_geometry():
    image, truth, _, mask = make_phantom((160, 190, 1), noise=0.03)
    assert segment(image, mask=mask, classes=3, truth=truth).scores.error_rate < 0.12
    picture = segment(image.data[..., 0])
    assert picture.settings.regions == "tissues"
    assert 4 <= len(picture.classes) <= 7


def test_classes_from_rois_may_be_dropped():
    image, truth, rois, mask = make_phantom((96, 112, 1), noise=0.03)
    kept = segment(image, roi=rois, mask=mask, truth=truth, classes=3)
    assert kept.scores.error_rate < 0.12
    few = segment(image, roi=rois, mask=mask, classes=3, label_cost=1e9)
    assert [flag.code for flag in few.flags].count("class-dropped") == 2
    with pytest.raises(UsageError, match="leave out --roi"):
        segment(image, roi=rois, mask=mask, solver="split")


def test_more_regions_than_pixels():
    with pytest.raises(InputError, match="lower --classes"):
        segment(np.array([[0, 9], [3, 4]]), classes=5)


def test_a_rotated_picture_with_alpha_from_the_command_line(tmp_path):
    image, truth = mosaic(4, "stripes", (60, 90), 5, True)
    alpha = np.full(truth.shape, 255, np.uint8)
    alpha[:10] = 0
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(np.dstack([image, alpha]))).save(tmp_path / "a.png", exif=exif)
    command = [sys.executable, "-m", "mrfseg", "segment", "a.png", "--config", CONFIG, "-o", "."]
    subprocess.run(command, cwd=tmp_path, check=True)
    labels = Image.open(tmp_path / "a_labels.png")
    assert labels.mode == "P"
    assert covering_and_variation(np.asarray(labels), (truth + 1) * (alpha > 0))[0] > 0.99
    energy = json.loads((tmp_path / "a_report.json").read_text())["energy"]
    assert {"data", "smoothness", "elastic", "label"} <= set(energy)


def test_a_photograph_falls_into_a_few_objects(data):
    result = segment(min((data / "bsds").glob("*.jpg")))
    assert result.settings.regions == "objects"
    assert 3 <= len(result.classes) <= 16


def test_a_volume_keeps_grey_and_white_matter_apart():
    image, truth, _, mask = make_phantom((72, 84, 72), noise=0.03)
    labels = segment(image.data * (mask.data > 0)).labels.data
    grey, white = (np.bincount(labels[truth.data == tissue]).argmax() for tissue in (2, 3))
    assert 1 < grey < white <= labels.max() <= 7
