"""What an atlas adds to a result: structures, the intracranial mask, and their volumes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Labels
from mrfseg.anatomy.atlas import CERTAIN
from mrfseg.anatomy.cavity import count_pieces, one_piece
from mrfseg.anatomy.labels import LAST_LABEL, WM_LESIONS, LabelTable
from mrfseg.image.volume import Volume
from mrfseg.pipeline.cropping import Located


class StructureSummary(NamedTuple):
    """One structure of a result."""

    label: int
    name: str
    tissue: str
    voxels: int
    volume_ml: float


class Lesions(NamedTuple):
    """The lesions of the white matter."""

    volume_ml: float
    number: int  # of separate ones


@dataclass(frozen=True)
class Anatomy:
    """The structures of a scan."""

    labels: Volume  # the atlas's numbers, on the input's grid
    intracranial: Volume  # 1 inside the skull
    table: LabelTable
    structures: list[StructureSummary]
    intracranial_ml: float | None  # None where it cannot be measured
    lesions: Lesions | None = None  # None unless a FLAIR or T2 could show them


def measure(located: Located, table: LabelTable, rows: Labels) -> tuple[Anatomy, Labels]:
    """Return the anatomy of the sites' rows in a table, and the number of each site's tissue."""
    scan, frame, head, ml = located.scan, located.frame, located.head, located.frame.image.voxel_ml
    assert head and ml
    box = np.zeros(scan.mask.shape, np.uint8)
    box[scan.window][scan.sites] = rows
    likely = head.inside > CERTAIN // 2
    if head.stripping.done:
        likely &= scan.mask
    if located.lesion is not None:
        likely[scan.window] |= located.lesion.where
    cavity = one_piece(likely | (box > 0))
    if not head.stripping.done:  # an island beyond the cavity is an eye, a vessel or fat
        box *= cavity
        rows = scan.at_sites(box)
    sizes = np.bincount(rows, minlength=len(table)).tolist()
    structures = [
        StructureSummary(label.number, label.name, label.tissue, size, size * ml)
        for label, size in zip(table, sizes, strict=True)
        if label.tissue
    ]
    numbers = np.array(table.numbers, np.uint8 if max(table.numbers) <= LAST_LABEL else np.int16)
    lesions = None
    if table[-1].name == WM_LESIONS:
        lesions = Lesions(sizes[-1] * ml, count_pieces(box == len(table) - 1))
    whole = head.is_whole and not scan.is_cut
    anatomy = Anatomy(
        frame.place(numbers.take(box[scan.window])),
        frame.place(cavity[scan.window].view(np.uint8)),
        LabelTable(sorted(table[1:])),
        sorted(structures),
        int(np.count_nonzero(cavity)) * ml if whole else None,
        lesions,
    )
    return anatomy, np.array(table.tissue_numbers, np.uint8).take(rows)
