"""What is too large, decided before the memory is taken."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from mrfseg.errors import InputError

MAX_VOXELS = 1 << 30  # 1024 cubed; a 256 mm field of view at 0.3 mm is 853 cubed
_WORKING_BYTES = 7  # per voxel of the grid, beside the image: masks, labels and one float map

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# For cgroups 2 and 1: the limit's file, and the counter of use that leaves out the page cache.
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def check_shape(name: str, shape: Sequence[int], itemsize: int) -> None:
    """Refuse a shape that is no single volume or slice, or is too large to segment here."""
    shape = [int(count) for count in shape]
    size = " x ".join(map(str, shape))
    if len(shape) < 2 or min(shape) < 1:
        raise InputError(f"{name}: its shape ({size}) is not that of a 2-D or 3-D image")
    if (volumes := math.prod(shape[3:])) > 1:
        raise InputError(
            f"{name} is a time series or a set of {volumes} volumes; extract one or average them "
            "(fslroi, fslmaths -Tmean), and give further contrasts with --channel"
        )
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{name}: {size} voxels is past the limit of {MAX_VOXELS:,}; "
            "crop or downsample it, or check that its header is sound"
        )
    check_memory(f"{name}: a grid of {size}", math.prod(shape) * (itemsize + _WORKING_BYTES))


def check_memory(what: str, needed: int) -> None:
    """Refuse work that needs more bytes than the machine, or the job's cgroup, has left."""
    at_hand = min([psutil.virtual_memory().available, *_cgroup_room()])
    if needed > at_hand:
        raise InputError(
            f"{what} needs about {needed / 1e9:.2g} GB of memory and {at_hand / 1e9:.2g} GB is "
            "free; ask for more, run fewer jobs, or crop or downsample the scan"
        )


def _cgroup_room() -> Iterator[int]:
    """Yield what each memory limit on this process has left, as under SLURM or Docker."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _CGROUP_FILES:
            file, counter = _CGROUP_FILES[controller]
            own = Path(group.lstrip("/"))
            for folder in (_CGROUPS / controller / each for each in (own, *own.parents)):
                with suppress(OSError, ValueError, KeyError):  # no limit here, or it reads "max"
                    used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield max(int((folder / file).read_text()) - int(used[counter]), 0)
