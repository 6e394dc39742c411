"""A result in Python."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mrfseg
from tests.cli.support import head, names, phantom, record, save, scan, snapshot
from tests.cli.support import mrfseg as command


@pytest.fixture(scope="module")
def result():
    return mrfseg.segment(head().image)


def test_it_prints_in_a_few_lines_and_shows_a_picture(result):
    lines = repr(result).splitlines()
    assert len(lines) <= 6 and max(map(len, lines)) <= 110
    assert f"GM {result.classes[1].volume_ml:.1f} mL" in lines[1] and lines[-1] == "  Flags: none"
    picture = np.array(Image.open(io.BytesIO(result._repr_png_())))
    assert (np.ptp(picture, axis=2) > 20).mean() > 0.2
    assert "data:image/png" in result._repr_html_() and "&lt;Result" in result._repr_html_()


def test_it_gives_the_table_and_the_methods_that_it_saves(result, tmp_path):
    files = result.save(tmp_path)
    assert files["labels"] == tmp_path / "phantom_labels.nii.gz"
    ours, stored = pd.DataFrame(result.volumes), pd.read_csv(files["volumes"], sep="\t")
    assert list(ours.name) == list(stored.name)
    assert list(ours.volume_ml) == pytest.approx(list(stored.volume_ml))
    assert set(ours.kind) == {"tissue", "structure", "total"}
    assert result.methods == record(files["report"])["methods"]


def test_it_saves_what_the_command_would_and_the_command_resumes_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan(Path("t1.nii.gz"))
    save(Path("mask.nii.gz"), phantom().mask)
    words = ["segment", "t1.nii.gz", "--mask", "mask.nii.gz", "--beta", 0.2, "--write-bias"]
    command(*words, "-o", "theirs")
    made = mrfseg.segment("t1.nii.gz", mask="mask.nii.gz", beta=0.2)
    made.save("ours", write_bias=True)
    assert names(tmp_path / "ours") == names(tmp_path / "theirs")
    assert snapshot(tmp_path / "ours", "*.gz") == snapshot(tmp_path / "theirs", "*.gz")
    assert "up to date" in command(*words, "-o", "ours", "--resume").stderr

    scan(Path("t1.nii.gz"), seed=1)
    made.save("late", write_bias=True)
    assert "up to date" not in command(*words, "-o", "late", "--resume").stderr


def test_saving_replaces_nothing_unasked(tmp_path):
    image, _, rois, _ = phantom()
    drawn = {name: rois.data == n for n, name in enumerate(["CSF", "GM", "WM"], 1)}
    made = mrfseg.segment(image.data, roi=drawn)
    (tmp_path / "image_labels.nii.gz").write_text("mine")
    with pytest.raises(mrfseg.InputError, match="exists"):
        made.save(tmp_path)
    assert snapshot(tmp_path) == {"image_labels.nii.gz": b"mine"}
    assert set(made.save(tmp_path, "other", html=False)) == {"labels", "report"}
    assert made.save(tmp_path, overwrite=True)["labels"].read_bytes() != b"mine"
    with pytest.raises(mrfseg.UsageError, match="no folder"):
        made.save(tmp_path, "../up")
    with pytest.raises(mrfseg.UsageError, match="write_bias"):
        made.save(tmp_path, "typo", write_bais=True)
