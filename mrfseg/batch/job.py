"""One image's way from its files to its result's files."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mrfseg import __version__, io, pipeline, report
from mrfseg.batch import files
from mrfseg.batch.checksums import checksum, contents
from mrfseg.batch.layouts import Layout, extras, standard
from mrfseg.errors import Flag, InputError
from mrfseg.report.records import Record
from mrfseg.settings import Settings
from mrfseg.settings.run import Inputs, Outputs, Running, split_name
from mrfseg.threads import parallel

Progress = Callable[[str, int, float | None], None]


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know. Paths are absolute."""

    image: Path
    inputs: Inputs
    settings: Settings
    outputs: Outputs
    running: Running
    folder: Path
    stem: str
    layout: Layout = standard
    flags: tuple[Flag, ...] = ()
    protected: frozenset[str] = frozenset()  # the names in `folder` that are inputs

    def path(self, ending: str) -> Path:
        """Return the path of one of the result's files."""
        return self.folder / f"{self.stem}_{ending}"

    @property
    def report(self) -> Path:
        """Return the file whose presence says that the result is complete."""
        return self.path("report.json")

    @property
    def sources(self) -> list[tuple[str, str, Path]]:
        """Return the role, class name (if any) and path of each input."""
        found = [("image", "", self.image)]
        for role, value in asdict(self.inputs).items():
            for text in [value] if isinstance(value, str) else value or ():
                name, file = split_name(text)
                found.append((role, name, Path(file)))
        return found


@dataclass(frozen=True)
class Done:
    """A job that made a result, or found it up to date and so has no record."""

    record: Record | None = None


@dataclass(frozen=True)
class Refused:
    """A job that left an earlier result alone. That result is no failure."""

    message: str


class _InTheWay(InputError):
    pass


def run_job(job: Job, progress: Progress | None = None) -> Done | Refused:
    """Segment one image and write its result, unless that is already there."""
    started = time.perf_counter()
    try:
        earlier = _earlier_result(job, [])
        request = _request(job)
        if job.running.resume and earlier and _current(job, earlier, request):
            files.clear_drafts(job.report)
            return Done()
        files.prepare(job.folder)
        segmentation = pipeline.segment(_subject(job), job.settings, progress)
        segmentation = replace(segmentation, flags=[*segmentation.flags, *job.flags])

        makers = job.layout(segmentation, job.outputs) | extras(segmentation, job.outputs)
        made = parallel(lambda make: make(), [(make,) for make in makers.values()])
        written = {job.path(ending): data for ending, data in zip(makers, made, strict=True)}
        outputs = {ending.partition(".")[0]: job.path(ending) for ending in makers}
        outputs |= {"html": job.path("report.html")} if job.outputs.html else {}
        outputs["report"] = job.report
        record = report.record(segmentation, _inputs(job), outputs, time.perf_counter() - started)
        record["checksum"] = request
        if job.outputs.html:
            written[outputs["html"]] = report.page(segmentation, record).encode(errors="replace")
        written[job.report] = f"{json.dumps(record, indent=2)}\n".encode()
        files.publish(written, lambda: _make_way(job, written))
    except _InTheWay as error:
        return Refused(str(error))
    return Done(record)


def _subject(job: Job) -> pipeline.Subject:
    volumes = [(role, name, io.read(path)) for role, name, path in job.sources]

    def named(wanted: str) -> dict[str, Any]:
        return {name: volume for role, name, volume in volumes if role == wanted}

    return pipeline.Subject(
        named("image")[""],
        mask=named("mask").get(""),
        roi=named("roi").get("") or named("roi") or None,
        exclude=named("exclude").get(""),
        channels=tuple(volume for role, _, volume in volumes if role == "channel"),
        priors=named("prior"),
        truth=named("truth").get(""),
    )


def _inputs(job: Job) -> dict[str, Any]:
    """Return the inputs for the report, in the form that a config file takes."""
    inputs: dict[str, Any] = {}
    for role, name, path in job.sources:
        if role == "channel":
            inputs.setdefault(role, []).append(path)
        else:
            inputs[role] = inputs.get(role, {}) | {name: path} if name else path
    return inputs


def _request(job: Job) -> str:
    """Return a checksum of all that decides the result's files."""
    sources = [(role, name, contents(path)) for role, name, path in job.sources]
    sources.sort(key=lambda source: source[:2])  # classes are bound by name, not by order
    settings = asdict(replace(job.settings, threads=None))
    return checksum([__version__, sources, settings, asdict(job.outputs)])


def _current(job: Job, earlier: Record, request: str) -> bool:
    return (
        earlier.get("checksum") == request
        and earlier["inputs"]["image"] == str(job.image)
        and all(path.exists() for path in _files_of(job, earlier))
    )


def _files_of(job: Job, record: Record) -> list[Path]:
    """Return a result's files where they are now: its folder may have been moved."""
    names = (Path(path).name for path in record["outputs"].values())
    return [job.folder / name for name in names if name.startswith(f"{job.stem}_")]


def _earlier_result(job: Job, targets: Iterable[Path]) -> Record | None:
    """Return the record of the result that is there, if the job may replace it and `targets`."""
    for path in [job.report, *targets]:
        if path.name in job.protected:
            raise InputError(
                f"{path}: is an input, which a result would replace; choose another -o"
            )
    try:
        earlier = json.loads(job.report.read_bytes())
        source, _ = earlier["inputs"]["image"], _files_of(job, earlier)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # absent or damaged
        earlier, source = None, str(job.image)
    if job.running.overwrite:
        return earlier
    if source != str(job.image):
        raise _InTheWay(
            f"{job.report}: was made from {source}; add --overwrite or choose another -o"
        )
    for path in [] if job.running.resume else [job.report, *targets]:
        if path.exists():
            raise _InTheWay(f"{path}: exists; add --resume to keep or --overwrite to replace it")
    return earlier


def _make_way(job: Job, targets: Iterable[Path]) -> None:
    """Remove an earlier result, report first. It may have appeared while this one was made."""
    earlier = _earlier_result(job, targets)
    job.report.unlink(missing_ok=True)
    for path in _files_of(job, earlier) if earlier else []:
        if path.name not in job.protected:
            path.unlink(missing_ok=True)
