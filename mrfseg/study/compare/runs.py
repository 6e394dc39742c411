"""Loading one case, and trying several settings on it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from mrfseg.anatomy.labels import TISSUES
from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.reading import read
from mrfseg.image.values import as_labels
from mrfseg.image.volume import Volume
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.report.pictures import error_map
from mrfseg.settings.method import ADMITS, STOCHASTIC, Settings, SolverSettings
from mrfseg.study.compare.cases import Case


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


def by_model(runs: Iterable[Run]) -> dict[str, dict[str, list[Run]]]:
    """Return runs by their model, and by the rest of their variant's name."""
    models: dict[str, dict[str, list[Run]]] = {}
    for run in runs:
        name = run.variant.removeprefix(f"{run.model} ")
        models.setdefault(run.model, {}).setdefault(name, []).append(run)
    return models


def run_case(subject: Subject, variants: Mapping[str, Settings], repeats: int = 1) -> list[Run]:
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
    subject: Subject, problem: Settings, variants: dict[str, Settings], repeats: int
) -> list[Run]:
    fitted = stages.describe(subject, problem)
    runs, bounds = [], []
    if "trws" in ADMITS[problem.model]:
        bounds.append(stages.label(fitted, replace(problem, certify=True)).solution.lower_bound)
    for name, settings in variants.items():
        for repeat in range(repeats if settings.solver in STOCHASTIC else 1):
            result = stages.label(fitted, replace(settings, seed=settings.seed + repeat))
            truth, solution = fitted.located.truth, result.solution
            assert result.scores and truth
            wrong = np.isin(truth.data, result.table.numbers, kind="sort")
            wrong &= result.labels.data != truth.data
            bounds.append(solution.lower_bound)  # TRW-S as a contestant may prove more
            runs.append(
                Run(
                    variant=name,
                    model=settings.model,
                    solver=solution.solver,
                    seed=result.settings.seed,
                    beta=result.settings.beta,
                    energy=solution.energy,
                    lower_bound=None,
                    seconds=solution.seconds,
                    error_map=None if repeat else error_map(result, wrong),
                    **asdict(result.scores),
                )
            )
    bound = max((each for each in bounds if each is not None), default=None)
    return [replace(run, lower_bound=bound) for run in runs]


def load_case(case: Case, plane: tuple[int, int] | None = None, from_truth: bool = True) -> Subject:
    """Read a case. With `from_truth`, its ROIs are the truth's tissues, on `plane` if given."""
    image, truth = read(case.image), read(case.truth)
    truth = truth.holding(as_labels(truth))
    mask = read(case.mask) if case.mask else None
    if case.truth_mask:  # BrainWeb, whose one truth serves every slice thickness
        truth = space.resample(truth, image)
        mask = truth.holding(np.isin(truth.data, case.truth_mask, kind="sort"))
    return Subject(image, mask, _rois(truth, plane) if from_truth else None, truth=truth)


def _rois(truth: Volume, plane: tuple[int, int] | None) -> dict[str, Volume]:
    """Return a mask for each tissue that is there: many of IBSR's slices have no CSF."""
    rois = {}
    for label, name in TISSUES.names.items():
        tissue = space.take_slice(truth, plane).data == label
        if np.count_nonzero(tissue) > 1:
            rois[name] = truth.holding(np.zeros_like(truth.data, bool))
            space.take_slice(rois[name], plane).data[...] = tissue
    if len(rois) < 2:
        where = " on that slice; choose another" if plane else "; check that it is a tissue map"
        raise InputError(f"{truth.name}: holds under two of CSF, GM and WM (1, 2, 3){where}")
    return rois
