import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from bids import BIDSLayout

from mrfseg import __version__
from tests.cli.support import (
    PLAIN,
    head,
    mrfseg,
    phantom,
    record,
    save,
    scan,
    snapshot,
    summary,
    voxels,
)

FIRST = "sub-01/anat/sub-01"
SECOND = "sub-02/ses-b/anat/sub-02_ses-b_run-1"


@pytest.fixture
def dataset(tmp_path):
    root = tmp_path / "dataset"
    for seed, entities in enumerate([FIRST, SECOND]):
        scan(root / f"{entities}_T1w.nii.gz", seed)
    (root / "sub-01/anat/sub-01_part-phase_T1w.nii.gz").touch()
    (root / "dataset_description.json").write_text('{"Name": "raw", "BIDSVersion": "1.10.0"}')
    return root


def test_pybids_finds_what_smriprep_asks_for(dataset):
    out = dataset / "derivatives/mrfseg"
    mrfseg("bids", dataset, out, "participant", "--write-corrected")
    mrfseg("bids", dataset, out, "group")

    layout = BIDSLayout(dataset, derivatives=out, validate=False)
    for subject, entities in (("01", FIRST), ("02", SECOND)):
        query = {"scope": "mrfseg", "subject": subject, "space": None, "extension": ".nii.gz"}
        [dseg] = layout.get(suffix="dseg", desc=None, **query)
        assert dseg.path == str(out / f"{entities}_dseg.nii.gz")
        maps = {file.entities["label"]: file.path for file in layout.get(suffix="probseg", **query)}
        assert sorted(maps) == ["CSF", "GM", "WM"]
        assert np.allclose(sum(map(voxels, maps.values())), voxels(dseg.path) > 0, atol=1e-3)
    assert record(out / "dataset_description.json")["DatasetType"] == "derivative"
    assert {row["status"] for row in summary(out).values()} == {"ok"}
    assert (out / summary(out)["sub-02_ses-b_run-1"]["report"]).exists()


def test_labels_have_the_numbers_of_bids(dataset, tmp_path):
    mask = phantom().mask
    lesion = np.zeros_like(mask.data)
    lesion[10:13, 20:23, 20:23] = 1
    path = save(dataset / f"{FIRST}_label-lesion_roi.nii.gz", mask.holding(lesion))
    out, exclude = tmp_path / "out", "{dir}/{entities}_label-lesion_roi.nii.gz"
    mrfseg("bids", dataset, out, "participant", "--participant_label", "01", "--exclude", exclude)
    mrfseg("segment", dataset / f"{FIRST}_T1w.nii.gz", "--exclude", path, "-o", tmp_path)

    ours = voxels(tmp_path / "sub-01_T1w_labels.nii.gz")
    assert np.array_equal(voxels(out / f"{FIRST}_dseg.nii.gz"), np.array([0, 3, 1, 2, 7])[ours])
    table = [line.split("\t") for line in (out / "dseg.tsv").read_text().splitlines()]
    assert [(row[0], row[2]) for row in table[1:]] == [
        ("1", "GM"), ("2", "WM"), ("3", "CSF"), ("7", "lesion"),
    ]  # fmt: skip
    page = (out / f"{FIRST}_report.html").read_text("utf-8")
    legend = re.findall(r"</i>(\d)</td>\s*<td class=\"words\">(\w+)<", page)
    assert sorted(legend) == [(row[0], row[2]) for row in table[1:]]
    mrfseg("bids", dataset, out, "group")
    assert [row["status"] for row in summary(out).values()] == ["ok", "missing"]


def test_masks_come_from_one_derivative(dataset, tmp_path):
    mask = phantom().mask
    smaller = mask.holding(mask.data * (np.arange(36) > 8))
    save(dataset / f"derivatives/strip/{FIRST}_desc-brain_mask.nii.gz", smaller)
    words = [
        "bids",
        dataset,
        tmp_path / "out",
        "participant",
        *PLAIN,
        "--participant-label",
        "sub-01",
    ]
    mrfseg(*words)
    assert np.array_equal(voxels(tmp_path / f"out/{FIRST}_dseg.nii.gz") > 0, smaller.data)

    save(dataset / f"derivatives/other/{FIRST}_desc-brain_mask.nii.gz", mask)
    assert "--derivatives" in mrfseg(*words, "--resume", status=2).stderr
    mrfseg(*words, "--resume", "--derivatives", dataset / "derivatives/other")
    assert np.array_equal(voxels(tmp_path / f"out/{FIRST}_dseg.nii.gz") > 0, mask.data)


@pytest.mark.parametrize("first", [["--participant-label", "01"], ["--participant_label=01"]])
def test_several_labels_follow_one_option(first, dataset, tmp_path):
    words = ["bids", *first, "07", "08", "-q", dataset, tmp_path / "out"]
    assert "of sub-07, sub-08" in mrfseg(*words, "participant", status=2).stderr


def test_another_dataset_is_never_written_over(dataset, tmp_path):
    theirs = tmp_path / "fmriprep"
    theirs.mkdir()
    (theirs / "dataset_description.json").write_text('{"GeneratedBy": [{"Name": "fMRIPrep"}]}')
    for out in (dataset, theirs):
        before = snapshot(out)
        assert "another dataset" in mrfseg("bids", dataset, out, "participant", status=2).stderr
        assert snapshot(out) == before
    assert "name a BIDS dataset" in mrfseg("bids", theirs, tmp_path / "o", "group", status=1).stderr


def run(dataset, *words, status=0):
    """Segment without the atlas into `out` beside the dataset."""
    out = dataset.with_name("out")
    return mrfseg("bids", dataset, out, "participant", *PLAIN, "--no-html", *words, status=status)


def results(dataset):
    """Return the reports in `out`, by their stems."""
    found = dataset.with_name("out").rglob("*_report.json")
    return {path.name.removesuffix("_report.json"): record(path) for path in found}


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """Whole heads without masks, stored as LPS, and all that mrfseg can derive from them."""
    root = tmp_path_factory.mktemp("raw")
    (root / "dataset_description.json").write_text('{"Name": "raw", "BIDSVersion": "1.10.0"}')
    for name, contrast in (("a_T1w", "t1"), ("a_FLAIR", "flair"), ("a_T2w", "t2"), ("b_T1w", "t1")):
        (folder := root / f"sub-1/ses-{name[0]}/anat").mkdir(parents=True, exist_ok=True)
        image = head(contrast=contrast).image.to_nibabel()
        image.as_reoriented([[0, -1], [1, -1], [2, 1]]).to_filename(
            folder / f"sub-1_ses-{name}.nii"
        )
    (root / "sub-2/anat").mkdir(parents=True)
    (root / "sub-2/anat/sub-2_T1w.nii").write_text("no image")
    words = ["bids", root, root / "derivatives/mrfseg"]
    maps = ["--write-bias", "--write-corrected", "--write-brain"]
    mrfseg(*words, "participant", "--flair", *maps, status=1)
    mrfseg(*words, "participant", "--contrast", "t2", *maps)
    mrfseg(*words, "group")
    return root


def test_the_validator_accepts_it_all(raw):
    program = shutil.which("bids-validator-deno", path=Path(sys.executable).parent)
    words = [program, raw / "derivatives/mrfseg", "--format", "json"]
    said = subprocess.run(
        words, capture_output=True, env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
    )
    found = json.loads(said.stdout)
    assert found["summary"]["totalFiles"] > 40
    assert [each for each in found["issues"]["issues"] if each["severity"] == "error"] == []


def test_every_volume_is_in_ras_order_and_in_its_place(raw):
    paths = list(raw.glob("derivatives/mrfseg/sub-1/ses-b/anat/*.nii.gz"))
    assert len(paths) == 9
    assert all(np.allclose(nib.load(path).affine, head().image.affine, atol=1e-4) for path in paths)
    found = {path.name.removeprefix("sub-1_ses-b_")[:-7]: voxels(path) for path in paths}
    white = head().truth.data == 3
    assert (
        np.mean(found["dseg"][white] == 2) > 0.9 < np.mean(found["label-WM_probseg"][white] > 0.5)
    )
    assert np.mean(found["desc-structures_dseg"][head().structures.data == 2] == 2) > 0.9
    assert np.mean(found["desc-brain_mask"] == head().mask.data) > 0.97


def test_smriprep_finds_one_result_among_structures_and_other_contrasts(raw):
    layout = BIDSLayout(raw / "derivatives/mrfseg", validate=False, is_derivative=True)
    query = {"subject": "1", "session": "a", "space": None, "extension": ".nii.gz"}
    assert len(layout.get(suffix="dseg", desc=None, **query)) == 1
    assert len(layout.get(suffix="probseg", **query)) == 3
    assert len(layout.get(suffix="probseg", **query | {"space": "T2w"})) == 3


def test_a_flair_is_taken_where_there_is_one_and_the_table_has_keys(raw):
    rows = summary(raw / "derivatives/mrfseg")
    assert [(row["participant_id"], row["session_id"]) for row in rows.values()] == [
        ("sub-1", "ses-a"), ("sub-1", "ses-a"), ("sub-1", "ses-b"), ("sub-2", ""),
    ]  # fmt: skip
    assert rows["sub-1_ses-a"]["lesion_count"] and "no-flair" not in rows["sub-1_ses-a"]["flags"]
    assert not rows["sub-1_ses-b"]["lesion_ml"] and "no-flair" in rows["sub-1_ses-b"]["flags"]
    assert list(record(raw / "derivatives/mrfseg/summary.json")) == list(rows["sub-2"])


def test_our_own_masks_are_never_inputs(raw):
    words = ["--flair", "--write-bias", "--write-corrected", "--write-brain", "--resume"]
    out, some = raw / "derivatives/mrfseg", ["--participant-label", "1"]
    assert "2 up to date" in mrfseg("bids", raw, out, "participant", *some, *words).stderr


def test_a_second_contrast_leaves_a_result_its_name(dataset):
    image = save(dataset / "sub-03/anat/sub-03_T2w.nii.gz", phantom(contrast="t2").image)
    run(dataset, "--contrast", "t2")
    scan(image.with_name("sub-03_T1w.nii.gz"))
    assert "1 up to date" in run(dataset, "--contrast", "t2", "--resume").stderr


@pytest.mark.parametrize(
    ("chosen", "taken"),
    [
        ({"t1w": {"run": 2}, "bold": {"anything": 1}}, ["acq-b_run-02"]),
        ({"T1w": {"acquisition": None}}, ["run-1"]),
        ({"t1w": {"acquisition": "*", "session": ["a", "b"]}}, ["acq-b_run-02"]),
        ({"t1w": {"suffix": "UNIT1"}}, ["acq-c"]),
    ],
)
def test_a_filter_file_chooses_the_scan(chosen, taken, dataset, tmp_path):
    for name in ("acq-b_run-02_T1w", "acq-c_UNIT1"):
        scan(dataset / f"sub-02/ses-b/anat/sub-02_ses-b_{name}.nii.gz")
    (tmp_path / "filter.json").write_text(json.dumps(chosen))
    run(dataset, "--bids-filter-file", tmp_path / "filter.json", "--session-label", "b")
    assert list(results(dataset)) == [f"sub-02_ses-b_{each}" for each in taken]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"t1w": {"aquisition": "a"}}', "try 'acquisition'"),
        ('{"run": 1}', "no set of filters"),
        ("t1w: run", "no JSON"),
    ],
)
def test_a_faulty_filter_file(text, said, dataset, tmp_path):
    (tmp_path / "filter.json").write_text(text)
    assert said in run(dataset, "--bids-filter-file", tmp_path / "filter.json", status=2).stderr


def test_whoever_is_passed_over_is_named(dataset):
    scan(dataset / "sub-03/anat/sub-03_UNIT1.nii.gz")
    assert "sub-03 has no T1w image (it has UNIT1)" in run(dataset, "--quiet").stderr
    assert "sub-03 (it has UNIT1)" in run(dataset, "--participant-label", "03", status=2).stderr


@pytest.mark.parametrize(
    ("names", "used"),
    [
        (["run-1_space-T1w_desc-brain", "run-1_space-MNI152Lin_desc-brain"], 0),
        (["desc-brain"], 0),
        (["desc-brain", "run-1_desc-brain", "run-1_desc-ribbon"], 1),
        (["run-2_desc-brain"], None),
        (["space-MNI152Lin_desc-brain"], None),
    ],
)
def test_a_mask_is_used_or_named(names, used, dataset):
    folder = dataset / "derivatives/strip/sub-02/ses-b/anat"
    masks = [save(folder / f"sub-02_ses-b_{name}_mask.nii.gz", phantom(1).mask) for name in names]
    said = run(dataset, "--participant-label", "02", "--quiet").stderr
    [report] = results(dataset).values()
    assert report["inputs"].get("mask") == (None if used is None else str(masks[used]))
    assert (f"Passed over: {masks[0]}" in said) == (used is None)


def test_of_several_flairs_the_runs_own_is_taken(dataset):
    flair, only = phantom(1, "flair").image, ["--flair", "--participant-label", "02"]
    for entity in ("run-2", "run-3"):
        save(dataset / f"sub-02/ses-b/anat/sub-02_ses-b_{entity}_FLAIR.nii.gz", flair)
    assert "--bids-filter-file" in run(dataset, *only, status=2).stderr
    own = save(dataset / f"{SECOND}_FLAIR.nii.gz", flair)
    run(dataset, *only, "--no-register")
    assert results(dataset)["sub-02_ses-b_run-1"]["inputs"]["channel"] == [str(own)]


def test_options_that_every_bids_app_has(dataset):
    assert mrfseg("bids", "--version").stdout == f"mrfseg {__version__}\n"
    run(dataset, "--n_cpus", 1)
    assert {each["settings"]["threads"] for each in results(dataset).values()} == {1}
