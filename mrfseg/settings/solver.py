"""The options of the solvers."""

import math
from dataclasses import dataclass

from mrfseg.settings.option import Options, option

SOLVERS = ("iceps", "icm", "anneal", "expansion", "swap", "bp", "trws", "mean-field", "split")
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
