"""Results that cannot be right, and results that may not be."""

from collections.abc import Iterator

import numpy as np

from mrfseg._arrays import Doubles, Labels
from mrfseg.anatomy.head import Head
from mrfseg.anatomy.labels import LabelTable
from mrfseg.errors import Flag, InputError
from mrfseg.image.filters import Grid
from mrfseg.image.scan import Scan
from mrfseg.pipeline.fit import Fitted
from mrfseg.pipeline.solve import Solved
from mrfseg.settings.method import Settings
from mrfseg.tissue.classes import separations
from mrfseg.tissue.model import TissueModel

SHARES = {"CSF": (0.03, 0.4), "GM": (0.3, 0.7), "WM": (0.2, 0.55)}  # of a whole brain
WHOLE = 0.3  # a whole brain's box is nowhere thinner than this share of its length
SEPARATE = 1.5  # deviations between two means; at this distance a quarter of voxels are confused


def check(fitted: Fitted, solved: Solved, numbers: Labels) -> list[Flag]:
    """Return the doubts about a labelling, or raise if it is impossible."""
    located, rows = fitted.located, solved.solution.labels
    scan, table, hints = located.scan, located.table, located.hints
    counts = np.array([np.count_nonzero(numbers == number) for number in table.numbers])
    flags = []
    for name in (label.name for label, count in zip(table, counts, strict=True) if not count):
        if "label" in solved.solution.parts:
            message = f"Class {name} was not worth its label cost, and has no voxels."
            flags.append(Flag("class-dropped", message))
        elif scan.is_cut:
            flags.append(Flag("empty-class", f"The slice holds no {name}."))
        else:
            remedy = "give fewer --classes" if hints.rois is None else "check its ROI"
            raise InputError(
                f"class {name} ended up empty: no voxel is more like it than like another class, "
                f"or smoothing removed it; {remedy}, or lower --beta"
            )
    flags += _overlaps(fitted.model, table)
    if table.is_tissues:
        extent = scan.sites.shape * scan.spacing
        if extent.min() > WHOLE * extent.max():
            flags += _odd_shares(counts / counts.sum())
        if located.head:
            return flags + list(_doubts_of(located.head))
        if hints.rois is None and not hints.priors and counts.all():
            flags += _swapped(scan, rows, solved.settings)
    return flags


def _overlaps(model: TissueModel, table: LabelTable) -> Iterator[Flag]:
    # One wide class, as CSF is in a blurred scan, does not make the classes hard to tell apart.
    usual = np.minimum(model.stds, np.median(model.stds, axis=0))
    names, distances = list(table.names.values()), separations(model.means, usual)
    if close := [(distance, *pair) for pair, distance in distances.items() if distance < SEPARATE]:
        distance, a, b = min(close)
        yield Flag(
            "low-separation",
            f"{names[a]} and {names[b]} barely separate: their means are {distance:.1f} "
            "deviations apart. Another --channel or a --prior may tell them apart.",
        )


def _odd_shares(shares: Doubles) -> Iterator[Flag]:
    odd = [
        f"{name} takes {share:.0%} ({low:.0%} to {high:.0%} is usual)"
        for (name, (low, high)), share in zip(SHARES.items(), shares, strict=True)
        if not low <= share <= high
    ]
    if odd:
        yield Flag("odd-shares", f"Of the mask, {' and '.join(odd)}. Check the mask and labels.")


def _swapped(scan: Scan, labels: Labels, settings: Settings) -> Iterator[Flag]:
    """Raise unless white matter lies deepest. Whoever asks for three classes is only warned."""
    if scan.sites.mean() > 0.9:
        return  # a crop, which shows no surface
    painted = np.zeros(scan.sites.shape, np.uint8)
    painted[scan.sites] = labels + 1
    coarse = painted[*[slice(None, None, max(n // 32, 1)) for n in scan.sites.shape]]
    coarse = np.pad(coarse, [(4 * (n > 1),) * 2 for n in coarse.shape])
    grid = Grid(np.ones(coarse.shape, bool), np.ones(3))
    depth = grid.pad(coarse > 0)
    for _ in range(3):
        depth = grid.smooth(depth, 1.2) * grid.mask
    sizes = np.maximum(np.bincount(coarse.ravel(), minlength=4), 1)
    _, csf, gm, wm = np.bincount(coarse.ravel(), grid.crop(depth).ravel(), 4) / sizes
    if wm >= gm and (wm >= csf or sizes[1] < sizes[2:].sum() / 4):  # ventricles may lie deeper
        return
    message = (
        "what would be labelled WM lies nearer the surface than another tissue, so the scan is "
        f"not {settings.contrast.upper()}; set --contrast to t1, t2, pd or flair to match it"
    )
    if settings.classes is None:
        raise InputError(f"{message}, or add --classes 3 if it is no brain")
    yield Flag("wrong-contrast", f"If this is a brain, {message}.")


def _doubts_of(head: Head) -> Iterator[Flag]:
    if head.turned:
        yield Flag(
            "wrong-axes",
            "The header's axes do not match the anatomy. The brain was found all the same, but "
            "left and right are unknown and may be swapped.",
        )
