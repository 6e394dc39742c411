"""The options that decide a segmentation: its classes, its energy and its solver."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mrfseg.errors import UsageError
from mrfseg.settings.option import POSITIVE, Options, option

PLANES = ("sagittal", "coronal", "axial")
SOLVERS = ("iceps", "icm", "anneal", "expansion", "swap", "bp", "trws", "mean-field", "split")
STOCHASTIC = ("iceps", "anneal")
# The solvers that each model admits, best first.
ADMITS = {
    "potts": ("expansion", "trws", "swap", "iceps", "anneal", "bp", "mean-field", "icm"),
    "compound": ("iceps", "anneal", "icm"),
    "label-cost": ("expansion", "split", "iceps", "anneal", "icm"),
}
MODELS = tuple(ADMITS)
ATLASES = ("auto", "none")
WEIGHT = (0, 1e6)
COMPOUND, LABEL_COST, ICEPS = ("model", "compound"), ("model", "label-cost"), ("solver", "iceps")


@dataclass(frozen=True, kw_only=True)
class TissueSettings(Options):
    """How classes are found and described."""

    atlas: str = option(
        "auto",
        "The built-in atlas, where it applies; none, for intensity alone; or a file of your own.",
        metavar="auto|none|FILE",
        path=True,
    )
    contrast: str = option(
        "t1",
        "The image's contrast, which names the classes if there is no atlas.",
        choices=("t1", "t2", "pd", "flair"),
    )
    classes: int | str | None = option(
        None,
        "How many classes; auto with the label-cost model. Default: 3, or those of the ROIs.",
        within=(2, 64),
        metavar="N|auto",
    )
    denoise: bool = option(True, "Denoise in proportion to the estimated noise.")
    bias: bool = option(True, "Estimate a smooth multiplicative field and remove it.")
    partial_volume: bool = option(True, "Model voxels that mix two classes.")
    robust: bool = option(True, "Keep outliers from moving a class, and bound their costs.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.atlas:
            raise UsageError("atlas must be auto, none or a file, and is empty")
        if self.atlas.lower() in ATLASES:
            object.__setattr__(self, "atlas", self.atlas.lower())
        if isinstance(self.classes, str) and self.classes != "auto":
            raise UsageError(f"classes must be a whole number or auto, not {self.classes!r}")


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Options):
    """Which energy is minimised."""

    model: str = option("potts", "The energy.", choices=MODELS)
    beta: float | None = option(
        None, "The cost of neighbours that disagree. Default: the model's best.", within=WEIGHT
    )
    neighbours: int | None = option(
        None, "4 or 8 on a slice; 6, 18 or 26 in a volume.", choices=(4, 8, 6, 18, 26)
    )
    edge_cost: float | None = option(
        None, "The cost of an edge site, times beta.", within=WEIGHT, needs=COMPOUND
    )
    kappa: float | None = option(
        None, "The cost of each voxel that bends an edge.", within=WEIGHT, needs=COMPOUND
    )
    edge_evidence: float | None = option(
        None, "Lambda: the weight of gradients.", within=WEIGHT, needs=COMPOUND
    )
    regions: str = option(
        "auto",
        "What the default weights look for; auto judges from the image.",
        choices=("auto", "objects", "tissues", "flat"),
        needs=LABEL_COST,
    )
    elastic: float | None = option(
        None, "The cost of a voxel's length of boundary.", within=WEIGHT, needs=LABEL_COST
    )
    label_cost: float | None = option(
        None, "The cost of each region, in nats.", within=(0, 1e12), needs=LABEL_COST
    )


@dataclass(frozen=True, kw_only=True)
class SolverSettings(Options):
    """How an energy is minimised."""

    solver: str = option(
        "auto", "The minimiser; auto is the best that the model admits.", choices=("auto", *SOLVERS)
    )
    certify: bool = option(False, "Prove a lower bound on the energy (pairwise models).")
    sweeps: int | None = option(
        None, "The most sweeps, passes or cycles. Default: the solver's own.", within=POSITIVE
    )
    seed: int = option(0, "The seed of every random draw.", within=(0, 2**128))
    threads: int | None = option(
        None, "Threads for one scan. Default: the CPUs this process may use.", within=POSITIVE
    )
    iceps_variant: str = option(
        "tuned", "Tuned, or as printed in its paper.", choices=("tuned", "printed"), needs=ICEPS
    )
    iceps_block: int | None = option(
        None,
        "The side of a block, in voxels. Default: the variant's own.",
        within=POSITIVE,
        needs=ICEPS,
    )
    iceps_overlap: int = option(
        1, "Voxels that adjacent blocks share, in the printed variant.", needs=ICEPS
    )
    iceps_samples: int | None = option(
        None, "The paper's c: samples for each site of a block.", within=POSITIVE, needs=ICEPS
    )
    iceps_rho: float | None = option(
        None, "The paper's rho: the share of samples that are elite.", within=(1e-4, 1), needs=ICEPS
    )
    iceps_smoothing: float | None = option(
        None,
        "The weight of the elite in each update; the paper's is 1.",
        within=(0.01, 1),
        needs=ICEPS,
    )
    iceps_visits: int | None = option(
        None,
        "Fruitless visits before the tuned variant leaves a site alone.",
        within=(1, 100),
        needs=ICEPS,
    )


@dataclass(frozen=True, kw_only=True)
class Settings(SolverSettings, ModelSettings, TissueSettings):
    """All that decides a segmentation, apart from its input files."""

    slice: str | None = option(
        None, "Label one slice, counted from 0 in RAS order, as in axial:90.", metavar="PLANE:N"
    )
    register: bool = option(True, "Correct each channel for rigid motion of the head.")
    series: int | str | None = option(
        None,
        "Which series of a DICOM folder, by number or description: the image's, then after "
        "commas each channel's.",
        metavar="SERIES,...",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.slice is not None and not re.fullmatch(rf"({'|'.join(PLANES)}):[0-9]+", self.slice):
            raise UsageError(f"slice must be axial:N, coronal:N or sagittal:N, not {self.slice!r}")
        if self.slice is not None and self.neighbours not in (None, 4, 8):
            raise UsageError(f"a slice cannot have {self.neighbours} neighbours; choose 4 or 8")
        pick(self, f"the {self.model} model", ADMITS[self.model])
        if self.classes == "auto" and self.model != "label-cost":
            raise UsageError("classes can be auto only with --model label-cost")

    @property
    def plane(self) -> tuple[int, int] | None:
        """Return the slice's RAS axis and index."""
        if self.slice is None:
            return None
        name, index = self.slice.split(":")
        return PLANES.index(name), int(index)

    def chosen_series(self, channels: int) -> list[str | None]:
        """Return the series of the image and of each channel, with None for no choice."""
        given = [] if self.series is None else str(self.series).split(",")
        if len(given) > 1 + channels:
            raise UsageError(f"series names {len(given)} series; add a --channel for each but one")
        return [each.strip() or None for each in given + [""] * (1 + channels - len(given))]

    @property
    def choices(self) -> dict[str, list[str]]:
        """Return the model and the solver that will run."""
        return {"model": [self.model], "solver": [pick(self, "", ADMITS[self.model])]}


def pick(settings: SolverSettings, energy: str, admitted: Sequence[str]) -> str:
    """Return the solver that `settings` ask for, if the energy admits it and any certificate."""
    if settings.certify and "trws" not in admitted:
        raise UsageError(f"there is no lower bound for {energy}; leave out --certify")
    if settings.solver not in ("auto", *admitted):
        raise UsageError(f"{settings.solver} cannot minimise {energy}; use {', '.join(admitted)}")
    return admitted[0] if settings.solver == "auto" else settings.solver
