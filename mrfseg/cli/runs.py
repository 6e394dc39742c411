"""Running jobs, and telling the user how each one went."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial

from mrfseg.cli.terminal import console, notifier, print_error, print_note, progress_bar
from mrfseg.report.records import Record
from mrfseg.report.terminal import print_summary
from mrfseg.study.attempt import Failure
from mrfseg.study.executor import execute, in_process
from mrfseg.study.job import Done, Job, run_job
from mrfseg.study.results import read_record
from mrfseg.study.store import prepare
from mrfseg.study.summary import Place, note_failure, note_success, study_folder


def run_one(job: Job, as_json: bool = False) -> int:
    """Run a job, print its result in full, and return the exit status."""
    running, notify = job.running, notifier(job.running.quiet)
    with progress_bar(None, running.quiet) as update:
        update(description="Finding the classes")

        def progress(sweep: int) -> None:
            update(description=f"Solving, sweep {sweep}")

        work = partial(run_job, progress=progress) if in_process(running, 1) else run_job
        [(_, outcome)] = execute(work, [job], running, job.settings.threads, notify)
    if as_json:
        _print_json(job, outcome)
    if not isinstance(outcome, Done):
        print_error(_message(job, outcome))
        return outcome.status
    note_success(job)
    if outcome.record is None:
        notify(f"{job.stem}: up to date")
    elif running.quiet or as_json:
        _print_flags(job, outcome.record)
    else:
        print_summary(outcome.record, console())
        notify(f"Wrote {job.path('*')}")
    return 0


def run_study(jobs: Sequence[Job], as_json: bool = False) -> tuple[int, dict[Place, str]]:
    """Run jobs and print a line for each. Return the exit status, and why scans failed."""
    running, notify = jobs[0].running, notifier(jobs[0].running.quiet)
    prepare(study_folder(jobs))
    tally, failures = Counter[str](), {}
    with progress_bar(len(jobs), running.quiet) as update:
        for index, outcome in execute(run_job, jobs, running, jobs[0].settings.threads, notify):
            job = jobs[index]
            if as_json:
                _print_json(job, outcome)
            if not isinstance(outcome, Done):
                print_error(_message(job, outcome))
                if not outcome.refused:
                    failures[job.folder, job.stem] = _message(job, outcome)
                    note_failure(job, _message(job, outcome))
                tally["failed"] += 1
            else:
                note_success(job)
                tally["segmented" if outcome.record else "up to date"] += 1
                if record := outcome.record:
                    flags = "".join(f", {flag['code']}" for flag in record["flags"])
                    notify(f"{job.stem}: {record['seconds']['total']:.1f} s{flags}")
                    if running.quiet:
                        _print_flags(job, record)
            update(advance=1)
    notify(", ".join(f"{count} {state}" for state, count in tally.items()) + ".")
    return 1 if tally["failed"] else 0, failures


def _print_json(job: Job, outcome: Done | Failure) -> None:
    """Print a scan's name and status, with its report or its error."""
    if isinstance(outcome, Done):
        about = {"status": "ok", **(outcome.record or read_record(job.entry.path) or {})}
    else:
        about = {"status": "failed", "message": _message(job, outcome)}
    print(json.dumps({"subject": job.stem} | about), flush=True)


def _print_flags(job: Job, record: Record) -> None:
    for flag in record["flags"]:
        print_note(f"{job.stem}: {flag['code']}: {flag['message']}")


def _message(job: Job, outcome: Failure) -> str:
    """Return an error that names the scan, even where its cause lies in another file."""
    named = any(str(path) in outcome.message for path in (job.image, job.path("")))
    return outcome.message if named else f"{job.image}: {outcome.message}"
