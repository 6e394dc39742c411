"""Small scans on disk, and ways to run the program on them."""

import csv
import json
import os
import subprocess
import sys
import time
from functools import cache

import nibabel as nib
import numpy as np
from click.testing import CliRunner

from mrfseg.anatomy.phantom import phantom as make_phantom
from mrfseg.cli import main
from mrfseg.image.writing import encode

PROGRAM = [sys.executable, "-m", "mrfseg"]
SHAPE = (36, 42, 36)
SUMMARY = {"summary.tsv", "summary.json", "summary.html", "summary_methods.md"}
PLAIN = ["--atlas", "none"]  # quicker, for what does not concern anatomy


@cache
def phantom(seed=0, contrast="t1"):
    return make_phantom(SHAPE, seed=seed, contrast=contrast)


@cache
def head(scalp=True, contrast="t1"):
    return make_phantom((48, 56, 48), seed=1, scalp=scalp, contrast=contrast)


def save(path, volume):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(volume))
    return path


def scan(path, seed=0):
    return save(path, phantom(seed).image)


def mrfseg(*words, status=0):
    """Run a command in this process, and check its exit status."""
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    if status:
        assert "Traceback" not in result.output
        assert "unexpected" not in result.output
    return result


def launch(*words, **environment):
    """Start a command as a process that leads its own group, as a shell's job does."""
    return subprocess.Popen(
        [*PROGRAM, *map(str, words)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def until(condition, seconds=120):
    """Wait for something that another process does."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return found


def names(folder):
    return {path.name for path in folder.iterdir()} - {".mrfseg"}


def snapshot(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def record(path):
    return json.loads(path.read_text())


def summary(folder):
    with (folder / "summary.tsv").open(newline="") as file:
        return {row["subject"]: row for row in csv.DictReader(file, delimiter="\t")}


def refused(*words):
    """Run a command that must fail and say how to go on, and return what it said."""
    said = mrfseg(*words, status=1).stderr
    assert "--overwrite" in said
    return said
