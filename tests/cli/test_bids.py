import numpy as np
import pytest
from bids import BIDSLayout

from tests.cli.support import mrfseg, phantom, record, save, scan, snapshot, summary, voxels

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
    mrfseg("bids", dataset, out, "group")
    assert [row["status"] for row in summary(out).values()] == ["ok", "missing"]


def test_masks_come_from_one_derivative(dataset, tmp_path):
    mask = phantom().mask
    smaller = mask.holding(mask.data * (np.arange(36) > 8))
    save(dataset / f"derivatives/strip/{FIRST}_desc-brain_mask.nii.gz", smaller)
    words = ["bids", dataset, tmp_path / "out", "participant", "--participant-label", "sub-01"]
    mrfseg(*words)
    assert np.array_equal(voxels(tmp_path / f"out/{FIRST}_dseg.nii.gz") > 0, smaller.data)

    save(dataset / f"derivatives/other/{FIRST}_desc-brain_mask.nii.gz", mask)
    assert "--derivatives" in mrfseg(*words, "--resume", status=2).stderr
    mrfseg(*words, "--resume", "--derivatives", dataset / "derivatives/other")
    assert np.array_equal(voxels(tmp_path / f"out/{FIRST}_dseg.nii.gz") > 0, mask.data)


def test_several_labels_follow_one_option(dataset, tmp_path):
    words = ["bids", "--participant-label", "01", "07", "08", "-q", dataset, tmp_path / "out"]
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
