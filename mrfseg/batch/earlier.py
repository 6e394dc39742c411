"""What becomes of a result that is already in the output folder."""

import json
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path

from mrfseg import __version__
from mrfseg.batch.checksums import checksum, contents
from mrfseg.batch.job import Job
from mrfseg.errors import InputError
from mrfseg.report.records import Record


class InTheWay(InputError):
    """A file stands where the result would go, and the user has not said to replace it."""


def read(job: Job) -> Record | None:
    """Return the report that is there, unless it is absent or damaged."""
    try:
        record = json.loads(job.report.read_bytes())
    except (OSError, ValueError):
        return None
    match record:
        case {"inputs": {"image": str()}, "outputs": dict()}:
            return record
    return None


def request(job: Job) -> str:
    """Return a checksum of all that decides the result's files."""
    sources = [(role, name, contents(path)) for role, name, path in job.sources]
    sources.sort(key=lambda source: source[:2])  # classes are bound by name, channels by order
    settings = asdict(replace(job.settings, threads=None))
    return checksum([__version__, sources, settings, asdict(job.outputs)])


def is_current(job: Job, record: Record, requested: str) -> bool:
    """Say whether a result is whole, and is what the job would make."""
    return (
        record.get("checksum") == requested
        and record["inputs"]["image"] == str(job.image)
        and all(path.exists() for path in _files(job, record))
    )


def check(job: Job, record: Record | None, targets: Collection[Path]) -> None:
    """Refuse to go on unless the job may replace the result of `record`, and write `targets`."""
    for path in targets:
        if path.name in job.protected:
            raise InputError(f"{path}: is an input, and would be replaced; choose another -o")
    if job.running.overwrite:
        return
    if record and (source := record["inputs"]["image"]) != str(job.image):
        raise InTheWay(
            f"{job.report}: was made from {source}; add --overwrite or choose another -o"
        )
    for path in [] if job.running.resume else targets:
        if path.exists():
            raise InTheWay(f"{path}: exists; add --resume to keep or --overwrite to replace it")


def make_way(job: Job, targets: Collection[Path]) -> None:
    """Remove the earlier result, report first. It may have come while this one was being made."""
    record = read(job)
    check(job, record, targets)
    job.report.unlink(missing_ok=True)
    for path in _files(job, record) if record else []:
        if path.name not in job.protected:
            path.unlink(missing_ok=True)


def _files(job: Job, record: Record) -> list[Path]:
    """Return a result's files where they are now: its folder may have been moved."""
    names = (Path(str(path)).name for path in record["outputs"].values())
    return [job.folder / name for name in names if name.startswith(f"{job.stem}_")]
