"""`mrfseg bids`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from mrfseg.cli.options import Command, gather, options
from mrfseg.cli.terminal import notifier
from mrfseg.settings.config import GROUPS

_PARTICIPANT = ("--participant-label", "--participant_label")
_LEVELS = ("participant", "group")
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


class _App(Command):
    """Takes `--participant-label 01 02`, as BIDS apps do and click does not."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            listing = len(spread) > 1 and spread[-2] in _PARTICIPANT
            if listing and not word.startswith("-") and word not in _LEVELS:
                spread.append(_PARTICIPANT[0])
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command(cls=_App)
@click.argument("bids_dir", type=_FOLDER)
@click.argument("out_dir", type=click.Path(path_type=Path))
@click.argument("level", type=click.Choice(_LEVELS), metavar="participant|group")
@click.option(
    *_PARTICIPANT, multiple=True, metavar="LABEL...", help="The participants. Default: all."
)
@click.option(
    "--derivatives",
    type=_FOLDER,
    metavar="DIR",
    help="The dataset that holds the brain masks. Default: any in BIDS_DIR/derivatives.",
)
@options(
    *GROUPS, without=["output", "layout", "slice", "series", "write_fractions", "write_colours"]
)
def bids(
    bids_dir: Path,
    out_dir: Path,
    level: str,
    participant_label: tuple[str, ...],
    derivatives: Path | None,
    **given: Any,
) -> None:
    """Segment a BIDS dataset into a derivative dataset.

    The participant level segments each image of the --contrast, within its desc-brain_mask if it
    has one. The group level writes summary.tsv and summary.html. In the name of a file,
    {entities} stands for the image's name without its suffix.
    """
    inputs, settings, outputs, running = gather(given | {"output": str(out_dir)}, *GROUPS)

    from mrfseg.cli.runs import run_study
    from mrfseg.image.names import absolute
    from mrfseg.study.bids import adapt, describe, find_images, place
    from mrfseg.study.plan import plan
    from mrfseg.study.summary import check_summary, summarise

    images = find_images(bids_dir, participant_label, settings.contrast)
    if level == "group":
        check_summary(absolute(out_dir), outputs.html, running)
        describe(bids_dir, out_dir, running.overwrite)
        places = [place(image, out_dir) for image in images]
        summary = summarise(absolute(out_dir), places, {}, outputs.html, running)
        notifier(running.quiet)(f"Summary: {summary}")
        return
    to_bids = partial(adapt, dataset=bids_dir, derivatives=derivatives)
    jobs = plan(images, inputs, settings, outputs, running, to_bids)
    describe(bids_dir, out_dir, running.overwrite)
    click.get_current_context().exit(run_study(jobs)[0])
