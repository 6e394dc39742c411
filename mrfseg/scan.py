"""One subject's images on one grid, and what is learnt from their intensities."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mrfseg.arrays import Bools, Doubles, Floats, Labels
from mrfseg.errors import Flag

TISSUES = {1: "CSF", 2: "GM", 3: "WM"}


def name_labels(labels: Iterable[int]) -> dict[int, str]:
    """Return tissue names for exactly 1, 2 and 3, and neutral names for other labels."""
    labels = sorted(labels)
    return dict(TISSUES) if labels == list(TISSUES) else {n: f"class{n}" for n in labels}


@dataclass(frozen=True)
class Scan:
    """Arrays in RAS axis order and C layout, cropped to the mask's bounding box.

    Nothing downstream can therefore depend on how a file was oriented or padded.
    """

    values: Floats  # (channels, x, y, z); finite, and 0 outside the mask
    mask: Bools  # the voxels that may be used, lesions left out
    spacing: Doubles  # (3,), millimetres
    window: tuple[slice, slice, slice] = (slice(None),) * 3  # the part to label: all, or a slice
    rois: Labels | None = None  # each ROI voxel's output label, 0 elsewhere and outside the mask
    names: dict[int, str] = field(default_factory=dict)  # the ROIs' labels, ascending, and names
    priors: dict[str, Floats] = field(default_factory=dict)  # probability maps by class name
    masked: bool = False  # whether the user gave the mask

    @property
    def sites(self) -> Bools:
        """Return the voxels to label. Per-site arrays list them in C order."""
        return self.mask[self.window]


@dataclass(frozen=True)
class ClassFit:
    """The classes of a scan and the cost of giving each one to each site."""

    names: dict[int, str]  # output labels, ascending, and their names
    means: Doubles  # (classes, channels), in the scan's units
    stds: Doubles  # (classes, channels); with partial volume, those of pure voxels
    costs: Floats  # (sites, classes), nats
    values: Floats  # (sites, channels): the intensities that the classes describe
    beta: float | None = None  # the Potts weight that suits the scan's noise
    fractions: Floats | None = None  # (sites, classes): the share of each class in each site
    maps: dict[str, Floats] = field(default_factory=dict)  # per site: "bias", "corrected"
    noise: float | None = None  # the first channel's estimated standard deviation
    flags: list[Flag] = field(default_factory=list)
