"""A probabilistic atlas, and its file."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np

from mrfseg._arrays import Bools, Doubles, Floats, Ints, Labels, floats
from mrfseg.anatomy.labels import TISSUES, Label, LabelTable
from mrfseg.errors import InputError
from mrfseg.jit.kernels import kernel
from mrfseg.jit.threads import parallel, spans

FORMAT = 1
BUILT_IN = Path(__file__).with_name("head_atlas") / "atlas.npz"
WIDTH = 16  # classes are handled this many at a time
REACH = 3  # steps of four voxels around the brain that are fitted: the skull and the scalp
CERTAIN = 255  # a probability of 1, as stored
RARITY = 0.07  # more rounds off the nuclei; less leaves their borders ragged
NEVER = 1e-4  # the contact of structures that never touch, over the largest


@dataclass(frozen=True, eq=False)
class Atlas:
    """The likeliest labels of each voxel of a grid in RAS order, and their probabilities.

    The voxel size follows the size of the brain, so lengths in voxels suit any species.
    """

    table: LabelTable  # row 0 is the background
    rows: Labels  # (x, y, z, kept), the likeliest first
    shares: Labels  # (x, y, z, kept), which sum to about CERTAIN
    voxel: float  # millimetres
    credit: str = ""

    @property
    def to_adult(self) -> float:
        """Return the factor that makes lengths those of an adult human's brain."""
        return 1.5 / self.voxel

    def grouped(self, groups: Sequence[int], count: int) -> Labels:
        """Return the probabilities of so many groups, (x, y, z, count), given each label's."""
        dense = np.zeros((*self.rows.shape[:3], count), np.uint8)
        rows, shares, flat = (x.reshape(-1, x.shape[3]) for x in (self.rows, self.shares, dense))
        work = partial(_spread, np.array(groups, np.int32), rows, shares, flat)
        parallel(work, spans(len(flat), 1 << 18))
        return dense

    @cached_property
    def classes(self) -> Labels:
        """Return each class's probability, with empty ones up to a multiple of WIDTH."""
        return self.grouped(self.table.class_rows, -(-len(self.table.classes) // WIDTH) * WIDTH)

    @cached_property
    def inside(self) -> Labels:
        """Return the probability of brain or CSF, down to where the brain ends."""
        inside = self.grouped([label.tissue is not None for label in self.table], 2)[..., 1].copy()
        solid = np.array([label.tissue in ("GM", "WM") for label in self.table])
        inside[..., : np.argmax(solid[self.rows[::2, ::2, :, 0]].any(axis=(0, 1)))] = 0
        return inside

    def inside_at(self, places: Floats) -> Labels:
        """Return that probability at the voxels nearest to some places."""
        along = (np.clip(places[:, a] + 0.5, 0, n - 1) for a, n in enumerate(self.inside.shape))
        return self.inside[*(each.astype(np.intp) for each in along)]

    @property
    def structures(self) -> LabelTable:
        """Return the tissues' labels, after the background, which stands for all the others."""
        return LabelTable([self.table[0], *(label for label in self.table if label.tissue)])

    @property
    def structure_rows(self) -> Ints:
        """Return each label's row among the structures."""
        held = np.array([label.tissue is not None for label in self.table])
        return (np.cumsum(held) * held).astype(np.int32)

    @cached_property
    def contacts(self) -> Doubles:
        """Return how much each two structures touch: the sum of their probabilities' products."""
        count, some = len(self.structures), (slice(None, None, 2),) * 3
        rows, shares = self.structure_rows[self.rows[some]], self.shares[some].astype(float)
        pairs, weights = rows[..., :1] * count + rows[..., 1:3], shares[..., :1] * shares[..., 1:3]
        sums = np.bincount(pairs.ravel(), weights.ravel(), count**2).reshape(count, count)
        return (sums + sums.T) * (1 - np.eye(count))

    @cached_property
    def pyramid(self) -> dict[int, Labels]:
        """Return `classes` by the voxels between its samples: 1, and smoothed for 2 and 4."""
        levels = {1: self.classes}
        for step in (2, 4):
            fine = levels[step // 2]
            levels[step] = np.empty(
                (*(-(-n // 2) for n in fine.shape[:3]), fine.shape[3]), np.uint8
            )
            parallel(partial(_halve, fine, levels[step]), spans(len(levels[step]), 8))
        return levels

    def of_classes(self, *tissues: str | None) -> Floats:
        """Return 1 for each class whose first label is one of these tissues, and else 0."""
        marks = np.zeros(self.classes.shape[3], np.float32)
        for label, row in reversed(list(zip(self.table, self.table.class_rows, strict=True))):
            marks[row] = label.tissue in tissues
        return marks

    @cached_property
    def reach(self) -> Bools:
        """Return which of the pyramid's coarsest voxels lie in the brain or within REACH of it."""
        near = self.pyramid[4] @ self.of_classes(*TISSUES.classes) > CERTAIN / 3
        for _ in range(REACH):
            padded = np.pad(near, 1)
            for axis, shift in product(range(3), (-1, 1)):
                near = near | np.roll(padded, shift, axis)[1:-1, 1:-1, 1:-1]
        return np.pad(near, 1)

    def reaches(self, places: Floats) -> Bools:
        """Return which places lie in the brain or near it. Necks and faces vary too much to fit."""
        ends = np.subtract(self.reach.shape, 1)
        return self.reach[
            *(np.clip(places[:, a] / 4 + 1.5, 0, ends[a]).astype(np.intp) for a in range(3))
        ]

    def encode(self) -> bytes:
        """Return the file: a zip of two arrays in NumPy's format, and a description in JSON."""
        about = {"format": FORMAT, "voxel_mm": self.voxel, "credit": self.credit}
        members = {
            "atlas.json": json.dumps(about | {"labels": [x._asdict() for x in self.table]}).encode()
        }
        for name, array in (("rows", self.rows), ("shares", self.shares)):
            np.save(stream := BytesIO(), array)
            members[f"{name}.npy"] = stream.getvalue()
        with zipfile.ZipFile(file := BytesIO(), "w") as archive:
            for name, content in members.items():  # without a date, so that the bytes repeat
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)
        return file.getvalue()


def load_atlas(path: Path) -> Atlas:
    """Return the atlas in a file."""
    try:
        return _decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check --atlas") from error


@lru_cache(1)
def _decode(content: bytes, path: Path) -> Atlas:
    def array(name: str) -> Labels:
        with np.load(BytesIO(content), allow_pickle=False) as archive:
            return np.ascontiguousarray(archive[name], np.uint8)

    try:
        about = json.loads(zipfile.ZipFile(BytesIO(content)).read("atlas.json"))
        if about["format"] > FORMAT:
            raise InputError(
                f"{path}: has format {about['format']}, and this mrfseg reads atlases up to format "
                f"{FORMAT}; upgrade mrfseg"
            )
        table = LabelTable(Label(**x | {"colour": tuple(x["colour"])}) for x in about["labels"])
        rows, shares = parallel(array, [("rows",), ("shares",)])
        if (
            rows.shape != shares.shape
            or rows.ndim != 4
            or min(rows.shape[:3]) < 8
            or rows.max() >= len(table)
        ):
            raise ValueError("its arrays do not agree")
        return Atlas(table, rows, shares, float(about["voxel_mm"]), about["credit"])
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, json and numpy each have their own
        raise InputError(f"{path}: is damaged or no atlas; make one with mrfseg atlas") from error


@kernel
def _spread(
    class_of: Ints, rows: Labels, shares: Labels, dense: Labels, start: int, stop: int
) -> None:
    for voxel in range(start, stop):
        for slot in range(rows.shape[1]):
            if not shares[voxel, slot]:
                break
            column = class_of[rows[voxel, slot]]
            dense[voxel, column] = min(dense[voxel, column] + shares[voxel, slot], CERTAIN)


@kernel
def _halve(fine: Labels, coarse: Labels, start: int, stop: int) -> None:
    """Take every second voxel, after the binomial filter 1 2 1 along each axis."""
    nx, ny, nz, count = fine.shape
    plane, line = np.empty((ny, nz * count), np.uint16), np.empty(nz * count, np.uint16)
    flat = fine.reshape(nx, ny, nz * count)
    for x in range(start, stop):
        for y in range(ny):
            a, b, c = flat[max(2 * x - 1, 0), y], flat[2 * x, y], flat[min(2 * x + 1, nx - 1), y]
            for i in range(nz * count):
                plane[y, i] = a[i] + 2 * b[i] + c[i]
        for y in range(coarse.shape[1]):
            d, e, f = plane[max(2 * y - 1, 0)], plane[2 * y], plane[min(2 * y + 1, ny - 1)]
            for i in range(nz * count):
                line[i] = d[i] + 2 * e[i] + f[i]
            for z in range(coarse.shape[2]):
                before, after = max(2 * z - 1, 0) * count, min(2 * z + 1, nz - 1) * count
                for k in range(count):
                    total = line[before + k] + 2 * line[2 * z * count + k] + line[after + k]
                    coarse[x, y, z, k] = (total + 32) >> 6


def pair_costs(atlas: Atlas, beta: float, scale: float) -> Floats:
    """Return what a border between two structures costs: more, the less they touch in the atlas.

        cost(a, b) = beta + scale * RARITY * ln(the largest contact / contact(a, b))

    So the folded borders of the cortex cost least. No cost exceeds that of a detour through other
    structures, which makes the table a metric, as graph cuts need. A beta of 0 turns all off.
    """
    contacts = atlas.contacts
    rarity = -np.log(contacts / contacts.max() + NEVER)
    costs = (beta + scale * RARITY * (beta > 0) * np.maximum(rarity, 0)) * (1 - np.eye(len(rarity)))
    for detour in range(len(costs)):
        costs = np.minimum(costs, costs[:, detour, None] + costs[detour])
    return floats(costs)
