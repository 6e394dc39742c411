"""The Python interface, and scoring."""

import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

import mrfseg
from mrfseg import InputError, UsageError
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.settings.method import Settings


def test_importing_is_light():
    script = "import sys, mrfseg, mrfseg.image.names; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_type_checker_sees_the_real_types(tmp_path):
    lines = "".join(f"reveal_type(mrfseg.{name})\n" for name in mrfseg.__all__)
    script = f"import mrfseg\n{lines}reveal_type(mrfseg.segment('a').solution.energy)"
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--config-file=",
        "--follow-imports=silent",
        "-c",
        script,
    ]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert said.count('Revealed type is "def (') == len(mrfseg.__all__)
    assert 'float"' in said.splitlines()[-2]


@pytest.mark.parametrize("name", mrfseg.__all__)
def test_every_export_exists(name):
    assert callable(getattr(mrfseg, name)) and name in dir(mrfseg)


def test_paths_images_and_arrays_agree(brain, plain, clean, tmp_path):
    image, path = brain.image.to_nibabel(), tmp_path / "a b.nii.gz"
    image.to_filename(path)
    for source in (path, str(path), image, nib.load(path)):
        labels = plain(source).labels.to_nibabel()
        np.testing.assert_array_equal(labels.dataobj, clean, strict=True)
        np.testing.assert_allclose(labels.affine, image.affine)
    result = plain(brain.image.data, spacing=brain.image.spacing)
    np.testing.assert_array_equal(np.asarray(result.labels), clean)
    assert result.classes == plain(brain.image).classes


@pytest.mark.parametrize("part", [np.s_[:, :, 20], np.s_[:, 28:29], np.s_[..., None]])
def test_labels_come_back_in_the_shape_of_the_array(brain, plain, part):
    image, truth = brain.image.data[part].copy(), brain.truth.data[part]
    image.flags.writeable = False
    result = plain(image, roi=truth)
    assert result.labels.to_array().shape == image.shape
    assert np.mean(result.labels.to_array() != truth) < 0.05
    assert result.classes[0].volume_ml is None


def test_an_array_is_indexed_like_the_picture_beside_it(brain, plain, tmp_path):
    pixels, truth = brain.image.data[:40, 28].astype(np.uint16), brain.truth.data[:40, 28]
    Image.fromarray(pixels).save(tmp_path / "image.png")
    Image.fromarray(truth).save(tmp_path / "truth.png")
    expected = plain(pixels, roi=truth).labels.to_array()
    for image, roi in [(tmp_path / "image.png", truth), (pixels, tmp_path / "truth.png")]:
        np.testing.assert_array_equal(plain(image, roi=roi).labels.to_array(), expected)


def test_a_masked_array(brain, plain, clean):
    hidden = brain.mask.data == 0
    image = np.ma.masked_array(brain.image.data + 300 * hidden, hidden)
    np.testing.assert_array_equal(plain(image, spacing=brain.image.spacing).labels.data, clean)


def test_volumes_from_fractions_match_their_maps(brain):
    result = mrfseg.segment(brain.image)
    for each in result.classes:
        fractions = result.maps[f"pve_{each.name}"]().to_array()
        assert not fractions[brain.mask.data == 0].any()
        assert each.fraction_ml == pytest.approx(fractions.sum() * brain.image.voxel_ml, rel=1e-4)


def test_options_win_over_the_config(brain, plain, tmp_path):
    config = tmp_path / "a.toml"
    config.write_text("beta = 2\nneighbours = 18\njobs = 4")
    settings = plain(brain.image, config=config, beta=1).settings
    assert (settings.beta, settings.neighbours) == (1, 18)
    config.write_text('mask = "mask.nii"')
    with pytest.raises(UsageError, match="pass images as arguments"):
        plain(brain.image, config=config)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"neighbors": 6}, "try 'neighbours'"),
        ({"rois": None}, "try 'roi'"),
        ({"spacing": (1, 2)}, "one or 3 sizes"),
        ({"spacing": 0}, "one or 3 sizes"),
        ({"channels": "t2.nii"}, "must be a list"),
    ],
)
def test_wrong_arguments(brain, plain, options, cause):
    with pytest.raises(UsageError, match=cause):
        plain(brain.image.data, **options)


@pytest.mark.parametrize("image", [None, np.ones(5), np.ones((4, 4, 4, 2)), [["a", "b"]]])
def test_what_is_no_image(image):
    with pytest.raises(InputError, match="the image"):
        mrfseg.segment(image)


def test_progress_counts_the_sweeps(brain):
    sweeps = []
    subject = Subject(brain.image, roi=brain.rois)
    result = stages.segment(subject, Settings(solver="icm"), sweeps.append)
    assert sweeps == list(range(1, len(result.solution.trace)))


def test_scores_worked_out_on_paper():
    truth = np.array([[0, 1, 1, 2, 2], [2, 3, 3, 8, 0]])
    labels = np.array([[1, 1, 2, 2, 2], [0, 3, 3, 3, 0]])
    scores = mrfseg.evaluate(labels, truth)
    assert (scores.error_rate, scores.error_rate_all) == (2 / 7, 2 / 10)
    assert scores.dice == {"CSF": 2 / 3, "GM": 4 / 6, "WM": 1}
    assert mrfseg.evaluate(labels, truth, {3: "WM", 8: "glia", 9: "absent"}).dice == {
        "WM": 4 / 5,
        "glia": 0,
    }


def test_a_truth_that_is_numbered_otherwise(brain):
    with pytest.raises(InputError, match="the truth holds none of the labels 1, 2, 3"):
        mrfseg.evaluate(brain.truth, brain.truth.data * 50)


def test_a_slice_is_evaluated_against_the_whole_truth(brain, plain):
    result = plain(brain.image, truth=brain.truth, slice="sagittal:15")
    truth = brain.truth.to_nibabel().as_reoriented([[2, -1], [0, 1], [1, -1]])
    assert mrfseg.evaluate(result.labels.to_nibabel(), truth) == result.scores
    assert mrfseg.evaluate(result, truth) == result.scores


def test_ibsr_with_its_truth_as_rois(data, plain):
    image, truth = (data / f"ibsr/IBSR_01/IBSR_01{ending}.nii.gz" for ending in ("", "_seg"))
    result = plain(image, roi=truth, truth=truth, slice="coronal:64")
    voxels, labels = (np.asarray(nib.load(path).dataobj) for path in (image, truth))
    assert result.counts["roi_outside_mask"] == np.sum((labels > 0) & (voxels == 0))
    assert result.labels.grid == (256, 1, 256)
    assert result.scores.dice["WM"] > 0.8
