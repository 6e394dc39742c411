import re
from dataclasses import fields
from pathlib import Path

import pytest

from mrfseg.cli import main
from mrfseg.errors import UsageError
from mrfseg.settings.config import GROUPS, load
from mrfseg.settings.method import Settings
from tests.cli.support import mrfseg, phantom, record, save, scan


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return tmp_path / "study.toml"

    return write


def test_every_declared_option_is_on_the_command_line():
    declared = {field.name for group in GROUPS for field in fields(group)}
    assert {param.name for param in main.commands["segment"].params} == {
        *declared,
        "images",
        "config",
        "as_json",
    }


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("configs/*.toml")), ids=str)
def test_the_ready_configs_hold_valid_settings(path):
    assert Settings(**load(path)) != Settings()


def test_the_command_line_wins_even_with_a_default_value(config, tmp_path):
    save(tmp_path / "rois.nii.gz", phantom().rois)
    path = config('roi = "rois.nii.gz"\noutput = "out"\nbeta = 2\nseed = 5\nhtml = false')
    mrfseg("segment", scan(tmp_path / "t1.nii.gz"), "--config", path, "--seed", 0, "--html")
    report = record(tmp_path / "out/t1_report.json")
    assert (report["settings"]["beta"], report["settings"]["seed"]) == (2, 0)
    assert report["inputs"]["roi"] == str(tmp_path / "rois.nii.gz")
    assert "html" in report["outputs"]


def test_keys_are_spelt_as_options_or_as_fields(config):
    path = config("partial-volume = false\r\niceps_block = 2\r\nno-html = true", "utf-8-sig")
    assert load(path) == {"partial_volume": False, "iceps_block": 2, "html": False}
    assert load(config('contrast = "T2"')) == {"contrast": "t2"}


def test_relative_paths_start_from_the_file(config, tmp_path):
    text = """
        mask = "{dir}/mask.nii"
        truth = "~/truth.nii"
        channel = "t2/{stem}.nii"
        prior = ["GM=/atlas/gm.nii"]
        [roi]
        WM = "wm.nii"
    """
    assert load(config(text)) == {
        "mask": "{dir}/mask.nii",
        "truth": f"{Path.home()}/truth.nii",
        "channel": (f"{tmp_path}/t2/{{stem}}.nii",),
        "prior": ("GM=/atlas/gm.nii",),
        "roi": (f"WM={tmp_path}/wm.nii",),
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("neighbors = 6", "did you mean 'neighbours'"),
        ("[segment]\nbeta = 1", "remove the line [segment]"),
        ("solver = iceps", "line 1"),
        ("iceps-block = 2\niceps_block = 3", "set twice"),
        ('beta = "0,5"', "beta must be a number"),
        ('solver = "icpes"', "solver must be one of"),
        ("mask = 3", "mask must be a path"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(text, said, config):
    with pytest.raises(UsageError, match=rf"study\.toml: .*{re.escape(said)}"):
        load(config(text))


def test_files_that_cannot_be_read(config, tmp_path):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        load(config("beta = 1", "utf-16"))
    with pytest.raises(UsageError, match="No such file"):
        load(tmp_path / "absent.toml")


def test_an_option_that_a_command_lacks_is_not_ignored(config, tmp_path):
    words = ["bids", tmp_path, tmp_path / "out", "group", "--config", config('layout = "fast"')]
    assert "takes no layout" in mrfseg(*words, status=2).stderr
