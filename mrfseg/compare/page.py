"""A comparison's page: for each case and model, the table, energy against time and error maps."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from mrfseg.compare.cases import Skipped
from mrfseg.compare.tables import Result, Table, tables
from mrfseg.report.charts import Chart, spanning
from mrfseg.report.html import render
from mrfseg.report.palette import hex_colours
from mrfseg.settings import Settings

FLOOR = 0.01  # nats: where a run that meets the bound is drawn, as the axis is logarithmic
VARIED = ("model", "solver", "certify", "contrast")


def page(results: Sequence[Result], skipped: Sequence[Skipped], settings: Settings) -> str:
    """Return one self-contained page."""
    cases = [(result, tables(result.runs)) for result in results]
    names = list(dict.fromkeys(n for _, found in cases for table in found for n in table.runs))
    swatches = dict(zip(names, hex_colours(dict(enumerate(names))).values(), strict=True))
    overview: dict[str, list[tuple[Result, Table]]] = {}
    for result, found in cases:
        for table in found:
            overview.setdefault(table.title, []).append((result, table))
    return render(
        "compare.html",
        overview=overview,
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
