import errno
import os
import shutil

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from mrfseg.image.reading import read
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.settings.method import Settings
from tests.cli.support import PLAIN, mrfseg, names, phantom, record, save, scan, snapshot, voxels

PAGES = {"t1_report.json", "t1_report.html", "t1_thumbnail.png"}
ANATOMY = {"t1_structures.nii.gz", "t1_intracranial.nii.gz", "t1_volumes.tsv"}
FRACTIONS = {f"t1_pve_{name}.nii.gz" for name in ("CSF", "GM", "WM")}


@pytest.fixture
def t1(tmp_path):
    return scan(tmp_path / "t1.nii.gz")


@pytest.fixture
def rois(tmp_path):
    return save(tmp_path / "rois.nii.gz", phantom().rois)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_default_run_writes_what_the_pipeline_finds(t1, out, tmp_path):
    truth = save(tmp_path / "t1_truth.nii.gz", phantom().truth)
    result = mrfseg("segment", t1, "--truth", "{dir}/{stem}_truth.nii.gz", "-o", out)

    assert names(out) == {"t1_labels.nii.gz", *PAGES, *FRACTIONS, *ANATOMY}
    labels, report = voxels(out / "t1_labels.nii.gz"), record(out / "t1_report.json")
    expected = stages.segment(Subject(read(t1)), Settings())
    assert labels.dtype == np.uint8
    assert np.array_equal(labels, expected.labels.data)
    true = voxels(truth)
    assert report["scores"]["error_rate"] == pytest.approx((labels != true)[true > 0].mean())
    assert report["inputs"] == {"image": str(t1), "truth": str(truth)}
    assert set(report["outputs"].values()) == set(map(str, out.glob("t1*")))
    assert "GM" in result.stdout
    assert "\x1b" not in result.output


def test_a_quiet_run_with_rois_says_nothing_and_writes_the_least(t1, rois, out):
    assert mrfseg("segment", t1, "--roi", rois, "--no-html", "--quiet", "-o", out).output == ""
    assert names(out) == {"t1_labels.nii.gz", "t1_report.json"}


def test_named_rois_in_any_order_are_the_same_request(t1, out, tmp_path):
    drawn, words = phantom().rois, []
    for label, name in enumerate(["CSF", "GM", "WM"], 1):
        path = save(tmp_path / f"{name}.nii.gz", drawn.holding(np.uint8(drawn.data == label)))
        words.append(f"--roi={name}={path}")
    mrfseg("segment", t1, *words, "-o", out)
    mrfseg("segment", t1, *words[::-1], "-o", tmp_path / "again")
    assert snapshot(out, "*.nii.gz") == snapshot(tmp_path / "again", "*.nii.gz")
    assert "up to date" in mrfseg("segment", t1, *words[::-1], "-o", out, "--resume").stderr


def test_fast_layout_has_the_same_volumes_under_fasts_names(t1, out, tmp_path):
    asked = ["--write-bias", "--write-corrected", "--no-html", *PLAIN]
    mrfseg("segment", t1, *asked, "-o", tmp_path / "plain")
    mrfseg("segment", t1, *asked, "--layout", "fast", "-o", out)
    assert np.array_equal(voxels(out / "t1_wmseg.nii.gz"), voxels(out / "t1_seg.nii.gz") == 3)
    (out / "t1_wmseg.nii.gz").unlink()
    ours = snapshot(tmp_path / "plain")
    theirs = {"seg": "labels", "pveseg": "labels", "restore": "corrected", "bias": "bias"}
    theirs |= {"pve_0": "pve_CSF", "pve_1": "pve_GM", "pve_2": "pve_WM"}
    assert snapshot(out, "*.nii.gz") == {
        f"t1_{fast}.nii.gz": ours[f"t1_{plain}.nii.gz"] for fast, plain in theirs.items()
    }


def test_fast_layout_has_its_fractions_without_partial_volume_too(t1, out):
    mrfseg("segment", t1, "--layout", "fast", "--no-partial-volume", "--no-html", "-o", out)
    labels = voxels(out / "t1_seg.nii.gz")
    for index in range(3):
        assert np.array_equal(voxels(out / f"t1_pve_{index}.nii.gz"), labels == index + 1)


def test_further_files_on_request(t1, rois, out):
    asked = ["--solver", "mean-field", "--write-colours", "--no-html"]
    mrfseg("segment", t1, "--roi", rois, *asked, "-o", out)
    total = sum(voxels(out / f"t1_posterior_{name}.nii.gz") for name in ("CSF", "GM", "WM"))
    assert np.allclose(total, phantom().mask.data, atol=1e-3)
    assert {"t1_itksnap.label", "t1_fsleyes.lut", "t1_freeview.txt"} <= names(out)


def test_a_picture_gives_a_png_of_labels(out, tmp_path):
    left = np.arange(40) < 25
    noise = np.random.default_rng(0).normal(0, 4, (30, 40))
    Image.fromarray(np.uint8(np.where(left, 60, 180) + noise)).save(tmp_path / "photo.png")
    drawn = np.zeros((30, 40), np.uint8)
    drawn[:, :5], drawn[:, -5:] = 4, 9
    Image.fromarray(drawn).save(tmp_path / "rois.png")
    run = mrfseg("segment", tmp_path / "photo.png", "--roi", tmp_path / "rois.png", "-o", out)
    assert "Pixels" in run.stdout
    assert "% of pixels" in (out / "photo_report.html").read_text("utf-8")
    with Image.open(out / "photo_labels.png") as labels:
        assert labels.mode == "P"
        assert np.array_equal(labels, np.tile(np.where(left, 4, 9), (30, 1)))


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("a b/scan_0.6.nii.gz", "scan_0.6"),
        ("SCAN.NII.GZ", "SCAN"),
        ("{stem}/[x]=*.nii.gz", "[x]=*"),
        ("<script>é.nii.gz", "<script>é"),
    ],
)
def test_only_known_extensions_are_stripped(name, stem, out, tmp_path):
    image = scan(tmp_path / name)
    save(image.parent / f"{stem}_mask.nii.gz", phantom().mask)
    mrfseg("segment", image, *PLAIN, "--mask", "{dir}/{stem}_mask.nii.gz", "-o", out)
    assert f"{stem}_labels.nii.gz" in names(out)
    assert "<script>é" not in (out / f"{stem}_report.html").read_text("utf-8")


@pytest.mark.parametrize("solver", ["auto", "iceps"])
def test_labels_are_identical_for_any_thread_count(solver, t1, tmp_path):
    runs = [(tmp_path / str(n), threads) for n, threads in enumerate([1, 2, 2])]
    for folder, threads in runs:
        mrfseg("segment", t1, "--solver", solver, "--threads", threads, "--no-html", "-o", folder)
    first, *others = (snapshot(folder, "*.nii.gz") for folder, _ in runs)
    assert others == [first, first]


@pytest.mark.parametrize("there", ["t1_report.json", "t1_labels.nii.gz", "t1_pve_GM.nii.gz"])
def test_an_existing_file_is_left_alone(there, t1, out):
    out.mkdir()
    (out / there).write_text("mine")
    assert "--overwrite" in mrfseg("segment", t1, "-o", out, status=1).stderr
    assert snapshot(out) == {there: b"mine"}


def test_overwriting_leaves_nothing_of_the_old_result(t1, rois, out):
    mrfseg("segment", t1, "--write-bias", "-o", out)
    (out / "t1_notes.txt").write_text("mine")
    mrfseg("segment", t1, "--roi", rois, "--no-html", "--overwrite", "-o", out)
    assert names(out) == {"t1_labels.nii.gz", "t1_report.json", "t1_notes.txt"}


def test_an_old_report_never_stands_beside_new_labels(t1, out, monkeypatch):
    mrfseg("segment", t1, "-o", out)
    seen, rename = [], os.replace

    def watch(source, target):
        if target.parent == out:
            seen.append((os.fspath(target), (out / "t1_report.json").exists()))
        rename(source, target)

    monkeypatch.setattr(os, "replace", watch)
    mrfseg("segment", t1, "--beta", 2, "--overwrite", "-o", out)
    assert seen[-1][0].endswith("t1_report.json")
    assert not any(report for _, report in seen)


def test_a_full_disk_costs_neither_the_old_result_nor_leaves_a_new_one(t1, out, monkeypatch):
    mrfseg("segment", t1, "-o", out)
    before, room = snapshot(out), iter([True, True])

    def fill(_):
        if not next(room, False):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill)
    result = mrfseg("segment", t1, "--beta", 2, "--overwrite", "-o", out, status=1)
    assert f"{out}: cannot write there (No space left" in result.stderr
    assert snapshot(out) == before


def test_the_output_folder_is_checked_before_the_image_is_read(t1, tmp_path):
    result = mrfseg("segment", tmp_path / "absent.nii", "-o", t1 / "out", status=1)
    assert f"{t1 / 'out'}: cannot write there" in result.stderr


def test_an_output_never_replaces_an_input(t1, tmp_path):
    truth = save(tmp_path / "t1_seg.nii.gz", phantom().truth)
    (tmp_path / "link.nii.gz").symlink_to(truth)
    before = snapshot(tmp_path)
    for given in (truth, tmp_path / "link.nii.gz"):
        words = ["--truth", given, "--layout", "fast", "--overwrite", "-o", tmp_path]
        assert "is an input" in mrfseg("segment", t1, *words, status=1).stderr
        assert snapshot(tmp_path) == before


def test_a_result_of_another_input_needs_overwrite(t1, out, tmp_path):
    other = scan(tmp_path / "other/t1.nii.gz", seed=1)
    mrfseg("segment", t1, "-o", out)
    assert f"made from {t1}" in mrfseg("segment", other, "--resume", "-o", out, status=1).stderr
    mrfseg("segment", other, "--resume", "--overwrite", "-o", out)
    assert record(out / "t1_report.json")["inputs"]["image"] == str(other)


@pytest.mark.parametrize(
    ("change", "words", "redone"),
    [
        (lambda t1, out: None, ["--threads", 1, "--jobs", 2], False),
        (lambda t1, out: t1.touch(), [], False),
        (lambda t1, out: None, ["--beta", 0.3], True),
        (lambda t1, out: None, ["--write-colours"], True),
        (lambda t1, out: scan(t1, seed=1), [], True),
        (lambda t1, out: save(t1.with_name("rois.nii.gz"), phantom().truth), [], True),
        (lambda t1, out: (out / "t1_labels.nii.gz").unlink(), [], True),
        (lambda t1, out: (out / "t1_report.json").unlink(), [], True),
        (lambda t1, out: (out / "t1_report.json").write_text(""), [], True),
        (lambda t1, out: (out / "t1_labels.nii.gz").write_text(""), [], True),
    ],
)
def test_resume_redoes_only_what_is_missing_or_out_of_date(change, words, redone, t1, rois, out):
    command = ["segment", t1, "--roi", rois, "--no-html", "--resume", "-o", out]
    mrfseg(*command)
    before = (out / "t1_report.json").read_bytes()
    change(t1, out)
    mrfseg(*command, *words)
    assert ((out / "t1_report.json").read_bytes() != before) == redone
    assert "t1_labels.nii.gz" in names(out)


def test_resume_sees_a_change_in_the_voxels_of_a_header(out, tmp_path):
    for seed in (0, 1):
        image = phantom(seed).image
        nib.Nifti1Pair(image.data, image.affine).to_filename(tmp_path / "t1.img")
        result = mrfseg("segment", tmp_path / "t1.hdr", "--no-html", "--resume", "-o", out)
        assert "up to date" not in result.stderr


def test_results_stay_up_to_date_when_moved_or_named_another_way(t1, out, tmp_path, monkeypatch):
    mrfseg("segment", t1, "-o", out)
    monkeypatch.chdir(shutil.move(out, tmp_path / "moved"))
    assert "up to date" in mrfseg("segment", "../t1.nii.gz", "--resume", "-o", ".").stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--model", "compound", "--solver", "expansion"], "use iceps"),
        (["--beta", "-1"], "beta must be"),
        (["--classes", "many"], "classes must be"),
        (["--neighbors", "6"], "--neighbours"),
        (["--slice", "90"], "axial:N"),
        (["--mask", ""], "mask needs a file name"),
        (["--roi", "a.nii", "--roi", "b.nii"], "--roi GM=FILE"),
        (["--roi", "GM=a.nii", "--roi", "GM=b.nii"], "GM is given twice"),
        (["--prior", "a.nii"], "--prior GM=FILE"),
        (["--sweeps", "9" * 20], "sweeps must be"),
        (["--model", "compound", "--edge-evidence", "1e300"], "edge-evidence must be"),
        (["--kappa", "1"], "compound model"),
        (["--write-edges"], "--model compound"),
        (["--write-bias", "--no-bias"], "need a bias field"),
        (["-o", ""], "-o DIR"),
        *((["b.nii", f"--{role}", "x.nii"], "{stem}") for role in ("truth", "channel", "exclude")),
    ],
)
def test_wrong_usage_is_one_line_and_writes_nothing(words, said, t1, out):
    [line] = mrfseg("segment", t1, "-o", out, *words, status=2).stderr.splitlines()
    assert said in line
    assert not out.exists()


def test_a_bad_image_is_one_line_and_leaves_nothing(t1, out):
    t1.write_bytes(t1.read_bytes()[:2000])
    result = mrfseg("segment", t1, "--quiet", "-o", out, status=1)
    [line] = result.stderr.splitlines()
    assert line.count(str(t1)) == 1
    assert not names(out)


@pytest.mark.parametrize("count", [1, 2])
def test_a_quiet_run_still_tells_of_flags(count, t1, out, tmp_path):
    mask = save(
        tmp_path / "mask.nii.gz", phantom().mask.holding(np.ones(phantom().mask.grid, "u1"))
    )
    images = [t1, scan(tmp_path / "other.nii.gz")][:count]
    said = mrfseg("segment", *images, *PLAIN, "--mask", mask, "-qo", out).stderr
    assert "t1: loose-mask: " in said
