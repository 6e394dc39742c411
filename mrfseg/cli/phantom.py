"""`mrfseg phantom`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from mrfseg.cli.options import Command, gather, options
from mrfseg.cli.terminal import notifier
from mrfseg.errors import UsageError
from mrfseg.settings.option import Options, option
from mrfseg.settings.run import Running


@dataclass(frozen=True, kw_only=True)
class PhantomOptions(Options):
    """What the phantom looks like."""

    shape: str = option("88,104,88", "Voxels along each axis; 1 gives a slice.", metavar="X,Y,Z")
    noise: float = option(0.03, "Rician noise, as a share of the brightest tissue.")
    bias: float = option(0.2, "The range of the bias field: 0.2 runs from 0.9 to 1.1.")
    contrast: str = option("t1", "The contrast.", choices=("t1", "t2", "pd", "flair"))
    scalp: bool = option(False, "Make a whole head, with its skull and scalp.")
    seed: int = option(0, "The seed of the folds, the field and the noise.")


@click.command(cls=Command)
@options(PhantomOptions, Running, without=["resume", "jobs", "scheduler"])
def phantom(**given: Any) -> None:
    """Write a synthetic brain or head with its truth, structures, ROIs and mask.

    The files are phantom.nii.gz, phantom_truth.nii.gz, phantom_true_structures.nii.gz,
    phantom_rois.nii.gz and phantom_mask.nii.gz.
    """
    look, running = gather(given, PhantomOptions, Running)
    sizes = look.shape.replace("x", ",").split(",")
    if not all(size.strip().isdecimal() for size in sizes):
        raise UsageError(f"shape must be like 88,104,88, not {look.shape!r}")

    from mrfseg.anatomy.phantom import phantom as make_phantom
    from mrfseg.image.writing import encode
    from mrfseg.study.store import write_new

    folder = Path(running.folder).expanduser()
    made = make_phantom(**vars(look) | {"shape": [int(size) for size in sizes]})
    files = {
        f"{each.name}.nii.gz": encode(each, labels=each is not made.image)
        for each in (*made, made.structures)
    }
    write_new(folder, files, running.overwrite)
    notifier(running.quiet)(f"Wrote {folder / 'phantom*.nii.gz'}")
