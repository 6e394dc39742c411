"""mrfseg against N4 followed by Atropos, both with two threads.

python -m benchmarks.ants_peer [real] [simulated] [speed]

ANTs must be on the PATH. It finds no brain, so it is given a mask, and mrfseg is not.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np

import mrfseg
from benchmarks.anatomy import TUNED, noisy, on_grid, people, print_means, tissue_scores
from benchmarks.common import THREADS, data_folder, measure, print_table, run_sections

N4 = "N4BiasFieldCorrection -d 3 -i t1.nii.gz -x mask.nii.gz -s 4 -b [200] -c [50x50x50x50,1e-7] -o n4.nii.gz"  # noqa: E501
ATROPOS = "Atropos -d 3 -a n4.nii.gz -x mask.nii.gz -i KMeans[3] -m [0.2,1x1x1] -c [5,0] -r 0 -o ants.nii.gz"  # noqa: E501
DENOISE = "DenoiseImage -d 3 -i t1.nii.gz -x mask.nii.gz -n Rician -o t1.nii.gz"
# As in ANTs's antsAtroposN4.sh. Without it, bright vessels take a class in some real scans.
TRUNCATE = "ImageMath 3 t1.nii.gz TruncateImageIntensity t1.nii.gz 0 0.995 256 mask.nii.gz"
ON_REAL = {"Truncation, N4, Atropos": [TRUNCATE, N4, ATROPOS]}
ON_SIMULATED = {
    "N4, Atropos": [N4, ATROPOS],
    "DenoiseImage, N4, Atropos": [DENOISE, N4, ATROPOS.replace("[0.2,", "[0.1,")],
}
OURS = [sys.executable, "-m", "mrfseg", "segment", "t1.nii.gz", "-o", ".", "--overwrite", "-q"]
HEADS = ("varied/aomic_T1.mgz", "scans/ch2.nii.gz")


def stage(folder, image, mask):
    if not shutil.which("Atropos"):
        sys.exit("Put ANTs (conda-forge's ants) on the PATH.")
    for name, data in (("t1", image.data), ("mask", np.uint8(mask))):
        nibabel.Nifti1Image(data, image.affine).to_filename(Path(folder, f"{name}.nii.gz"))


def scores(scan, truth, pipelines):
    """Return our scores on a stripped scan, and then each pipeline's."""
    result = mrfseg.segment(scan)
    image, truth, found = result.image, on_grid(truth, result), [result.labels]
    for commands in pipelines.values():
        with tempfile.TemporaryDirectory() as folder:
            stage(folder, image, image.data != 0)
            measure(folder, *map(str.split, commands))
            found.append(mrfseg.read(Path(folder, "ants.nii.gz")))
    return [tissue_scores(each.data, image.data, truth) for each in found]


def kept_aside(stems):
    return [(f"{each}.nii.gz", f"{each}_seg.nii.gz") for each in stems if each.name not in TUNED]


def print_scores(title, sets, pipelines):
    rows = {}
    for name, pairs in sets.items():
        found = zip(*(scores(*pair, pipelines) for pair in pairs), strict=True)
        rows |= {f"{name}: {k}": v for k, v in zip(["mrfseg", *pipelines], found, strict=True)}
    print_means(title, rows)


def real():
    data = data_folder()
    ibsr = (path.parent / path.parent.name for path in sorted(data.glob("ibsr/*/*_seg.nii.gz")))
    sets = {
        "MICCAI": kept_aside(data / "miccai" / name for name in people()),
        "IBSR": kept_aside(ibsr),
    }
    print_scores("Real scans kept aside, against ANTs", sets, ON_REAL)


def simulated():
    crisp = data_folder() / "brainweb_added_noise" / "phantom_1.0mm_normal_crisp.nii.gz"
    sets = {f"{level} %": [(noisy(level), crisp)] for level in (3, 9)}
    print_scores("BrainWeb, against ANTs", sets, ON_SIMULATED)


def speed():
    def row(name):
        result = mrfseg.segment(data_folder() / name)
        with tempfile.TemporaryDirectory() as folder:
            stage(folder, result.image, result.anatomy.intracranial.data)
            theirs = measure(folder, N4.split(), ATROPOS.split())
            ours = np.median([measure(folder, [*OURS, "--threads", THREADS]) for _ in range(5)], 0)
        cells = ("{:.2f} s, {:.0f} MB".format(*each) for each in (ours, theirs))
        return name, *cells, f"{theirs[0] / ours[0]:.1f}"

    header = ["Head", "mrfseg", "N4 and Atropos", "Times faster"]
    print_table("Whole processes on 1 mm heads", header, map(row, HEADS))


if __name__ == "__main__":
    run_sections(real, simulated, speed)
