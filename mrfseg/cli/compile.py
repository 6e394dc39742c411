"""`mrfseg compile`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from mrfseg.cli.options import Command
from mrfseg.cli.terminal import notifier, progress_bar
from mrfseg.errors import InputError
from mrfseg.settings.method import ADMITS, ATLASES, Settings

if TYPE_CHECKING:
    from mrfseg.pipeline.conform import Subject


@click.command("compile", cls=Command)
@click.option("-q", "--quiet", is_flag=True, help="Print errors only.")
def compile_kernels(quiet: bool) -> None:
    """Compile every kernel ahead, as for a container image.

    Kernels are kept in the folder that MRFSEG_CACHE names, or else in the user's cache.
    """
    from mrfseg.jit.cache import cache_folder, open_to_strangers
    from mrfseg.pipeline import stages
    from mrfseg.study.store import prepare

    prepare(cache_folder(), 0o755)
    if open_to_strangers(cache_folder()):
        raise InputError(
            f"{cache_folder()}: others can write there, so it is not used; see chmod go-w"
        )
    runs = list(rehearsals())
    with progress_bar(len(runs), quiet) as update:
        for subject, settings in runs:
            update(description=f"{settings.model}, {settings.solver}")
            stages.segment(subject, settings)
            update(advance=1)
    _rehearse_building()
    notifier(quiet)(f"Compiled into {cache_folder()}")


def rehearsals() -> Iterator[tuple["Subject", Settings]]:
    """Yield small runs that between them call every kernel with every signature."""
    from mrfseg.anatomy.phantom import phantom
    from mrfseg.pipeline.conform import Subject

    large = phantom((64, 72, 64), noise=0.09).image  # with too many doubts for the short cuts
    yield Subject(large), Settings(beta=2, denoise=False, bias=False, atlas="none")
    finer = phantom((72, 80, 72), noise=0.09, contrast="t2").image
    yield Subject(large, channels=(finer,)), Settings(denoise=False, bias=False, atlas="none")
    for shape in ((64, 64, 1), (32, 36, 32)):
        image, _, rois, mask = phantom(shape, noise=0.07)
        second = phantom(shape, noise=0.07, contrast="t2").image
        drawn = Subject(image, mask=mask, roi=rois)
        for atlas in ATLASES:
            yield Subject(image), Settings(atlas=atlas)
            yield Subject(image, channels=(second,)), Settings(atlas=atlas)
        yield replace(drawn, channels=(second,)), Settings(certify=True)
        for model, solvers in ADMITS.items():
            brief = Settings(model=model, beta=2, sweeps=3, bias=False)
            if 1 in shape:  # it is slow, and its kernels are the same in a volume
                yield drawn, replace(brief, solver="iceps", iceps_variant="printed", sweeps=1)
            yield from ((drawn, replace(brief, solver=s)) for s in solvers if s != "split")
        for subject in (Subject(image), Subject(image, channels=(second, second))):
            for solver in ("expansion", "split"):
                yield subject, Settings(model="label-cost", classes="auto", solver=solver)


def _rehearse_building() -> None:
    import numpy as np

    from mrfseg.anatomy.building import average
    from mrfseg.anatomy.labels import BACKGROUND, LabelTable
    from mrfseg.anatomy.target import Target
    from mrfseg.anatomy.warp import Warp

    empty = Target(np.zeros((8, 8, 8), np.uint8), np.eye(4), labelled=True)
    average([empty], [Warp.affine(np.eye(4))], LabelTable([BACKGROUND]), (8, 8, 8), 1.0, 1)
