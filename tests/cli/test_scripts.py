"""What scripts read: --json, and the volumes of --parcellation."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mrfseg.image.volume import Volume
from tests.cli.support import PLAIN, mrfseg, names, phantom, record, save, scan, summary, voxels


@pytest.fixture
def t1(tmp_path):
    return scan(tmp_path / "t1.nii.gz")


def test_json_is_the_report_whether_new_or_up_to_date(t1, tmp_path):
    for _ in range(2):
        said = mrfseg("segment", t1, *PLAIN, "--json", "--resume", "-o", tmp_path).stdout
        stored = record(tmp_path / "t1_report.json")
        assert json.loads(said) == {"subject": "t1", "status": "ok"} | stored


def test_json_has_a_line_for_each_image_even_a_bad_one(t1, tmp_path):
    words = ["segment", t1, tmp_path / "absent.nii", *PLAIN, "--json", "-o", tmp_path]
    good, bad = map(json.loads, mrfseg(*words, status=1).stdout.splitlines())
    assert (good["status"], bad["status"], bad["subject"]) == ("ok", "failed", "absent")
    assert "absent.nii" in bad["message"]


def halves():
    """Regions 7 and 1035 behind and in front, and 9 in a corner without brain."""
    regions = np.where(np.arange(42) < 20, 7, 1035)[:, None] * phantom().mask.data.astype("i2")
    regions[0, 0, 0] = 9
    return phantom().mask.holding(regions.astype("i2"))


def test_a_parcellation_on_any_grid_gets_tissue_volumes(t1, tmp_path):
    other = scan(tmp_path / "other.nii.gz", seed=1)
    turned = halves().to_nibabel().as_reoriented([[1, -1], [0, 1], [2, 1]])
    for name in ("t1", "other"):
        turned.to_filename(tmp_path / f"{name}_parts.nii")
    out, given = tmp_path / "out", ["--parcellation", "{dir}/{stem}_parts.nii"]
    mrfseg("segment", t1, other, *given, *PLAIN, "-o", out)

    grey = (voxels(out / "t1_labels.nii.gz")[:, 20:] == 2).sum() * phantom().mask.voxel_ml
    table = pd.read_csv(out / "t1_volumes.tsv", sep="\t").query("kind == 'parcel'")
    sizes = table.set_index(["label", "tissue"]).volume_ml
    assert len(sizes) == 9 and sizes[1035, "GM"] == pytest.approx(grey) and sizes[9, "GM"] == 0
    assert float(summary(out)["t1"]["region1035_GM_ml"]) == pytest.approx(grey)
    assert "region1035" in (out / "t1_report.html").read_text("utf-8")


def test_a_slice_has_its_own_part_of_each_region(t1, tmp_path):
    given = ["--parcellation", save(tmp_path / "parts.nii.gz", halves())]
    mrfseg("segment", t1, *given, *PLAIN, "--slice", "coronal:25", "-o", tmp_path)
    report = record(tmp_path / "t1_report.json")
    front = [each["voxels"] for each in report["parcels"] if each["label"] == 1035]
    assert front == [each["voxels"] for each in report["classes"]]


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: phantom().image.holding(np.rint(phantom().image.data)), "no label map"),
        (lambda: phantom().image, "no label map"),
        (lambda: halves().holding(0 * halves().data), "is empty"),
        (lambda: halves().holding(np.uint8(halves().data == 0)), "misses the brain"),
        (lambda: replace(halves(), affine=halves().affine + 9 * np.eye(4, k=3)), "mm away"),
        (lambda: Volume(np.ones((4, 4, 4), "u1"), np.eye(4) + 900 * np.eye(4, k=3)), "nothing"),
    ],
)
def test_a_file_that_is_no_parcellation_of_the_scan(make, said, t1, tmp_path):
    given = ["--parcellation", save(tmp_path / "parts.nii.gz", make())]
    error = mrfseg("segment", t1, *given, *PLAIN, "-o", tmp_path / "out", status=1).stderr
    assert said in error and "parts.nii.gz" in error and not names(tmp_path / "out")
