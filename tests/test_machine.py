"""The kernel cache, and the limits that a container sets."""

import os
import shutil
from pathlib import Path

import pytest

import mrfseg
from mrfseg.jit import cache, machine
from tests.cli.test_process import NEIGHBOURS, SMALL_KERNEL, printed, python

EDIT = """
import pathlib, mrfseg.mrf.lattice as module
source = pathlib.Path(module.__file__)
source.write_text(source.read_text().replace("direction] = other", "direction] = other + 7"))
"""


def test_the_cache_never_holds_code_that_the_sources_do_not(tmp_path, monkeypatch):
    shutil.copytree(Path(mrfseg.__file__).parent, tmp_path / "mrfseg")
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "mrfseg/mrf/lattice.py"
    original, where = source.read_text(), {"MRFSEG_CACHE": "cache", "PYTHONDONTWRITEBYTECODE": "1"}
    assert NEIGHBOURS in printed(python(EDIT + SMALL_KERNEL, **where))  # edited after its import
    assert "[[6, 6, 8, 6]" in printed(python(SMALL_KERNEL, **where))
    source.write_text(original)
    assert NEIGHBOURS in printed(python(SMALL_KERNEL, **where))


def test_kernels_are_not_loaded_where_strangers_can_write_and_old_ones_go(tmp_path):
    old = tmp_path / "old.kernel"
    old.touch()
    os.utime(old, (0, 0))
    printed(python(SMALL_KERNEL, MRFSEG_CACHE=str(tmp_path)))
    [kernel] = tmp_path.iterdir()
    assert kernel != old
    tmp_path.chmod(0o777)
    assert "while others can write" in printed(python(SMALL_KERNEL, MRFSEG_CACHE=str(tmp_path)))


def test_a_user_without_a_home_has_a_cache(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "MRFSEG_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    assert cache.cache_folder().name == "mrfseg-54321"


@pytest.mark.parametrize(
    ("member", "files", "cpus"),
    [
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "250000\n"}, 3),
        ("3:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_a_cpu_quota_limits_the_threads(member, files, cpus, tmp_path, monkeypatch):
    for name, text in {"own": member, "cpu,cpuacct/cpu.cfs_period_us": "100000", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_cpu_quotas", machine._cpu_quotas.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.usable_cpus() == cpus
