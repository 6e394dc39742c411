"""`mrfseg evaluate`."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import click

from mrfseg.cli.options import Command
from mrfseg.cli.terminal import console
from mrfseg.errors import UsageError


@click.command(cls=Command)
@click.argument("labels", type=click.Path(readable=False, path_type=Path))
@click.argument("truth", type=click.Path(readable=False, path_type=Path))
@click.option(
    "--classes",
    metavar="LABEL[=NAME],...",
    help="The truth labels to score, as in 2,3,4=lesion. Default: 1=CSF,2=GM,3=WM.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def evaluate(labels: Path, truth: Path, classes: str | None, as_json: bool) -> None:
    """Score any tool's label map against a truth."""
    from mrfseg.image.reading import read
    from mrfseg.pipeline import stages
    from mrfseg.report.terminal import print_scores

    names = None if classes is None else _names(classes)
    scores = stages.evaluate(read(labels), read(truth), names)
    if as_json:
        click.echo(json.dumps(asdict(scores), indent=2))
    else:
        print_scores(scores, console())


def _names(text: str) -> dict[int, str]:
    from mrfseg.anatomy.labels import TISSUES

    names = {}
    for item in text.split(","):
        if not (match := re.fullmatch(r" *([0-9]+) *(?:= *(.+?) *)?", item)):
            raise UsageError(f"classes must be like 1,2,3 or 1=CSF,2=GM, not {text!r}")
        label = int(match[1])
        names[label] = match[2] or TISSUES.names.get(label, f"class{label}")
    return names
