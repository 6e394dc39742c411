"""The CPUs and memory that this process may use, under SLURM or Docker too."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from mrfseg.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """Return how many CPUs this process may run on, and has the quota for."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cpus or 1, *_cpu_quotas()])


def check_memory(what: str, needed: int) -> None:
    """Refuse work that needs more bytes than the machine, or the job's cgroup, has left."""
    import psutil

    at_hand = min([psutil.virtual_memory().available, *_cgroup_room()])
    if needed > at_hand:
        raise InputError(
            f"{what} needs about {needed / 1e9:.2g} GB of memory and {at_hand / 1e9:.2g} GB is "
            "free; ask for more, run fewer jobs, or crop or downsample the scan"
        )


@cache
def _cpu_quotas() -> list[int]:
    """Return each quota on this process, in whole CPUs."""
    quotas = []
    for folder, unified in _cgroups("cpu"):
        files = ["cpu.max"] if unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):  # no limit here, or it reads "max"
            quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
            quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def _cgroup_room() -> Iterator[int]:
    """Yield what each memory limit has left. The page cache does not count as used."""
    for folder, unified in _cgroups("memory"):
        file, counter = (
            ("memory.max", "anon") if unified else ("memory.limit_in_bytes", "total_rss")
        )
        with suppress(OSError, ValueError, KeyError):  # no limit here, or it reads "max"
            used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            yield max(int((folder / file).read_text()) - int(used[counter]), 0)


def _cgroups(controller: str) -> Iterator[tuple[Path, bool]]:
    """Yield the folders of this process's cgroup and its ancestors, and whether it is version 2."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            for each in (own, *own.parents):
                yield _CGROUPS / controllers / each, not controllers
