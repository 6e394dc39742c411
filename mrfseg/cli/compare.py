"""`mrfseg compare`."""

from pathlib import Path
from typing import Any

import click

from mrfseg.cli.options import Command, gather, options
from mrfseg.cli.terminal import console, notifier, print_error, progress_bar
from mrfseg.errors import InputError
from mrfseg.settings.compare import Comparing, PlainSettings
from mrfseg.settings.run import Running
from mrfseg.study.attempt import Failure
from mrfseg.study.compare.cases import COLLECTIONS, Case, Skipped, find_cases
from mrfseg.study.executor import execute

GROUPS = (Comparing, PlainSettings, Running)


@click.command(cls=Command)
@click.argument(
    "folders",
    metavar="FOLDER...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@options(
    *GROUPS, without=["model", "solver", "certify", "contrast", "classes", "register", "series"]
)
def compare(folders: tuple[Path, ...], **given: Any) -> None:
    """Set solvers and models side by side on BrainWeb, IBSR or MICCAI scans.

    This is the experiment of the ICEPS paper, with each solver's distance from a proven bound.
    Scans and their truths are found by name, anywhere below the folders.

    \b
    mrfseg compare brainweb ibsr --slice axial:90 -o out
    mrfseg compare ibsr --models potts,compound --solvers icm,iceps --jobs 4 -o out
    """
    comparing, settings, running = gather(given, *GROUPS)
    folder, notify = Path(running.folder).expanduser(), notifier(running.quiet)
    variants, refused = comparing.variants(settings)
    cases, skipped = _find(folders)
    for reason in [*refused, *(f"{path}: {why}" for path, why in skipped)]:
        notify(f"Skipped: {reason}")

    from mrfseg.study.compare import tables
    from mrfseg.study.compare import tasks as study

    tasks = study.plan_tasks(cases, variants, comparing, running)
    results, status = {}, 0
    with progress_bar(len(tasks), running.quiet) as update:
        for index, outcome in execute(study.run_task, tasks, running, settings.threads, notify):
            if isinstance(outcome, Failure):
                print_error(f"{tasks[index].name}: {outcome.message}")
                skipped.append(Skipped(cases[index].image, f"failed: {outcome.message}"))
                status = max(status, outcome.status)
            else:
                results[index] = outcome
                if not running.quiet:
                    tables.print_result(outcome, console())
            update(advance=1)
    if results:
        done = [results[index] for index in sorted(results)]
        study.write_results(tasks[0], done, skipped, settings)
        if not running.quiet:
            tables.print_overall(done, console())
        notify(f"Wrote {folder / study.TABLE} and {folder / study.PAGE}")
    click.get_current_context().exit(status)


def _find(folders: tuple[Path, ...]) -> tuple[list[Case], list[Skipped]]:
    cases, skipped = find_cases(folders)
    if not cases:
        notify = notifier(quiet=False)
        for path, reason in skipped:
            notify(f"Skipped: {path}: {reason}")
        raise InputError(
            f"{', '.join(map(str, folders))}: no scan of {COLLECTIONS} with its truth; "
            "keep the files' names as they were downloaded"
        )
    return cases, skipped
