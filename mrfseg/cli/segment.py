"""`mrfseg segment`."""

from pathlib import Path
from typing import Any

import click

from mrfseg.cli.options import Command, gather, options
from mrfseg.settings.config import GROUPS


@click.command(cls=Command)
@click.argument(
    "images",
    metavar="IMAGE...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False, path_type=Path),
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print a line of JSON for each image, for scripts."
)
@options(*GROUPS)
def segment(images: tuple[Path, ...], as_json: bool, **given: Any) -> None:
    """Write a label map and a report for each image.

    Each IMAGE is one subject. In the name of a file or folder, {dir} and {stem} stand for the
    image's folder and its name without extensions.

    \b
    mrfseg segment t1.nii.gz -o out
    mrfseg segment */t1.nii.gz --mask '{dir}/mask.nii.gz' --jobs 4 -o out
    """
    inputs, settings, outputs, running = gather(given, *GROUPS)

    from mrfseg.cli.runs import run_one, run_study
    from mrfseg.cli.terminal import notifier
    from mrfseg.image.names import absolute
    from mrfseg.study.plan import plan
    from mrfseg.study.summary import check_summary, study_folder, summarise

    jobs = plan(images, inputs, settings, outputs, running)
    if left_out := len({*map(absolute, images)}) - len(jobs):
        notifier(running.quiet)(f"Left out {left_out} files that are parts of mrfseg's results.")
    if len(images) == 1:
        status = run_one(jobs[0], as_json)
    else:
        folder = study_folder(jobs)
        check_summary(folder, outputs.html, running)
        status, failures = run_study(jobs, as_json)
        places = [(job.folder, job.stem) for job in jobs]
        summary = summarise(folder, places, failures, outputs.html, running)
        notifier(running.quiet)(f"Summary: {summary}")
    click.get_current_context().exit(status)
