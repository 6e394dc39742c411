"""`mrfseg atlas`."""

from dataclasses import replace
from pathlib import Path

import click

from mrfseg.cli.options import Command
from mrfseg.cli.terminal import notifier, progress_bar
from mrfseg.errors import InputError

_FILE = click.Path(readable=False, path_type=Path)


@click.command(cls=Command)
@click.argument("labels", metavar="LABELS...", nargs=-1, required=True, type=_FILE)
@click.option(
    "--table",
    required=True,
    type=_FILE,
    metavar="TABLE.tsv",
    help="A row for each label: index, name, tissue, class and mirror.",
)
@click.option(
    "-o", "--output", required=True, type=_FILE, metavar="FILE", help="The atlas to write."
)
@click.option(
    "--credit", default="", metavar="TEXT", help="Whose labels they are; kept in the file."
)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@click.option("-q", "--quiet", is_flag=True, help="Print errors only.")
def atlas(
    labels: tuple[Path, ...], table: Path, output: Path, credit: str, overwrite: bool, quiet: bool
) -> None:
    """Build a probabilistic atlas from label maps.

    The maps are of whole heads or of stripped brains, and need not be aligned.

    \b
    mrfseg atlas drawn/*.nii.gz --table labels.tsv -o lab.npz
    mrfseg segment t1.nii.gz --atlas lab.npz -o out
    """
    from threadpoolctl import threadpool_limits

    from mrfseg.anatomy.building import ROUNDS, build_atlas, label_map
    from mrfseg.anatomy.labels import read_table
    from mrfseg.image.reading import read
    from mrfseg.study.store import prepare, refuse_existing, write_new

    if output.resolve() in {path.resolve() for path in (*labels, table)}:
        raise InputError(f"{output}: is an input, and would be replaced; choose another -o")
    refuse_existing(
        output.parent, [] if overwrite else [output.name], "add --overwrite to replace it"
    )
    prepare(output.parent)
    known, rows = read_table(table)
    maps = [label_map(read(path), known, rows) for path in labels]
    with progress_bar(len(ROUNDS) * len(maps), quiet) as update, threadpool_limits(1):
        built = build_atlas(maps, known, lambda: update(advance=1))
    write_new(output.parent, {output.name: replace(built, credit=credit).encode()}, overwrite)
    notifier(quiet)(f"Wrote {output}")
