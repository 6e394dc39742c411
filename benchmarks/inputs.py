"""Channels that have moved, and ROIs painted in another order.

    python -m benchmarks.inputs [motion] [strangers] [orders]

The constants of `image/registration.py` and `pipeline/order.py` were chosen on these scans.
"""

import time
from dataclasses import replace
from itertools import permutations

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

import mrfseg
from benchmarks.common import data_folder, print_table, run_sections
from mrfseg.image.channels import bring_channel
from mrfseg.image.resampling import binned, binning
from mrfseg.pipeline.conform import Subject, conform
from mrfseg.pipeline.cropping import marked
from mrfseg.pipeline.order import doubt_order
from mrfseg.settings.method import Settings

TRIALS = 10
BRAINWEB = "brainweb/{}_icbm_normal_1mm_pn3_rf20.rawb.gz".format
KIRBY = "scans/113-02-{}_processed_reg.nii.gz".format
OLDER = ("01", "02", "05", "07", "21")
PAIRS = {
    "BrainWeb T2": (BRAINWEB("t1"), BRAINWEB("t2")),
    "BrainWeb PD": (BRAINWEB("t1"), BRAINWEB("pd")),
    "Kirby21 FLAIR": (KIRBY("MPRAGE"), KIRBY("FLAIR")),
    **{f"MS {n}": (f"ms/patient{n}_T1.nii.gz", f"ms/patient{n}_FLAIR.nii.gz") for n in (19, 26)},
    **{
        f"Clinical {each}": ("varied/clinical_T1.nii.gz", f"varied/clinical_{each}.nii.gz")
        for each in ("FLAIR", "T2")
    },
    **{f"Older {n}": (f"heads/older{n}_T1.nii.gz", f"heads/older{n}_FLAIR.nii.gz") for n in OLDER},
}


def read(name):
    return mrfseg.read(data_folder() / name)


def moved(channel, centre, seed):
    """Return a channel whose head has moved by 15 mm and 10 degrees, and that motion."""
    axis, way = (v / np.linalg.norm(v) for v in np.random.default_rng(seed).normal(size=(2, 3)))
    turn = Rotation.from_rotvec(10 * axis, degrees=True).as_matrix()
    motion = from_matvec(turn, centre - turn @ centre + 15 * way)
    index_map = np.linalg.inv(motion @ channel.affine) @ channel.affine
    data = ndimage.affine_transform(np.float32(channel.data), index_map, order=1)
    return channel.holding(np.asfortranarray(data)), motion  # as files are stored


def motion_row(name, image, channel, slices=1):
    """Where no truth is known, errors are measured from the motion found for the scan as it is."""
    first = bring_channel(channel, image)
    points, errors, seconds = first.motion.points, [], []
    for seed in range(TRIALS):
        other, motion = moved(channel, points.mean(axis=0), seed)
        factors = np.array([1, 1, slices])
        other = replace(
            other, data=binned(other.data, factors), affine=other.affine @ binning(factors)
        )
        start = time.process_time()
        found = bring_channel(other, image).motion.matrix
        seconds.append(time.process_time() - start)
        off = apply_affine(found - motion @ first.motion.matrix, points)
        errors.append(np.linalg.norm(off, axis=1))
    return (
        name,
        f"{first.motion.mm:.1f} mm, {first.motion.degrees:.1f}°",
        f"{np.mean(errors):.2f}",
        f"{np.max(errors):.2f}",
        f"{np.median(seconds):.2f}",
    )


def motion():
    def rows():
        for name, files in PAIRS.items():
            yield motion_row(name, *map(read, files))
        for slices in (5, 9):
            yield motion_row(f"BrainWeb T2, {slices} mm", *map(read, PAIRS["BrainWeb T2"]), slices)

    header = ["Channel", "Motion as it is", "Mean error, mm", "Worst", "CPU, s"]
    print_table(f"Channels moved by 15 mm and 10 degrees, {TRIALS} times", header, rows())


def strangers():
    people = [PAIRS[name] for name in PAIRS if name not in ("BrainWeb PD", "Clinical T2")]
    volumes, refused, pairs = [[*map(read, files)] for files in people], 0, 0
    for (image, _), (_, channel) in permutations(volumes, 2):
        pairs += 1
        try:
            bring_channel(channel, image)
        except mrfseg.InputError:
            refused += 1
    print_table("Another person's channel", ["Pairs", "Refused"], [(pairs, refused)])


def patches(truth, seed):
    """Return four 3 x 3 patches of each tissue, on one axial slice."""
    random, rois = np.random.default_rng(seed), np.zeros_like(truth, np.uint8)
    pure = [ndimage.binary_erosion(truth == label, np.ones((3, 3, 1))) for label in (1, 2, 3)]
    z = random.choice(np.flatnonzero(np.min([each.sum(axis=(0, 1)) for each in pure], 0) > 50))
    for label, each in enumerate(pure, 1):
        for x, y in random.choice(np.argwhere(each[:, :, z]), 4):
            rois[x - 1 : x + 2, y - 1 : y + 2, z] = label
    return rois


def order_row(name, image, truth):
    conformed = marked(conform(Subject(image), Settings()), Settings())
    truth, doubted = conformed.frame.crop(truth) * conformed.scan.mask, np.zeros(6, int)
    for rois in (patches(truth, seed) for seed in range(TRIALS)):
        painted = (np.uint8([0, *order])[rois] for order in permutations((1, 2, 3)))
        doubted += [doubt_order(conformed.scan, each) is not None for each in painted]
    return name, doubted[0], doubted[1], doubted[2:].sum()


def orders():
    def rows():
        truth = read("brainweb/phantom_1.0mm_normal_crisp.rawb.gz").data
        for each in ("t1", "t2", "pd"):
            yield order_row(f"BrainWeb {each.upper()}, whole head", read(BRAINWEB(each)), truth)
        labels = mrfseg.segment(read(KIRBY("MPRAGE"))).labels.data
        for each in ("MPRAGE", "T2w", "FLAIR"):
            yield order_row(f"Kirby21 {each}", read(KIRBY(each)), labels)

    header = ["Scan", "Sound", "GM and WM swapped", "The four other orders"]
    print_table(f"ROIs refused, of {TRIALS} drawings in each order", header, rows())


if __name__ == "__main__":
    run_sections(motion, strangers, orders)
