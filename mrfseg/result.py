"""What the pipeline returns, and the reports and writers read."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mrfseg.errors import Flag
from mrfseg.scan import ClassFit
from mrfseg.settings import Settings
from mrfseg.solution import Solution
from mrfseg.volume import Volume


@dataclass(frozen=True)
class Scores:
    """Agreement with a reference labelling."""

    error_rate: float  # wrong voxels over those with a scored label in the truth
    error_rate_all: float  # wrong voxels over all voxels, background included
    dice: dict[str, float]  # by class name


@dataclass(frozen=True)
class ClassSummary:
    """One class of a result. A mean or deviation is a list where there are several channels."""

    label: int
    name: str
    mean: float | list[float]
    std: float | list[float]
    voxels: int
    volume_ml: float | None  # counted; None without geometry
    fraction_ml: float | None = None  # summed from the tissue fractions


@dataclass(frozen=True)
class Segmentation:
    """A label map and all that is known about it."""

    labels: Volume  # uint8 on the input's grid; 0 outside the mask
    image: Volume  # the input on that same grid
    classes: list[ClassSummary]
    fit: ClassFit
    solution: Solution
    settings: Settings  # with the solver, beta and neighbours that were used
    # Further volumes on the same grid, each built when called: "pve_<class>",
    # "posterior_<class>", "bias", "corrected", "edges".
    maps: dict[str, Callable[[], Volume]] = field(default_factory=dict)
    scores: Scores | None = None
    counts: dict[str, int] = field(default_factory=dict)  # sites, and voxels left out by cause
    flags: list[Flag] = field(default_factory=list)
