"""Intensity alone, as with `--atlas none`: bias fields, contrasts and real scans.

python -m benchmarks.intensity [fields] [channels] [ibsr]
"""

import nibabel
import numpy as np

import mrfseg
from benchmarks.common import (
    data_folder,
    labelled_scans,
    print_table,
    run_sections,
)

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


def scored(image, truth, **options):
    """Return the error in percent, and each tissue's Dice."""
    scores = mrfseg.segment(image, truth=truth, atlas="none", **options).scores
    return [100 * scores.error_rate, *scores.dice.values()]


def row(name, error, *ratios):
    return [name, f"{error:.2f}", *(f"{ratio:.3f}" for ratio in ratios)]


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
    def mean(name, **options):
        cases = labelled_scans("ibsr").values()
        return row(name, *np.mean([scored(c.image, c.truth, **options) for c in cases], axis=0))

    rows = [mean("Default"), mean("No bias field", bias=False)]
    print_table("IBSR, mean", ["", "Error, %", *DICE], rows)


if __name__ == "__main__":
    run_sections(fields, channels, ibsr)
