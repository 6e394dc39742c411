"""`mrfseg bids`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mrfseg import __version__
from mrfseg.cli.options import Command, gather, options
from mrfseg.cli.terminal import notifier
from mrfseg.settings.config import GROUPS

_PARTICIPANT = ("--participant-label", "--participant_label")
_SESSION = ("--session-label", "--session_label")
_LEVELS = ("participant", "group")
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


class _App(Command):
    """Takes `--participant-label 01 02`, as BIDS apps do and click does not."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        listing = None
        for word in args:
            if word.startswith("-") or word in _LEVELS:
                name = word.partition("=")[0]
                listing = name if name in (*_PARTICIPANT, *_SESSION) else None
            elif listing and spread[-1] != listing:
                spread.append(listing)
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command(cls=_App)
@click.argument("bids_dir", type=_FOLDER)
@click.argument("out_dir", type=click.Path(path_type=Path))
@click.argument("level", type=click.Choice(_LEVELS), metavar="participant|group")
@click.option(
    *_PARTICIPANT, multiple=True, metavar="LABEL...", help="The participants. Default: all."
)
@click.option(*_SESSION, multiple=True, metavar="LABEL...", help="The sessions. Default: all.")
@click.option(
    "--bids-filter-file",
    "--bids_filter_file",
    type=click.Path(path_type=Path),
    metavar="FILE.json",
    help='Which images to take, as for fMRIPrep: {"t1w": {"run": 1}}.',
)
@click.option("--flair", is_flag=True, help="Add each session's FLAIR, and so find lesions.")
@click.option("--t2", is_flag=True, help="Add each session's T2w likewise.")
@click.option(
    "--derivatives",
    type=_FOLDER,
    metavar="DIR",
    help="The dataset that holds the brain masks. Default: any in BIDS_DIR/derivatives.",
)
@click.option(
    *("--n-cpus", "--n_cpus", "--nprocs"),
    type=click.IntRange(1),
    metavar="N",
    help="How many CPUs to use in all, for as many scans at once.",
)
@click.version_option(__version__, message="mrfseg %(version)s")
@options(
    *GROUPS, without=["output", "layout", "slice", "series", "write_fractions", "write_colours"]
)
def bids(bids_dir: Path, out_dir: Path, level: str, **given: Any) -> None:
    """Segment a BIDS dataset into a derivative dataset.

    The participant level segments each image of the --contrast, within its desc-brain_mask if it
    has one. The group level writes the summary. In the name of a file, {entities} stands for the
    image's name without its suffix.
    """
    inputs, settings, outputs, running = gather(given | {"output": str(out_dir)}, *GROUPS)

    from mrfseg.cli.runs import run_study
    from mrfseg.image.names import absolute
    from mrfseg.study.bids.dataset import Dataset, entities, read_filters
    from mrfseg.study.bids.derivative import describe
    from mrfseg.study.bids.jobs import adapter, place, with_channels
    from mrfseg.study.plan import plan
    from mrfseg.study.summary import check_summary, summarise

    filters, tell = read_filters(given["bids_filter_file"]), notifier(quiet=False)
    dataset = Dataset(bids_dir, given["participant_label"], given["session_label"], filters)
    images, notes = dataset.scans(settings.contrast)
    for note in notes:
        tell(note)
    if level == "group":
        check_summary(absolute(out_dir), outputs.html, running)
        describe(bids_dir, out_dir, running.overwrite)
        places = [place(image, out_dir) for image in images]
        summary = summarise(absolute(out_dir), places, {}, outputs.html, running)
        notifier(running.quiet)(f"Summary: {summary}")
        return
    if cpus := given["n_cpus"]:
        running = replace(running, jobs=min(given["jobs"] or cpus, cpus, len(images)))
        settings = replace(settings, threads=min(settings.threads or cpus, cpus // running.jobs))
    to_bids = adapter(bids_dir, given["derivatives"], tell)
    further = [contrast for contrast in ("flair", "t2") if given[contrast]]
    jobs = plan(images, inputs, settings, outputs, running, to_bids)
    jobs = [with_channels(job, dataset, further) for job in jobs]
    describe(bids_dir, out_dir, running.overwrite)
    for person, count in Counter(entities(image).get("sub") for image in images).most_common(1):
        if count > 1:
            notifier(running.quiet)(
                f"sub-{person} has {count} scans, and each gets a result. sMRIPrep can use only "
                "one for each participant: choose it with --bids-filter-file."
            )
    click.get_current_context().exit(run_study(jobs)[0])
