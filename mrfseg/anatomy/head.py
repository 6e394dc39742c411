"""Finding the brain in a volume with an atlas, and telling whether it is a brain MRI at all."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Floats, Labels, floats
from mrfseg.anatomy.atlas import CERTAIN, Atlas
from mrfseg.anatomy.cavity import inside_probability
from mrfseg.anatomy.labels import TISSUES
from mrfseg.anatomy.likelihood import learn, match
from mrfseg.anatomy.pose import find_pose
from mrfseg.anatomy.registration import Registration, register
from mrfseg.anatomy.target import Binning, Misfit, Target
from mrfseg.anatomy.warp import Warp
from mrfseg.errors import InputError

SIZES = (0.5, 1.3)  # of a brain, in length over the atlas's: from a newborn's to the largest
LEAST_COVERAGE = 0.25  # of the brain; less is too little to find it by
LEAST_FIT = 0.1  # nats; see docs/atlas.md
FAINT = 0.04  # of the brain's level: below it a voxel is as good as blank
STRIPPED = 0.5  # a scan is stripped if this share of what surrounds the brain is blank
TIGHT = 0.02  # and tightly so if what is left there is less than this share of the cavity
CUT_OFF = 0.99  # a head with less of its cavity in view has no intracranial volume


class Stripping(NamedTuple):
    """What a skull-stripping program did to a scan."""

    done: bool  # most of the skull and scalp are gone
    tight: bool  # and nothing is left but brain and CSF


@dataclass(frozen=True, eq=False)
class Head:
    """An atlas laid over the brain of a target."""

    atlas: Atlas
    registration: Registration
    box: tuple[slice, slice, slice]  # of the target, around all that may be brain or CSF
    inside: Labels  # in the box: the atlas's probability of those
    turned: bool  # whether the header's axes are wrong
    fit: float  # what the atlas tells of the intensities inside the skull, in nats for each voxel
    coverage: float  # the share of the cavity that is in view
    stripping: Stripping

    @property
    def warp(self) -> Warp:
        """Return the map from the box's indices to the atlas."""
        return self.registration.warp.shifted([each.start for each in self.box])

    @property
    def is_whole(self) -> bool:
        """Return whether the scan shows all of the skull's cavity, and the skull."""
        return not self.stripping.done and self.coverage > CUT_OFF

    def gain(self, points: Floats) -> Floats:
        """Return the rough bias field at indices of the box."""
        return self.registration.gain(points + floats([each.start for each in self.box]))


def find_head(atlas: Atlas, target: Target) -> Head:
    """Return the atlas fitted to an image, or raise if that is no brain MRI that it fits."""
    affine, turned = find_pose(atlas, target)
    size = np.cbrt(np.linalg.det(target.affine) / np.linalg.det(affine)) / atlas.voxel
    if not SIZES[0] < size < SIZES[1]:
        raise Misfit(f"a brain here would be {size:.2g} times as long as the atlas's")
    registration = register(atlas, target, affine)
    points, values = registration.sample
    places, raw = registration.warp.places(points), target.at(points).values
    inside = atlas.inside_at(places)
    brain, held = inside > CERTAIN // 2, ((points >= 0) & (points < target.image.shape)).all(axis=1)
    if not raw[brain].any():
        raise Misfit("there is no signal where the brain would be")
    _refuse_labels(target, points[brain & held & (raw != 0)])
    if (coverage := _coverage(atlas, registration.warp, target)) < LEAST_COVERAGE:
        raise Misfit(f"only {coverage:.0%} of a brain is in view")
    seen = brain & (values > 0)
    if (fit := _information(atlas, places[seen], values[seen])) < LEAST_FIT:
        raise Misfit(f"it explains {fit:.2f} nats of a voxel, and over {LEAST_FIT} in a brain MRI")
    _refuse_bright_skull(atlas, registration, inside)

    stripping = _stripping(np.abs(raw), inside)
    extent = points[(inside > 0) | ((raw != 0) & stripping.tight)]
    room = np.ceil(3 * atlas.voxel / target.spacing)
    low = np.maximum(extent.min(axis=0) - room, 0).astype(int)
    high = np.minimum(extent.max(axis=0) + room + 1, target.image.shape).astype(int)
    x, y, z = map(slice, low.tolist(), high.tolist())
    probability = inside_probability(atlas, registration.warp.shifted(low), tuple(high - low))
    return Head(atlas, registration, (x, y, z), probability, turned, fit, coverage, stripping)


def _stripping(sizes: Floats, inside: Labels) -> Stripping:
    """Judge from a sample's absolute intensities, and its probabilities of brain or CSF."""
    brain, around = inside > CERTAIN // 2, sizes[inside == 0]
    faint = FAINT * float(np.quantile(sizes[brain], 0.75))
    if not len(around) or np.mean(around < faint) < STRIPPED:
        padded = len(around) and np.mean(around == np.median(around)) > STRIPPED
        return Stripping(bool(padded), False)
    left = np.count_nonzero((sizes > faint) & (inside < CERTAIN // 10)) / np.count_nonzero(brain)
    return Stripping(True, bool(left < TIGHT))


def _refuse_labels(target: Target, points: Floats) -> None:
    """Raise if the brain's voxels have few values, and mostly that of their neighbour."""
    points = points[:: len(points) // 5000 + 1]
    here, beside = (target.at(points + floats(step)).values for step in (0, [0, 1, 0]))
    if np.mean(here == beside) > 0.6 and len(np.unique(here)) < 250:
        raise InputError(
            "this is a label map or a mask, and no scan; give the image that it was made from"
        )


def _refuse_bright_skull(atlas: Atlas, registration: Registration, inside: Labels) -> None:
    """Raise if what lies just outside the brain outshines every tissue. In MRI, bone is dark."""
    values, posteriors = registration.sample.values, registration.posteriors
    tissues = [values[posteriors @ atlas.of_classes(name) > 0.5] for name in TISSUES.classes]
    shell = values[(inside > 0) & (inside < CERTAIN // 8)]
    if len(shell) and np.median(shell) > 1.1 * max(
        np.median(each) if len(each) else 0 for each in tissues
    ):
        raise Misfit("the skull is brighter than the brain, as in CT")


def _information(atlas: Atlas, places: Floats, values: Floats) -> float:
    """Return the mutual information between intensity and the atlas's classes at some places."""
    binning = Binning(32, float(np.quantile(values, 0.995)), 0.7)
    stride = len(values) // 30_000 + 1
    places, bins = np.ascontiguousarray(places[::stride]), binning.bins(values[::stride])
    return -match(
        atlas.classes, 1, places, bins, learn(atlas.classes, 1, places, bins, binning.smoothing, 4)
    ).cost


def _coverage(atlas: Atlas, warp: Warp, target: Target) -> float:
    """Return the share of the atlas's cavity on this side of every face that cuts the head."""
    places = 3.0 * np.argwhere(atlas.inside[::3, ::3, ::3] > CERTAIN // 2)
    back, points = np.linalg.inv(warp.matrix[:3, :3]), np.zeros((len(places), 3), np.float32)
    for _ in range(4):  # the warp's inverse, by fixed-point iteration
        points += np.float32((places - warp.places(points)[:, :3]) @ back)
    faces = np.outer([0, 1], target.image.shape) - 0.5
    low, high = np.where(target.blank_faces, [[-np.inf], [np.inf]], faces)
    return float(np.mean(((points > low) & (points < high)).all(axis=1)))
