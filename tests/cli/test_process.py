"""What only a whole process shows."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import SimpleITK as sitk
from click.testing import CliRunner

from mrfseg.cli import main
from tests.cli.support import PROGRAM, launch, mrfseg, phantom, scan

# Compiles one small kernel, and prints whether it had to.
SMALL_KERNEL = """
import numpy as np
from mrfseg.study.executor import attempt
from mrfseg.mrf.lattice import grid_lattice
print(attempt(grid_lattice, np.ones((1, 2), bool), 1, print).neighbours.tolist())
"""
NEIGHBOURS = "[[-1, -1, 1, -1], [-1, 0, -1, -1]]"


def python(script, *words, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, words)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def printed(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output


def test_help_imports_neither_numpy_nor_numba():
    _, imports = launch("segment", "--help", PYTHONPROFILEIMPORTTIME="1").communicate()
    assert "mrfseg.cli.compare" in imports
    assert "numpy" not in imports
    assert "numba" not in imports


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("pinned", [True, False])
def test_a_job_limited_to_one_core_has_one_thread(pinned, tmp_path):
    image = sitk.GetImageFromArray(phantom().image.data[::-1, ::-1].T)
    image.SetSpacing(phantom().image.spacing)
    sitk.WriteImage(image, tmp_path / "t1.nrrd")
    script = f"""
import atexit, os, sys
if {pinned}:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
atexit.register(lambda: print(len(os.listdir("/proc/self/task"))))
from mrfseg.__main__ import run
run()
"""
    words = ["segment", tmp_path / "t1.nrrd", "-q", "-o", tmp_path, *["--threads=1"] * (not pinned)]
    assert printed(python(script, *words, OMP_NUM_THREADS="8")) == "1\n"


def test_progress_is_drawn_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    command = [*PROGRAM, "segment", scan(tmp_path / "t1.nii.gz"), "-o", tmp_path]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    drawn = b""
    with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
        while chunk := terminal.read(4096):
            drawn += chunk
    table = printed(process)
    assert b"0:00:0" in drawn
    assert b"GM" in table
    assert b"\x1b" not in table


def test_ctrl_c_while_compiling_gives_130_and_leaves_nothing(tmp_path):
    image, out = scan(tmp_path / "t1.nii.gz"), tmp_path / "out"
    process = launch("segment", image, "-o", out, MRFSEG_CACHE=str(tmp_path / "cache"))
    assert process.stderr.readline().startswith("Compiling")
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate() == ("", "Interrupted.\n")
    assert process.returncode == 130
    assert not list(out.iterdir())


def test_cold_starts_at_once_and_a_truncated_cache(tmp_path):
    def start():
        return python(SMALL_KERNEL, MRFSEG_CACHE=str(tmp_path))

    outputs = [printed(process) for process in [start() for _ in range(4)]]
    assert all(NEIGHBOURS in output for output in outputs)
    assert printed(start()) == f"{NEIGHBOURS}\n"
    for path in tmp_path.iterdir():
        os.truncate(path, path.stat().st_size // 2)
    note, table = printed(start()).splitlines()
    assert note.startswith("Compiling")
    assert table == NEIGHBOURS


def test_compile_leaves_no_kernel_out():
    script = """
import importlib, pkgutil, mrfseg, numba.extending
from mrfseg.cli import main
main(["compile", "--quiet"], standalone_mode=False)
for module in pkgutil.walk_packages(mrfseg.__path__, "mrfseg."):
    for name, value in vars(importlib.import_module(module.name)).items():
        if numba.extending.is_jitted(value) and not value.signatures:
            print(module.name, name)
print("checked")
"""
    assert printed(python(script)) == "checked\n", "add a run to cli/compile.py that calls these"


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    home = tmp_path / "home"
    home.touch()  # a file, below which not even root can write
    nowhere = {"HOME": str(home), "XDG_CACHE_HOME": "", "MRFSEG_CACHE": ""}
    assert NEIGHBOURS in printed(python(SMALL_KERNEL, PYTHONDONTWRITEBYTECODE="1", **nowhere))


def test_a_fault_of_ours_is_one_line_unless_the_traceback_is_wanted(tmp_path, monkeypatch):
    monkeypatch.setattr("mrfseg.pipeline.stages.segment", lambda *_: 1 / 0)
    words = ["segment", str(scan(tmp_path / "t1.nii.gz")), "-o", str(tmp_path)]
    [line] = CliRunner().invoke(main, words).stderr.splitlines()
    assert "t1.nii.gz: unexpected ZeroDivisionError" in line
    monkeypatch.setenv("MRFSEG_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        mrfseg(*words)
