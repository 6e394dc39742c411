"""The options of the solvers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mrfseg.errors import UsageError
from mrfseg.settings.option import Options, option

SOLVERS = ("iceps", "icm", "anneal", "expansion", "swap", "bp", "trws", "mean-field", "split")
STOCHASTIC = ("iceps", "anneal")
# The solvers that each model admits, best first.
ADMITS = {
    "potts": ("expansion", "trws", "swap", "iceps", "anneal", "bp", "mean-field", "icm"),
    "compound": ("iceps", "anneal", "icm"),
    "label-cost": ("expansion", "split", "iceps", "anneal", "icm"),
}
POSITIVE = (1, math.inf)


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
    seed: int = option(0, "The seed of every random draw.")
    threads: int | None = option(
        None, "Threads for one scan. Default: the CPUs this process may use.", within=POSITIVE
    )
    iceps_variant: str = option(
        "tuned", "ICEPS tuned, or as printed in its paper.", choices=("tuned", "printed")
    )
    iceps_block: int | None = option(
        None, "The side of a block, in voxels. Default: the variant's own.", within=POSITIVE
    )
    iceps_overlap: int = option(1, "Voxels that adjacent blocks share (printed variant).")
    iceps_samples: int | None = option(
        None, "The paper's c: samples for each site of a block.", within=POSITIVE
    )
    iceps_rho: float | None = option(
        None, "The paper's rho: the share of samples that are elite.", within=(1e-4, 1)
    )
    iceps_smoothing: float | None = option(
        None, "The weight of the elite in each update; the paper's is 1.", within=(0.01, 1)
    )
    iceps_visits: int | None = option(
        None, "Fruitless visits before a site is left alone (tuned variant).", within=(1, 100)
    )


def pick(settings: SolverSettings, energy: str, admitted: Sequence[str]) -> str:
    """Return the solver that `settings` ask for, if the energy admits it and any certificate."""
    if settings.certify and "trws" not in admitted:
        raise UsageError(f"there is no lower bound for {energy}; leave out --certify")
    if settings.solver not in ("auto", *admitted):
        raise UsageError(f"{settings.solver} cannot minimise {energy}; use {', '.join(admitted)}")
    return admitted[0] if settings.solver == "auto" else settings.solver
