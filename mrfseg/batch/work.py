"""One job's way from its input files to its result's files."""

import json
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mrfseg import io, report
from mrfseg.batch import earlier, files
from mrfseg.batch.job import Job
from mrfseg.report.records import Record
from mrfseg.result import Segmentation
from mrfseg.solution import Progress
from mrfseg.threads import parallel


@dataclass(frozen=True)
class Done:
    """A job that made a result, or found it up to date and so has no record."""

    record: Record | None = None


@dataclass(frozen=True)
class Refused:
    """A job that left an earlier result alone. That result is no failure."""

    message: str


def run_job(job: Job, progress: Progress | None = None) -> Done | Refused:
    """Segment one image and write its result, unless that is already there."""
    started, found = time.perf_counter(), earlier.read(job)
    if found and found.get("job") == job.token:
        return Done(found)
    try:
        earlier.check(job, found, [job.report])
        request = earlier.request(job)
        if job.running.resume and found and earlier.is_current(job, found, request):
            files.clear_drafts(job.report)
            return Done()
        files.prepare(job.folder)
        return Done(_write(job, _segment(job, progress), request, started))
    except earlier.InTheWay as error:
        return Refused(str(error))


def _segment(job: Job, progress: Progress | None) -> Segmentation:
    from mrfseg import pipeline  # and numba, which a process that only hands out jobs is spared

    volumes = [(role, name, io.read(path)) for role, name, path in job.sources]

    def named(wanted: str) -> dict[str, Any]:
        return {name: volume for role, name, volume in volumes if role == wanted}

    subject = pipeline.Subject(
        named("image")[""],
        mask=named("mask").get(""),
        roi=named("roi").get("") or named("roi") or None,
        exclude=named("exclude").get(""),
        channels=tuple(volume for role, _, volume in volumes if role == "channel"),
        priors=named("prior"),
        truth=named("truth").get(""),
    )
    segmentation = pipeline.segment(subject, job.settings, progress)
    return replace(segmentation, flags=[*segmentation.flags, *job.flags])


def _write(job: Job, segmentation: Segmentation, request: str, started: float) -> Record:
    makers = job.layout(segmentation, job.outputs)
    reports = {"report": job.report}
    if job.outputs.html:
        makers["thumbnail.png"] = partial(report.thumbnail, segmentation)
        reports["html"] = job.path("report.html")
    made = parallel(lambda make: make(), [(make,) for make in makers.values()])
    contents = dict(zip(map(job.path, makers), made, strict=True))

    outputs = {ending.partition(".")[0]: job.path(ending) for ending in makers} | reports
    record = report.record(segmentation, _inputs(job), outputs, time.perf_counter() - started)
    record |= {"checksum": request, "job": job.token}
    if job.outputs.html:
        contents[reports["html"]] = report.page(segmentation, record).encode(errors="replace")
    contents[job.report] = f"{json.dumps(record, indent=2)}\n".encode()
    files.publish(contents, partial(earlier.make_way, job, contents))
    return record


def _inputs(job: Job) -> dict[str, Any]:
    """Return the inputs for the report, in the form that a config file takes."""
    inputs: dict[str, Any] = {}
    for role, name, path in job.sources:
        if role == "channel":
            inputs.setdefault(role, []).append(path)
        else:
            inputs[role] = inputs.get(role, {}) | {name: path} if name else path
    return inputs
