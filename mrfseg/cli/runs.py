"""Running jobs, and telling the user how each one went."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from mrfseg import report
from mrfseg.batch import files, study
from mrfseg.batch.attempt import Failure
from mrfseg.batch.executor import execute, in_process
from mrfseg.batch.job import Job
from mrfseg.batch.work import Done, Refused, run_job
from mrfseg.cli.terminal import console, notifier, print_error, progress_bar


def run_one(job: Job) -> int:
    """Run a job, print its result in full, and return the exit status."""
    running, notify = job.running, notifier(job.running.quiet)
    with progress_bar(None, running.quiet) as update:
        update(description="Finding the classes")

        def progress(sweep: int) -> None:
            update(description=f"Solving, sweep {sweep}")

        work = partial(run_job, progress=progress) if in_process(running, 1) else run_job
        [(_, outcome)] = execute(work, [job], running, job.settings.threads, notify)
    if not isinstance(outcome, Done):
        print_error(_message(job, outcome))
        return outcome.status if isinstance(outcome, Failure) else 1
    study.note_success(job)
    if outcome.record is None:
        notify(f"{job.stem}: up to date")
    elif not running.quiet:
        report.print_summary(outcome.record, console())
        notify(f"Wrote {job.path('*')}")
    return 0


def run_study(jobs: Sequence[Job]) -> int:
    """Run jobs, print a line for each, and return the exit status."""
    running, notify = jobs[0].running, notifier(jobs[0].running.quiet)
    files.prepare(study.study_folder(jobs))
    tally: Counter[str] = Counter()
    with progress_bar(len(jobs), running.quiet) as update:
        for index, outcome in execute(run_job, jobs, running, jobs[0].settings.threads, notify):
            job = jobs[index]
            if not isinstance(outcome, Done):
                print_error(_message(job, outcome))
                if isinstance(outcome, Failure):
                    study.note_failure(job, _message(job, outcome))
                tally["failed"] += 1
            else:
                study.note_success(job)
                tally["segmented" if outcome.record else "up to date"] += 1
                if record := outcome.record:
                    flags = "".join(f", {flag['code']}" for flag in record["flags"])
                    notify(f"{job.stem}: {record['seconds']['total']:.1f} s{flags}")
            update(advance=1)
    notify(", ".join(f"{count} {state}" for state, count in tally.items()) + ".")
    return 1 if tally["failed"] else 0


def _message(job: Job, outcome: Failure | Refused) -> str:
    """Return an error that names the scan, even where its cause lies in another file."""
    named = any(str(path) in outcome.message for path in (job.image, job.path("")))
    return outcome.message if named else f"{job.image}: {outcome.message}"
