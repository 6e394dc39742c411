"""Default settings without ROIs, against the truth and against N4 followed by Atropos.

python -m benchmarks.accuracy [brainweb] [fields] [channels] [ibsr] [ants_accuracy] [ants_speed]

Every tool's mask is the non-zero voxels. The last two sections need ANTs on the PATH.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np

import mrfseg
from benchmarks.common import (
    THREADS,
    data_folder,
    labelled_scans,
    measure,
    print_table,
    run_sections,
)

N4 = "N4BiasFieldCorrection -d 3 -i t1.nii.gz -x mask.nii.gz -s 4 -b [200] -c [50x50x50x50,1e-7] -o n4.nii.gz"  # noqa: E501
ATROPOS = "Atropos -d 3 -a n4.nii.gz -x mask.nii.gz -i KMeans[3] -m [0.2,1x1x1] -c [5,0] -r 0 -o ants.nii.gz"  # noqa: E501
OURS = ["-m", "mrfseg", "segment", "t1.nii.gz", "-o", ".", "--overwrite", "--quiet"]
FIELDS = {  # over coordinates that run from -1 to 1 across the brain
    "Ramp": lambda x, y, z: x + y + z,
    "Bowl": lambda x, y, z: x**2 + y**2 + z**2,
    "Waves": lambda x, y, z: np.sin(np.pi * x) * np.cos(np.pi * y) + np.cos(np.pi * z),
    "Bright spot": lambda x, y, z: np.exp(-2 * ((x - 0.3) ** 2 + (y + 0.2) ** 2 + z**2)),
    "Surface coil": lambda x, y, z: 1 / (0.5 + x**2 + (y + 1.3) ** 2 + z**2),
}
DICE = ["Dice: CSF", "GM", "WM"]


def cleanest():
    return labelled_scans("brainweb_added_noise")["BrainWeb 3 %"]


def figures(scores):
    """Return the error in percent, and each tissue's Dice."""
    return [100 * scores.error_rate, *scores.dice.values()]


def scored(image, truth, **options):
    return figures(mrfseg.segment(image, truth=truth, **options).scores)


def row(name, error, *ratios):
    return [name, f"{error:.2f}", *(f"{ratio:.3f}" for ratio in ratios)]


def with_mean(rows):
    """Format rows of figures by name, and add their mean."""
    rows = dict(rows)
    rows["Mean"] = np.mean(list(rows.values()), axis=0)
    return [row(name, *values) for name, values in rows.items()]


def brainweb():
    cases = labelled_scans("brainweb_added_noise")
    rows = (row(name, *scored(case.image, case.truth)) for name, case in cases.items())
    print_table("BrainWeb, noise added", ["Scan", "Error, %", *DICE], rows)


def fields():
    case = cleanest()
    image = nibabel.load(case.image)
    data = image.get_fdata()
    ends = [(index.min(), index.max()) for index in np.nonzero(data)]
    axes = (np.interp(range(n), span, (-1, 1)) for n, span in zip(data.shape, ends, strict=True))
    grid = np.ix_(*axes)

    def rows():
        yield row("None", *scored(image, case.truth))
        for name, shape in FIELDS.items():
            field = shape(*grid)
            gain = 0.8 + 0.4 * (field - field[data != 0].min()) / np.ptp(field[data != 0])
            yield row(name, *scored(nibabel.Nifti1Image(data * gain, image.affine), case.truth))

    print_table("BrainWeb 3 %, times a further 40 % field", ["Field", "Error, %", *DICE], rows())


def channels():
    case, folder = cleanest(), data_folder() / "brainweb"
    image = nibabel.load(case.image)
    mask = nibabel.Nifti1Image(np.uint8(image.get_fdata() != 0), image.affine)

    def run(contrasts):
        first, *others = (next(folder.glob(f"{each}_*_pn3_*")) for each in contrasts)
        errors = scored(first, case.truth, mask=mask, channels=others, contrast=contrasts[0])
        return row(", ".join(contrasts).upper(), *errors)

    sets = (["t1"], ["t2"], ["pd"], ["t1", "t2"], ["t1", "t2", "pd"])
    print_table("BrainWeb 3 %, by contrast", ["Channels", "Error, %", *DICE], map(run, sets))


def ibsr():
    def run(case):
        result = mrfseg.segment(case.image, truth=case.truth)
        voxels = [each.voxels for each in result.classes]
        unbiased = scored(case.image, case.truth, bias=False)
        return [*figures(result.scores), voxels[0] / sum(voxels), unbiased[-1]]

    rows = with_mean((name, run(case)) for name, case in labelled_scans("ibsr").items())
    header = ["Scan", "Error, %", *DICE, "CSF's share of the mask", "WM with --no-bias"]
    print_table("IBSR", header, rows)


def stage(case, folder):
    """Write the image and mask that both tools read."""
    if not shutil.which("Atropos"):
        sys.exit("Put ANTs (conda-forge's ants) on the PATH.")
    image = nibabel.squeeze_image(nibabel.load(case.image))
    image.to_filename(Path(folder, "t1.nii.gz"))
    mask = nibabel.Nifti1Image(np.uint8(image.get_fdata() != 0), None, image.header)
    mask.to_filename(Path(folder, "mask.nii.gz"))


def ants_accuracy():
    def run(case):
        with tempfile.TemporaryDirectory() as folder:
            stage(case, folder)
            measure(folder, N4.split(), ATROPOS.split())
            return figures(mrfseg.evaluate(Path(folder, "ants.nii.gz"), case.truth))

    for folder in ("brainweb_added_noise", "ibsr"):
        rows = with_mean((name, run(case)) for name, case in labelled_scans(folder).items())
        print_table(f"N4 and Atropos on {folder}", ["Scan", "Error, %", *DICE], rows)


def ants_speed():
    case = cleanest()
    tools = {
        "N4, Atropos": ("ants.nii.gz", 1, [N4.split(), ATROPOS.split()]),
        "mrfseg": (
            "t1_labels.nii.gz",
            5,
            [[sys.executable, *OURS, "--threads", THREADS]],
        ),  # the first may compile
    }
    rows, times = [], []
    with tempfile.TemporaryDirectory() as folder:
        stage(case, folder)
        for name, (labels, repeats, commands) in tools.items():
            seconds, peak = np.median([measure(folder, *commands) for _ in range(repeats)], axis=0)
            times.append(seconds)
            error = 100 * mrfseg.evaluate(Path(folder, labels), case.truth).error_rate
            rows.append(
                [*row(name, error), f"{seconds:.2f}", f"{times[0] / seconds:.1f}", round(peak)]
            )
    header = ["Tool", "Error, %", "Wall time, s", "Times faster", "Peak memory, MB"]
    print_table(f"Whole processes on BrainWeb 3 %, {THREADS} threads", header, rows)


if __name__ == "__main__":
    run_sections(brainweb, fields, channels, ibsr, ants_accuracy, ants_speed)
