"""Trying several settings on one subject."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mrfseg import intensity, pipeline
from mrfseg.pipeline.energy import minimise
from mrfseg.pipeline.regions import minimise_label_costs
from mrfseg.report.pictures import error_map
from mrfseg.settings import Settings
from mrfseg.settings.solver import ADMITS, STOCHASTIC, SolverSettings


@dataclass(frozen=True)
class Run:
    """One solver's result on one problem."""

    variant: str  # the name of its settings
    model: str
    solver: str
    seed: int
    beta: float | None
    energy: float
    lower_bound: float | None
    error_rate: float
    error_rate_all: float
    dice: dict[str, float]
    seconds: float
    error_map: str | None  # a picture as a data URL, for a variant's first seed


def run_case(
    subject: pipeline.Subject, variants: Mapping[str, Settings], repeats: int = 1
) -> list[Run]:
    """Label a subject that has a truth under each of the named settings.

    Variants that differ only in how they solve share one problem: the same costs, the same start
    and one lower bound. A stochastic solver runs `repeats` times, with seeds counted from its own.
    """
    problems: dict[Settings, dict[str, Settings]] = {}
    for name, settings in variants.items():
        problems.setdefault(_problem(settings), {})[name] = settings
    runs = [run for each in problems.items() for run in _run_problem(subject, *each, repeats)]
    return sorted(runs, key=lambda run: list(variants).index(run.variant))


def _problem(settings: Settings) -> Settings:
    """Return the settings with every option of the solvers at its default."""
    defaults: dict[str, Any] = {field.name: field.default for field in fields(SolverSettings)}
    return replace(settings, **defaults)


def _run_problem(
    subject: pipeline.Subject, problem: Settings, variants: dict[str, Settings], repeats: int
) -> list[Run]:
    # Prepared as for Potts, since the label-cost model would take the background into its mask.
    prepared = pipeline.prepare(subject, replace(problem, model="potts"))
    solve = minimise_label_costs if problem.model == "label-cost" else minimise
    scan, truth = prepared.scan, prepared.truth
    assert truth is not None
    fit = intensity.fit_classes(scan, problem)
    bound = None
    if "trws" in ADMITS[problem.model]:
        bound = solve(scan, fit, replace(problem, certify=True)).solution.lower_bound

    runs = []
    for name, settings in variants.items():
        for repeat in range(repeats if settings.solver in STOCHASTIC else 1):
            minimum = solve(scan, fit, replace(settings, seed=settings.seed + repeat))
            result = pipeline.assemble(prepared, fit, minimum)
            assert result.scores is not None
            wrong = np.isin(truth.data, list(fit.names), kind="sort")
            wrong &= result.labels.data != truth.data
            runs.append(
                Run(
                    variant=name,
                    model=settings.model,
                    solver=result.solution.solver,
                    seed=result.settings.seed,
                    beta=result.settings.beta,
                    energy=result.solution.energy,
                    lower_bound=result.solution.lower_bound,
                    error_rate=result.scores.error_rate,
                    error_rate_all=result.scores.error_rate_all,
                    dice=result.scores.dice,
                    seconds=result.solution.seconds,
                    error_map=None if repeat else error_map(result, wrong),
                )
            )
    if bound is None:
        return runs
    # TRW-S as a contestant may prove more, and rounding may put an energy a hair below a bound.
    bound = max([bound, *(run.lower_bound for run in runs if run.lower_bound is not None)])
    return [replace(run, lower_bound=min(bound, *(each.energy for each in runs))) for run in runs]
