import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from mrfseg import __version__
from mrfseg.cli import main
from tests.cli.support import mrfseg, names, phantom, save, snapshot, voxels

DOCS = Path(__file__).parents[2] / "docs"


def test_the_command_reference_is_current():
    reference = runpy.run_path(str(DOCS / "commands.py"))["reference"]
    assert (DOCS / "commands.md").read_text() == reference(), "run make docs"


def test_version():
    assert mrfseg("--version").stdout == f"mrfseg {__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("seg", "plain,segment"),
        ("segment --solver ice", "plain,iceps"),
        ("segment --mask m", "file,m"),
    ],
)
def test_shell_completion(typed, offered):
    environment = {
        "_MRFSEG_COMPLETE": "bash_complete",
        "COMP_WORDS": f"mrfseg {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert CliRunner().invoke(main, env=environment).stdout.split() == [offered]


def test_phantom_writes_five_files_once(tmp_path):
    mrfseg("phantom", "--shape", "36,42,36", "--seed", 1, "-o", tmp_path)
    ends = ("", "_truth", "_true_structures", "_rois", "_mask")
    assert names(tmp_path) == {f"phantom{end}.nii.gz" for end in ends}
    assert np.array_equal(voxels(tmp_path / "phantom.nii.gz"), phantom(1).image.data)
    before = snapshot(tmp_path)
    assert "--overwrite" in mrfseg("phantom", "--shape", "20,20", "-o", tmp_path, status=1).stderr
    assert "shape must be" in mrfseg("phantom", "--shape", "big", "-o", tmp_path, status=2).stderr
    assert snapshot(tmp_path) == before


def test_the_phantom_can_be_segmented_into_its_own_folder(tmp_path):
    mrfseg("phantom", "--shape", "44,52,44", "-o", tmp_path)
    before = names(tmp_path)
    mrfseg("segment", tmp_path / "phantom.nii.gz", "-o", tmp_path)
    assert "phantom_structures.nii.gz" in names(tmp_path) - before


def test_evaluate(tmp_path):
    truth = phantom().truth
    no_csf = truth.holding(np.where(truth.data == 1, 2, truth.data))
    pair = save(tmp_path / "labels.nii.gz", no_csf), save(tmp_path / "truth.nii.gz", truth)
    csf, grey, white = np.bincount(truth.data.ravel())[1:]

    scores = json.loads(mrfseg("evaluate", *pair, "--json").stdout)
    assert scores["error_rate"] == pytest.approx(csf / (csf + grey + white))
    assert scores["dice"] == pytest.approx({"CSF": 0, "GM": 2 * grey / (2 * grey + csf), "WM": 1})
    chosen = json.loads(mrfseg("evaluate", *pair, "--json", "--classes", "3=white").stdout)
    assert (chosen["error_rate"], chosen["dice"]) == (0, {"white": 1})
    assert "1.0000" in mrfseg("evaluate", *pair).stdout
    assert "absent" in mrfseg("evaluate", pair[0], tmp_path / "absent.nii", status=1).stderr


def test_compile_refuses_a_cache_that_would_keep_nothing(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MRFSEG_CACHE", str(tmp_path / "file/cache"))
    assert "cannot write there" in mrfseg("compile", status=1).stderr
