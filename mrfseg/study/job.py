"""What is to be done for one image, and its way from input files to a stored result."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mrfseg import __version__
from mrfseg.errors import Flag
from mrfseg.image.reading import read
from mrfseg.jit.threads import parallel
from mrfseg.report.methods import methods
from mrfseg.report.pictures import thumbnail
from mrfseg.report.records import Record, record
from mrfseg.report.subject import page
from mrfseg.settings.method import ATLASES, Settings
from mrfseg.settings.run import Inputs, Outputs, Running, split_name
from mrfseg.study.format1 import adopt_result
from mrfseg.study.layouts import Layout, standard
from mrfseg.study.results import Result, checksum, contents, read_record
from mrfseg.study.store import Entry, InTheWay, digest, prepare

if TYPE_CHECKING:
    from mrfseg.pipeline.assemble import Segmentation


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
    present: Callable[[Segmentation], Segmentation] | None = None  # what is stored in its place
    flags: tuple[Flag, ...] = ()
    protected: frozenset[str] = frozenset()  # the names in `folder` that are inputs
    # By this a job knows its own result, when a cluster that lost a worker runs it again.
    token: str = field(default_factory=lambda: os.urandom(8).hex())

    def path(self, ending: str) -> Path:
        """Return the path of one of the result's files."""
        return self.folder / f"{self.stem}_{ending}"

    @property
    def entry(self) -> Entry:
        """Return the result's place in the store."""
        return Entry(self.folder, f"{self.stem}_report.json")

    @property
    def sources(self) -> list[tuple[str, str, Path]]:
        """Return the role, class name (if any) and path of each input."""
        found = [("image", "", self.image)]
        for role, value in asdict(self.inputs).items():
            for text in [value] if isinstance(value, str) else value or ():
                name, file = split_name(text)
                found.append((role, name, Path(file)))
        return found


class Done(NamedTuple):
    """A job that made a result, or found it up to date and so has no record."""

    record: Record | None = None


def run_job(job: Job, progress: Callable[[int], None] | None = None) -> Done:
    """Segment one image and write its result, unless that is already there."""
    started = time.perf_counter()
    with suppress(InTheWay):
        if (found := read_record(job.entry.path)) and found.get("job") == job.token:
            return Done(found)
    result = result_of(job)
    if result.current():
        return Done()
    prepare(job.folder)
    return Done(write(job, result, _segment(job, progress), started))


def result_of(job: Job, contents: Callable[[Path], list[str]] = contents) -> Result:
    """Return a job's place in the store, with the checksums of what it asks for."""
    sources = [(role, name, contents(path)) for role, name, path in job.sources]
    source = checksum(sources[0][2])
    sources.sort(key=lambda source: source[:2])  # classes are bound by name, channels by order
    settings = asdict(replace(job.settings, threads=None))
    if job.settings.atlas not in ATLASES:
        settings["atlas"] = [digest(Path(job.settings.atlas))]
    request = checksum([__version__, sources, settings, asdict(job.outputs)])
    upgrade = partial(adopt_result, job.entry, job.image, sources, job.settings, job.outputs)
    return Result(job.entry, job.image, source, request, job.running, job.protected, upgrade)


def _segment(job: Job, progress: Callable[[int], None] | None) -> Segmentation:
    # With these comes numba, which a process that only hands out jobs is spared.
    from mrfseg.pipeline.conform import Subject
    from mrfseg.pipeline.stages import segment

    series = iter(job.settings.chosen_series(len(job.inputs.channel)))
    volumes = [
        (role, name, read(path, next(series) if role in ("image", "channel") else None))
        for role, name, path in job.sources
    ]

    def named(wanted: str) -> dict[str, Any]:
        return {name: volume for role, name, volume in volumes if role == wanted}

    subject = Subject(
        named("image")[""],
        mask=named("mask").get(""),
        roi=named("roi").get("") or named("roi") or None,
        exclude=named("exclude").get(""),
        channels=tuple(volume for role, _, volume in volumes if role == "channel"),
        priors=named("prior"),
        truth=named("truth").get(""),
        parcellation=named("parcellation").get(""),
    )
    segmentation = segment(subject, job.settings, progress)
    return replace(segmentation, flags=[*segmentation.flags, *job.flags])


def write(job: Job, result: Result, segmentation: Segmentation, started: float) -> Record:
    """Store a segmentation's files, and return its record."""
    segmentation = job.present(segmentation) if job.present else segmentation
    makers = job.layout(segmentation, job.outputs)
    endings = {"report": "report.json"}
    if job.outputs.html:
        makers["thumbnail.png"] = partial(thumbnail, segmentation)
        endings["html"] = "report.html"
    made = parallel(lambda make: make(), [(make,) for make in makers.values()])
    files = {job.path(ending).name: each for ending, each in zip(makers, made, strict=True)}

    outputs: dict[str, Path] = {}
    for ending in makers:
        kind = ending.partition(".")[0]
        outputs[ending if kind in outputs else kind] = job.path(ending)  # a sidecar comes second
    outputs |= {kind: job.path(ending) for kind, ending in endings.items()}
    about = record(segmentation, _inputs(job), outputs, time.perf_counter() - started)
    if job.outputs.html:
        files[outputs["html"].name] = page(segmentation, about).encode(errors="replace")
    return result.write(about | {"methods": str(methods([about])), "job": job.token}, files)


def _inputs(job: Job) -> dict[str, Any]:
    """Return the inputs for the report, in the form that a config file takes."""
    inputs: dict[str, Any] = {}
    for role, name, path in job.sources:
        if role == "channel":
            inputs.setdefault(role, []).append(path)
        else:
            inputs[role] = inputs.get(role, {}) | {name: path} if name else path
    return inputs
