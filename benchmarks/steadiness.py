"""How far volumes move when the scan changes and the brain does not.

python -m benchmarks.steadiness [changes] [coils] [erosion]
"""

import numpy as np
import SimpleITK
from scipy import ndimage

import mrfseg
from benchmarks.common import data_folder, print_table, run_sections
from mrfseg.image import space
from mrfseg.image.volume import Volume

HEADS = ("varied/aomic_T1.mgz", "scans/ch2.nii.gz", "heads/IXI039_T1.nii.gz")
STRIPPED = ("miccai/1004.nii.gz", "miccai/1116.nii.gz")


def load(name):
    """Return a scan in RAS order, with room around it to turn in."""
    volume = mrfseg.read(data_folder() / name)
    spacing = space.ras_spacing(volume)
    data = np.pad(space.ras(volume).astype(np.float32), [(int(12 / each),) * 2 for each in spacing])
    return Volume(data, np.diag([*spacing, 1]), name)


def volumes(image, **options):
    """Return GM and WM in millilitres."""
    return np.array([each.volume_ml for each in mrfseg.segment(image, **options).classes[1:3]])


def turned(image, degrees, interpolator):
    """Return a scan nodded about its middle."""
    itk = SimpleITK.GetImageFromArray(image.data.T)
    itk.SetSpacing(image.affine.diagonal()[:3].tolist())
    middle = itk.TransformContinuousIndexToPhysicalPoint([n / 2 for n in image.grid])
    turn = SimpleITK.Euler3DTransform(middle, np.radians(degrees), 0, 0.05)
    return image.holding(SimpleITK.GetArrayFromImage(SimpleITK.Resample(itk, turn, interpolator)).T)


def variants(image, brain):
    """Yield each change's name, the scan before it, and the scan and options after it."""
    ends = [(index.min(), index.max()) for index in np.nonzero(brain)]
    x, y, z = np.ix_(
        *((np.arange(n) - a) / (b - a) * 2 - 1 for n, (a, b) in zip(brain.shape, ends, strict=True))
    )

    def under(field, times):
        gain = times ** ((field - field[brain].min()) / np.ptp(field[brain]))
        return image.holding(image.data * gain.astype(np.float32))

    stripped, spacing = image.holding(image.data * brain), image.affine.diagonal()[:3]
    wide = ndimage.distance_transform_edt(~brain, spacing) <= 6
    yield "A fourfold field", image, under(x + y + z, 4), {}
    yield "A centre twice as bright", image, under(np.exp(-1.5 * (x**2 + y**2 + z**2)), 2), {}
    yield "Splines after stripping", stripped, turned(stripped, 7, SimpleITK.sitkBSpline), {}
    sinc = SimpleITK.sitkLanczosWindowedSinc
    yield "Sinc after stripping", stripped, turned(stripped, 7, sinc), {}
    yield "A tilt of 30 degrees", image, turned(image, 30, SimpleITK.sitkBSpline), {}
    yield "A mask 6 mm too wide", image, image, {"mask": image.holding(wide.astype(np.uint8))}
    yield "Stripped 6 mm too wide", image, image.holding(image.data * wide), {}
    yield "Stripped tightly", image, stripped, {}
    yield "Mirrored", image, image.holding(image.data[::-1]), {}


def changes(names=HEADS + STRIPPED):
    table = {}
    for name in names:
        image, known = load(name), {}
        brain = mrfseg.segment(image).anatomy.intracranial.data > 0
        for change, before, after, options in variants(image, brain):
            if id(before) not in known:
                known[id(before)] = volumes(before)
            gm, wm = 100 * (volumes(after, **options) / known[id(before)] - 1)
            table.setdefault(change, []).append(f"{gm:+.1f}, {wm:+.1f}")
    rows = ([change, *cells] for change, cells in table.items())
    print_table("Change in GM and WM, %", ["Change", *names], rows)


def coils():
    folders = (data_folder() / "varied" / f"enhanced_{each}corrected" for each in ("", "un"))
    corrected, raw = map(volumes, folders)
    rows = [[f"{each:+.1f}" for each in 100 * (raw / corrected - 1)]]
    print_table("One scan without and with the scanner's correction, %", ["GM", "WM"], rows)


def erosion(names=HEADS + STRIPPED):
    def row(name):
        image = load(name)
        first = mrfseg.segment(image)
        brain = first.anatomy.intracranial.data > 0
        eroded, cells = ndimage.binary_erosion(brain), [name]
        for atlas in ("auto", "none"):
            a, b = (
                mrfseg.segment(image.holding(image.data * mask), atlas=atlas).labels.data
                for mask in (brain, eroded)
            )
            cells.append(f"{100 * np.mean(a[eroded] != b[eroded]):.1f}")
        return cells

    header = ["Scan", "With the atlas", "Without"]
    print_table("Voxels relabelled when stripping takes one voxel more, %", header, map(row, names))


if __name__ == "__main__":
    run_sections(changes, coils, erosion)
