"""Every path through the product, on phantoms that nothing was tuned to.

python -m benchmarks.speed [start] [sizes] [threads] [solvers] [hard] [formats] [commands]
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from statistics import median

import nibabel
import numpy as np
import SimpleITK

import mrfseg
from benchmarks.common import (
    CONFIGS,
    data_folder,
    measure,
    plain,
    potts_of,
    print_table,
    run_sections,
)
from mrfseg.image.filters import Grid
from mrfseg.jit import threads as pool
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.settings.method import ADMITS
from mrfseg.tissue.denoising import denoise

SHAPES = {
    "Slice": (176, 208, 1),
    "2 mm": (88, 104, 88),
    "1.5 mm": (117, 139, 117),
    "1 mm": (176, 208, 176),
    "0.5 mm": (352, 416, 352),
}
SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)


@cache
def brain(size, **options):
    return mrfseg.phantom(SHAPES[size], noise=0.05, seed=7, **options)


@cache
def saved(size, part="image", **options):
    path = FOLDER / "-".join(map(str, (SHAPES[size][2], *options.values(), f"{part}.nii.gz")))
    getattr(brain(size, **options), part).to_nibabel().to_filename(path)
    return path


def seconds(work, repeats=3):
    """Return the median time of some calls."""

    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return median(once() for _ in range(repeats))


def process(*arguments, repeats=3, **environment):
    """Time a whole Python process."""
    command, environment = [sys.executable, *map(str, arguments)], os.environ | environment
    options = {"check": True, "capture_output": True, "env": environment}
    return seconds(lambda: subprocess.run(command, **options), repeats)


def segment(image, *options, **keywords):
    arguments = ("segment", image, *options, "--overwrite", "-o", FOLDER / "out")
    return process("-m", "mrfseg", *arguments, **keywords)


def start():
    data = data_folder()
    one_slice = (
        *(data / "brainweb" / "t1_icbm_normal_1mm_pn3_rf20.rawb.gz", "--slice", "axial:90"),
        *("--roi", data / "rois" / "brainweb_rois.nii.gz", "--solver", "iceps"),
        *("--mask", data / "rois" / "brainweb_mask.nii.gz"),
    )
    head = saved("1 mm", scalp=True)
    times = {
        "`import click, nibabel, numba`": process("-c", "import click, nibabel, numba", repeats=9),
        "`mrfseg --help`": process("-m", "mrfseg", "--help", repeats=9),
        "A ROI run on one slice of BrainWeb": segment(*one_slice, repeats=9),
        "The same, as the first run": segment(*one_slice, repeats=1, MRFSEG_CACHE=f"{FOLDER}/a"),
        "A 1 mm head, as the first run": segment(head, repeats=1, MRFSEG_CACHE=f"{FOLDER}/b"),
        "`mrfseg compile`": process(
            "-m", "mrfseg", "compile", repeats=1, MRFSEG_CACHE=f"{FOLDER}/c"
        ),
    }
    print_table(
        "Start-up", ["Whole process", "Seconds"], ((k, f"{v:.2f}") for k, v in times.items())
    )


def sizes():
    def cells(size):
        head = saved(size, scalp=size != "Slice")
        flair = saved(size, scalp=size != "Slice", contrast="flair")
        rois = ("--roi", saved(size, "rois"), "--solver", "iceps")
        for options in ((), ("--solver", "iceps"), ("--certify",), ("--channel", flair), rois):
            command = [sys.executable, "-m", "mrfseg", "segment", head, *options, "--overwrite"]
            runs = [measure(FOLDER, [*map(str, command), "-qo", "out"]) for _ in range(3)]
            yield "{:.1f} s, {:.0f} MB".format(*np.median(runs, axis=0))
        yield f"{seconds(partial(mrfseg.segment, head)):.2f} s"

    header = ["Head", "Default", "ICEPS", "Certified", "With a FLAIR", "ROIs, ICEPS", "From Python"]
    rows = ((size, *cells(size)) for size in ("Slice", "2 mm", "1 mm", "0.5 mm"))
    print_table("Whole processes by size", header, rows)


def threads():
    volume = brain("1 mm")
    fitted = stages.describe(Subject(volume.image, roi=volume.truth), plain())
    model, scan, scale = potts_of(fitted, 0.6), fitted.located.scan, fitted.model.scale
    grid = Grid(scan.mask, scan.spacing)
    images = grid.pad(scan.values / scale.unit[0])
    work = {
        "ICEPS": lambda: mrfseg.solve(model, "iceps"),
        "Denoising": lambda: denoise(grid, images, scale.noise, scale.spread),
    }

    def row(name):
        times = []
        for count in (1, 2):
            with pool.limit(count):
                times.append(seconds(work[name], 5))
        return name, f"{times[0]:.2f}", f"{times[1]:.2f}", f"{times[0] / times[1]:.2f}"

    print_table("Threads, 1 mm", ["Stage", "One, s", "Two, s", "Speed-up"], map(row, work))


def pairings():
    """Yield each model and solver. Annealing's time is its sweeps', so it gets only 20."""
    for model, admitted in ADMITS.items():
        for solver in admitted:
            yield {"model": model, "solver": solver} | (
                {"sweeps": 20} if solver == "anneal" else {}
            )


def solvers():
    def row(options):
        flags = [text for name, value in options.items() for text in (f"--{name}", value)]
        cells = []
        for size in ("Slice", "2 mm", "1 mm"):
            call = partial(mrfseg.segment, brain(size).image, **options)
            cells.append(f"{segment(saved(size), *flags, repeats=1):.2f} / {seconds(call, 1):.2f}")
        return ", ".join(map(str, options.values())), *cells

    process("-m", "mrfseg", "compile", repeats=1)
    title = "Default pipeline: seconds as a whole process / from Python"
    print_table(title, ["Model, solver", "Slice", "2 mm", "1 mm"], map(row, pairings()))


def hard():
    cases = {
        "Beta 0.2": (3, {"beta": 0.2}),
        "Beta 2": (3, {"beta": 2}),
        "26 neighbours": (3, {"neighbours": 26}),
        "12 classes": (12, {}),
    }
    image = brain("1.5 mm").image.to_array()

    def rois(count):
        """Return the true tissues, or that many bands of intensity."""
        if count == 3:
            return brain("1.5 mm").truth.to_array()
        edges = np.linspace(*np.quantile(image[image > 0], [0.01, 0.99]), count + 1)[1:-1]
        return ((np.digitize(image, edges) + 1) * (image > 0)).astype(np.uint8)

    def cell(options, count, further):
        config = CONFIGS / "paper.toml"
        result = mrfseg.segment(image, roi=rois(count), config=config, **options, **further)
        return f"{result.solution.seconds:.2f}"

    rows = (
        (", ".join(map(str, options.values())), *(cell(options, *case) for case in cases.values()))
        for options in pairings()
        if options["model"] != "label-cost"
    )
    print_table("Plain classes, 1.5 mm: seconds to solve", ["Model, solver", *cases], rows)


def formats():
    nifti, itk = nibabel.load(saved("1 mm")), SimpleITK.ReadImage(saved("1 mm"))

    def row(suffix):
        path = FOLDER / f"format{suffix}"
        if suffix in (".nii", ".nii.gz", ".hdr", ".mgz"):
            nibabel.save(nifti, path)
            library = seconds(lambda: np.asarray(nibabel.load(path, mmap=False).dataobj))
        else:
            SimpleITK.WriteImage(itk, path, useCompression=suffix == ".nrrd")
            library = seconds(lambda: SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)))
        return suffix, f"{seconds(lambda: mrfseg.read(path)):.3f}", f"{library:.3f}"

    suffixes = (".nii", ".nii.gz", ".hdr", ".mgz", ".nrrd", ".mha", ".mnc", ".tif")
    title = "Reading a 1 mm volume, seconds"
    print_table(title, ["Format", "mrfseg", "nibabel or SimpleITK"], map(row, suffixes))


def commands():
    out = ("--overwrite", "-o", FOLDER / "out")
    runs = {
        "`phantom`": ("phantom", *out),
        "`evaluate`, 1 mm": ("evaluate", saved("1 mm", "rois"), saved("1 mm", "truth")),
        "`compare`, 8 IBSR slices": (
            "compare",
            data_folder() / "ibsr",
            "--slice",
            "axial:140",
            *out,
        ),
    }
    rows = ((name, f"{process('-m', 'mrfseg', *each):.2f}") for name, each in runs.items())
    print_table("Other commands", ["Command", "Seconds"], rows)


if __name__ == "__main__":
    run_sections(start, sizes, threads, solvers, hard, formats, commands)
