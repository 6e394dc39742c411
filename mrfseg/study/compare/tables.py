"""Runs as the rows of results.tsv, as tables of means and deviations, and as a page."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mrfseg.anatomy.labels import TISSUES, LabelTable
from mrfseg.report.charts import Chart, spanning
from mrfseg.report.terminal import print_columns, print_line, print_table
from mrfseg.report.text import render
from mrfseg.settings.method import Settings
from mrfseg.study.compare.cases import Skipped
from mrfseg.study.compare.overall import overall
from mrfseg.study.compare.runs import Run, by_model

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True)
class Compared:
    """A case and its runs."""

    name: str
    truth: str
    from_truth: list[str]  # what the runs took from the truth, in words
    runs: list[Run]

    @property
    def remark(self) -> str:
        """Say which truth scored the runs, and what else it gave them."""
        given = f"; it also gave the {' and '.join(self.from_truth)}" if self.from_truth else ""
        absent = [name for name in TISSUES.names.values() if name not in self.runs[0].dice]
        return f"Truth: {self.truth}{given}." + "".join(f" It has no {n} here." for n in absent)


class Figure(NamedTuple):
    """A mean and deviation in words, and whether no other solver did better."""

    text: str
    best: bool


class Table(NamedTuple):
    """The solvers of one model on one case."""

    title: str
    runs: dict[str, list[Run]]  # by the name of each row
    columns: dict[str, list[Figure]]


def rows(results: Sequence[Compared]) -> list[dict[str, Any]]:
    """Return a row for each run."""
    return [
        {
            "case": result.name,
            "model": run.model,
            "solver": run.solver,
            "seed": run.seed,
            "energy": run.energy,
            "lower_bound": run.lower_bound,
            "error_rate": run.error_rate,
            "error_rate_all": run.error_rate_all,
            **{f"dice_{name}": run.dice.get(name) for name in TISSUES.names.values()},
            "seconds": run.seconds,
            "from_truth": bool(result.from_truth),
        }
        for result in results
        for run in result.runs
    ]


def tables(runs: Sequence[Run]) -> list[Table]:
    """Return a table for each model, since only the energies of one model can be compared."""
    return [_table(model, variants) for model, variants in by_model(runs).items()]


def print_result(result: Compared, console: "Console") -> None:
    """Print a case's tables, with the best of each column in bold."""
    print_line(console, (result.name, "bold underline"))
    print_line(console, (result.remark, "dim"))
    for table in tables(result.runs):
        lines = [
            [name, *((figure.text, "bold" if figure.best else "") for figure in figures)]
            for name, *figures in zip(table.runs, *table.columns.values(), strict=True)
        ]
        print_table([table.title, *table.columns], lines, console)
    console.print()


def print_overall(results: Sequence[Compared], console: "Console") -> None:
    """Print the means over the cases, and the paired tests."""
    for title, columns in overall([result.runs for result in results]).items():
        print_line(console, (title, "bold underline"))
        print_columns(columns, console)


def _table(model: str, variants: dict[str, list[Run]]) -> Table:
    def column(measure: Callable[[Run], float], digits: int) -> list[Figure]:
        return _figures([[measure(run) for run in runs] for runs in variants.values()], digits)

    first = next(iter(variants.values()))[0]
    digits = 1 if abs(first.energy) < 1e6 else 0
    columns = {"Energy": column(lambda run: run.energy, digits)}
    if first.lower_bound is not None:
        gaps = [
            [fmean(r.energy - (r.lower_bound or 0) for r in runs)] for runs in variants.values()
        ]
        columns["Above bound"] = _figures(gaps, 2)
    columns["Error %"] = column(lambda run: 100 * run.error_rate, 2)
    columns["Of all %"] = column(lambda run: 100 * run.error_rate_all, 2)
    columns["Seconds"] = _figures([[fmean(r.seconds for r in v)] for v in variants.values()], 3)
    return Table(model, variants, columns)


def _figures(samples: list[list[float]], digits: int) -> list[Figure]:
    """Return each sample's mean and deviation. Means that print alike are best together."""
    means = [round(fmean(sample), digits) for sample in samples]
    return [
        Figure(
            f"{mean:,.{digits}f}" + (f" ± {stdev(sample):.{digits}f}" if len(sample) > 1 else ""),
            mean == min(means),
        )
        for mean, sample in zip(means, samples, strict=True)
    ]


FLOOR = 0.01  # nats: where a run that meets the bound is drawn, as the axis is logarithmic
VARIED = ("model", "solver", "certify", "contrast")


def comparison_page(
    results: Sequence[Compared], skipped: Sequence[Skipped], settings: Settings
) -> str:
    """Return one self-contained page."""
    cases = [(result, tables(result.runs)) for result in results]
    names = list(dict.fromkeys(n for _, found in cases for table in found for n in table.runs))
    swatches = {label.name: label.hex for label in LabelTable.of(dict(enumerate(names)))}
    overview: dict[str, list[tuple[Compared, Table]]] = {}
    for result, found in cases:
        for table in found:
            overview.setdefault(table.title, []).append((result, table))
    return render(
        "compare.html",
        overview=overview,
        overall=overall([result.runs for result in results]),
        cases=[(result, [(t, _chart(t, swatches)) for t in found]) for result, found in cases],
        swatches=swatches,
        skipped=skipped,
        floor=FLOOR,
        settings={key: value for key, value in asdict(settings).items() if key not in VARIED},
    )


def _chart(table: Table, swatches: dict[str, str]) -> Chart:
    """Return a dot for each run: its distance from the bound, or the lowest energy, by time."""
    runs = [run for variant in table.runs.values() for run in variant]
    bound = runs[0].lower_bound
    base, word = (min(run.energy for run in runs), "lowest") if bound is None else (bound, "bound")
    points = {
        name: np.array([(max(r.seconds, 1e-6), max(r.energy - base, FLOOR)) for r in variant]).T
        for name, variant in table.runs.items()
    }
    seconds, excess = np.hstack(list(points.values()))
    chart = Chart(
        spanning("Seconds", seconds, log=True), spanning(f"Nats above the {word}", excess, log=True)
    )
    for name, (xs, ys) in points.items():
        chart.add("dots", xs, ys, swatches[name], name)
    return chart
