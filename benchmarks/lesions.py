"""White-matter lesions, and what a second contrast does to the tissues.

python -m benchmarks.lesions [patients] [healthy] [channels]

The constants of the lesion class were chosen on these scans.
"""

import time

import numpy as np

import mrfseg
from benchmarks.anatomy import brainweb_errors, dice, noisy, on_grid
from benchmarks.common import data_folder, print_table, run_sections
from mrfseg.image.volume import Volume


def timed(*arguments, **options):
    began = time.perf_counter()
    return mrfseg.segment(*arguments, **options), time.perf_counter() - began


def patients():
    """The older people's references lie on their FLAIRs, which moved, so only volumes compare."""

    def row(flair):
        name = str(flair).removesuffix("_FLAIR.nii.gz")
        reference = next(flair.parent.glob(f"{flair.name.split('_')[0]}_*lesions.nii.gz"))
        mrfseg.segment(f"{name}_T1.nii.gz", channels=[flair])  # loads the kernels
        (alone, short), (both, long) = (
            timed(f"{name}_T1.nii.gz", channels=c) for c in ([], [flair])
        )
        drawn, overlap = mrfseg.read(reference), ["", ""]
        if flair.parent.name == "ms":
            truth = on_grid(reference, both) > 0
            found, grey = both.anatomy.labels.data == 77, np.mean(alone.labels.data[truth] == 2)
            overlap = [f"{dice(found, truth):.2f}", f"{100 * grey:.0f}"]
        return [
            flair.name.split("_")[0],
            f"{np.count_nonzero(drawn.data) * drawn.voxel_ml:.1f}",
            f"{both.anatomy.lesions.volume_ml:.1f}",
            *overlap,
            f"{100 * (both.classes[2].voxels / alone.classes[2].voxels - 1):+.1f}",
            f"{long / short:.2f}",
        ]

    flairs = [
        x for each in ("ms", "heads") for x in sorted(data_folder().glob(f"{each}/*_FLAIR.nii.gz"))
    ]
    header = ["Person", "Reference, mL", "Found, mL", "Dice", "Called GM on the T1 alone, %"]
    header += ["WM with the FLAIR, %", "Time over the T1's"]
    print_table("Lesions", header, map(row, flairs))


def healthy():
    def row(names):
        first, *others = (data_folder() / f"scans/113-02-{x}_processed_reg.nii.gz" for x in names)
        lesions = mrfseg.segment(first, channels=others).anatomy.lesions
        return ", ".join(names), f"{lesions.volume_ml:.2f}"

    sets = [["MPRAGE", "FLAIR"], ["MPRAGE", "T2w"], ["MPRAGE", "T2w", "FLAIR"], ["FLAIR"], ["T2w"]]
    print_table("A healthy person", ["Contrasts", "Lesions, mL"], map(row, sets))


def channels():
    t2 = mrfseg.read(next(data_folder().glob("brainweb/t2_*")))
    fifths = t2.data[:, :, :180].reshape(*t2.grid[:2], -1, 5).mean(axis=3)
    stretch = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 5, 2], [0, 0, 0, 1]])
    given = {
        "None": [],
        "T2": [t2],
        "T2 in slices of 5 mm": [Volume(fifths, t2.affine @ stretch)],
        "The T2's lower half": [Volume(t2.data[:, :, :90], t2.affine)],
    }
    rows = ([k, brainweb_errors(noisy(7), (1, 2, 3), channels=v)[0]] for k, v in given.items())
    print_table("BrainWeb 7 %, noise added", ["Channel", "Error outside deep structures, %"], rows)


if __name__ == "__main__":
    run_sections(patients, healthy, channels)
