"""Means over the cases, and paired tests between solvers. A case is the mean of its seeds."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Doubles
from mrfseg.report.figures import Columns
from mrfseg.study.compare.runs import Run, by_model

TIED = 1e-7  # values that differ by less than this share differ by rounding alone


class Sample(NamedTuple):
    """One solver's figures, for each case."""

    energy: Doubles
    bound: Doubles  # NaN where there is none
    error: Doubles  # in per cent
    seconds: Doubles


def overall(cases: Sequence[Sequence[Run]]) -> dict[str, Columns]:
    """Return each model's tables by their titles, if there are several cases."""
    if len(cases) < 2:
        return {}
    tables, grouped = {}, [by_model(runs) for runs in cases]
    for model, solvers in grouped[0].items():
        samples = {name: _sample([case[model][name] for case in grouped]) for name in solvers}
        tables[f"{model}: means over {len(cases)} cases"] = _means(samples)
        if len(samples) > 1:
            tables[f"{model}: paired Wilcoxon tests, two-sided and uncorrected"] = _tests(samples)
    return tables


def _sample(cases: list[list[Run]]) -> Sample:
    def figures(run: Run) -> list[float | None]:
        return [run.energy, run.lower_bound, 100 * run.error_rate, run.seconds]

    means = [np.array([figures(run) for run in seeds], float).mean(axis=0) for seeds in cases]
    return Sample(*np.transpose(means))


def _means(samples: dict[str, Sample]) -> Columns:
    found = samples.values()
    lowest = np.min([each.energy for each in found], axis=0)
    bound = next(iter(found)).bound
    head, base = ("Above lowest", lowest) if np.isnan(bound).any() else ("Above bound", bound)
    return {
        "Solver": list(samples),
        "Energy": [f"{each.energy.mean():,.1f}" for each in found],
        head: [f"{(each.energy - base).mean():z,.2f}" for each in found],
        "Error %": [f"{each.error.mean():.2f} ± {each.error.std(ddof=1):.2f}" for each in found],
        "Seconds": [f"{each.seconds.mean():.3f}" for each in found],
    }


def _tests(samples: dict[str, Sample]) -> Columns:
    pairs = list(combinations(samples, 2))
    columns = {"Difference": [f"{first} - {second}" for first, second in pairs]}
    for head, field in (("Energy", "energy"), ("Error %", "error")):
        tests = [paired(*(getattr(samples[name], field) for name in pair)) for pair in pairs]
        columns[head] = [f"{difference:+z,.2f}" for difference, _ in tests]
        columns[f"p, {field}"] = [f"{p:.2g}" for _, p in tests]
    return columns


def paired(first: Doubles, second: Doubles) -> tuple[float, float]:
    """Return the mean difference, and its p by Wilcoxon's signed-rank test, which drops ties."""
    from scipy.stats import wilcoxon

    untied = (first - second)[~np.isclose(first, second, rtol=TIED, atol=0)]
    return float(np.mean(first - second)), float(wilcoxon(untied).pvalue) if len(untied) else 1.0
