"""What the user has in an output folder survives every command."""

import json
import shutil
from pathlib import Path

import pytest

from mrfseg.image.reading import read
from tests.cli.support import mrfseg, names, record, refused, save, scan, snapshot, summary

MINE = b"subject\tstatus\tage\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with two scans and an empty `out`."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        scan(tmp_path / f"{name}.nii.gz", seed)
    (tmp_path / "out").mkdir()
    return tmp_path


def segment(*words):
    return ["segment", *words, *QUICK, "-o", "out"]


QUICK = ["--no-denoise", "--atlas", "none"]


def edit_labels(path):
    labels = read(path)
    labels.data[10:12, 10:12, 10] = 0
    return save(path, labels).read_bytes()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a_labels.nii.gz", []),
        ("a_report.json", []),
        ("a_pveseg.nii.gz", ["--layout", "fast"]),
        ("a_bias.nii.gz", ["--write-bias"]),
        ("summary.tsv", ["b.nii.gz"]),
        ("summary.html", ["b.nii.gz"]),
        ("summary.json", ["b.nii.gz"]),
        ("summary_methods.md", ["b.nii.gz"]),
    ],
)
def test_resume_leaves_another_tools_file(name, words, folder):
    (folder / "out" / name).write_bytes(MINE)
    assert name in refused(*segment("a.nii.gz", "--resume", *words))
    assert snapshot(folder / "out") == {name: MINE}
    mrfseg(*segment("a.nii.gz", "--overwrite", *words))
    assert snapshot(folder / "out")[name] != MINE


@pytest.mark.parametrize("words", [[], ["--write-bias"]])
@pytest.mark.parametrize("receipts", [True, False])
def test_corrected_labels_are_noticed_and_kept(words, receipts, folder):
    mrfseg(*segment("a.nii.gz"))
    edit_labels(folder / "out/a_labels.nii.gz")
    if not receipts:
        shutil.rmtree(folder / "out/.mrfseg")
    before = snapshot(folder / "out")
    assert "a_labels.nii.gz" in refused(*segment("a.nii.gz", "--resume", *words))
    assert snapshot(folder / "out") == before


@pytest.mark.parametrize("receipts", [True, False])
def test_a_note_in_a_report_is_kept(receipts, folder):
    mrfseg(*segment("a.nii.gz"))
    path = folder / "out/a_report.json"
    path.write_text(json.dumps(record(path) | {"checked by": "me"}))
    if not receipts:
        shutil.rmtree(folder / "out/.mrfseg")
    assert "a_report.json" in refused(*segment("a.nii.gz", "--resume", "--beta", 1))


def test_overwrite_deletes_nothing_of_the_users(folder):
    mrfseg(*segment("a.nii.gz", "--write-bias"))
    (folder / "out/failed").mkdir()
    mine = [
        folder / "out" / n
        for n in ("a_bias.nii.gz", "summary.html", "failed/a.txt", "failed/c.txt")
    ]
    for path in mine:
        path.write_bytes(MINE)
    mrfseg(*segment("a.nii.gz", "b.nii.gz", "c.nii", "--overwrite", "--no-html"), status=1)
    assert [path.read_bytes() for path in mine] == [MINE] * 4
    assert [row["status"] for row in summary(folder / "out").values()] == ["ok", "ok", "failed"]
    assert "a_report.html" not in names(folder / "out")


def test_a_column_added_to_the_summary_is_kept_and_strangers_are_no_rows(folder):
    (folder / "out/other_report.json").write_text('{"tool": "another"}')
    command = segment("a.nii.gz", "b.nii.gz", "--resume")
    mrfseg(*command)
    assert list(summary(folder / "out")) == ["a", "b"]
    table = folder / "out/summary.tsv"
    table.write_text(table.read_text().replace("\n", "\tage\n"))
    assert "summary.tsv: has changed" in refused(*command)


@pytest.mark.parametrize(
    ("name", "level"),
    [("dseg.tsv", "participant"), (".bidsignore", "participant"), ("summary.tsv", "group")],
)
def test_bids_leaves_the_users_files(name, level, folder):
    scan(folder / "ds/sub-1/anat/sub-1_T1w.nii.gz")
    (folder / "out" / name).write_bytes(MINE)
    assert name in refused("bids", "ds", "out", level)
    assert snapshot(folder / "out")[name] == MINE


def test_a_study_is_up_to_date_elsewhere_even_without_its_hidden_folder(folder, monkeypatch):
    mrfseg(*segment("a.nii.gz"))
    monkeypatch.chdir(
        shutil.copytree(folder, folder / "moved", ignore=shutil.ignore_patterns(".*"))
    )
    assert "up to date" in mrfseg(*segment("a.nii.gz", "--resume")).stderr
    mrfseg(*segment("a.nii.gz", "--resume", "--beta", 1))


@pytest.mark.parametrize("moved", [False, True])
def test_a_study_that_grows_has_one_row_for_each_scan(moved, folder):
    places = ["01/a", "01/b", "02/a"]
    images = [scan(folder / f"s/{place}/T1.nii.gz") for place in places]  # all three alike
    mrfseg(*segment(*images[:2], "--no-html"))
    if moved:
        (folder / "s").rename(folder / "t")
        images = [folder / f"t/{place}/T1.nii.gz" for place in places]
    said = mrfseg(*segment(*images, "--no-html", "--resume")).stderr
    assert "2 up to date" in said and list(summary(folder / "out")) == ["02_a_T1", "a_T1", "b_T1"]
    assert "02_a_T1: up to date" in mrfseg(*segment(images[2], "--no-html", "--resume")).stderr


def test_a_pattern_does_not_find_the_results_beside_the_scans(folder):
    for _ in range(2):
        images = sorted(folder.glob("*.nii.gz"))
        mrfseg("segment", *images, *QUICK, "-o", folder, "--resume")
        assert list(summary(folder)) == ["a", "b"]
    assert len(images) > 2


def test_a_later_format_is_named_and_left_alone(folder):
    mrfseg(*segment("a.nii.gz"))
    path = folder / "out/a_report.json"
    assert record(path)["format"] == 2
    path.write_text(json.dumps(record(path) | {"format": 3}))
    before = path.read_bytes()
    for images in (["a.nii.gz"], ["b.nii.gz", "./b.nii.gz"]):
        assert "upgrade mrfseg" in mrfseg(*segment(*images, "--resume"), status=1).stderr
    assert path.read_bytes() == before


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Scans a and b with the results of mrfseg 0.1, and c, on which it failed."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "study"))
    return tmp_path / "study/results"


RESUME = ["--resume", "-o", "results"]


def test_format_1_results_appear_in_a_summary(stored):
    mrfseg("segment", scan(Path("d.nii.gz")), "c.nii.gz", *RESUME, status=1)
    rows, old = summary(stored), record(stored / "a_report.json")
    assert [row["status"] for row in rows.values()] == ["ok", "ok", "failed", "ok"]
    assert old["format"] == 1
    assert [row["atlas"] for row in rows.values()] == ["none", "none", "", "built-in"]
    text = (stored / "summary_methods.md").read_text("utf-8")
    assert "For 2 scans: Images were segmented with mrfseg 0.1.0." in text and "For 1 scan" in text
    assert float(rows["a"]["GM_ml"]) == pytest.approx(old["classes"][1]["volume_ml"], abs=1e-3)


def test_format_1_results_resume_and_a_copy_is_kept(stored):
    before = snapshot(stored)
    mrfseg("segment", "a.nii.gz", "b.nii.gz", scan(Path("c.nii.gz")), *RESUME)
    assert record(stored / "a_report.json")["format"] == 2 and "failed" not in names(stored)
    assert {f"{n}.old": text for n, text in before.items()} == snapshot(stored / ".mrfseg/0.1")


def test_format_1_files_that_were_changed_are_kept(stored):
    edited = edit_labels(stored / "a_labels.nii.gz")
    assert "a_labels.nii.gz" in refused("segment", "a.nii.gz", *RESUME)
    assert (stored / "a_labels.nii.gz").read_bytes() == edited
    assert "made from" in refused("segment", scan(Path("b.nii.gz")), *RESUME)
    table = stored / "summary.tsv"
    table.write_text(table.read_text().replace("\n", "\tage\n"))
    assert "summary.tsv" in refused("segment", "a.nii.gz", "c.nii.gz", *RESUME)
