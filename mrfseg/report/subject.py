"""One subject's page: flags, volumes and slices, and below them the fit and the energy."""

from __future__ import annotations

from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from mrfseg._arrays import Doubles, Floats, Labels
from mrfseg.report import figures
from mrfseg.report.charts import Axis, Chart, spanning
from mrfseg.report.methods import methods
from mrfseg.report.records import Record
from mrfseg.report.text import render
from mrfseg.report.viewer import packed

if TYPE_CHECKING:
    from mrfseg.pipeline.assemble import Segmentation

BINS = 96
INK = "currentColor"


def page(segmentation: Segmentation, record: Record) -> str:
    """Return the HTML report, which needs no other file and no network."""
    anatomy, (view, slices) = segmentation.anatomy, packed(segmentation)
    colours = {label.number: label.hex for label in (anatomy.table if anatomy else ())}
    sides = figures.structure_rows(record).values()
    return render(
        "subject.html",
        title=PurePath(segmentation.image.name).name,
        record=record,
        figures=figures,
        class_colours=[label.hex for label in segmentation.table],
        structure_colours=[colours[next(iter(row.values()))["label"]] for row in sides],
        view=view,
        slices=slices,
        channels=[PurePath(each.volume.name).name for each in segmentation.channels],
        histograms=_histograms(segmentation, record["element"]),
        trace=_trace(record["energy"]["trace"], record["energy"]["lower_bound"]),
        methods=methods([record]),
    )


def _histograms(segmentation: Segmentation, element: str) -> list[Chart]:
    """Return a chart for each channel: the classes' histograms stacked, and their Gaussians."""
    model, channels, columns = segmentation.model, segmentation.sample[0].T, segmentation.sample[1]
    table = segmentation.table[: len(model.means)] if model else segmentation.table
    titles = [f"Intensity of channel {index + 1}" for index in range(len(channels))]
    if len(channels) == 1:
        titles = ["Intensity"]
    elif len(channels) == 3 and segmentation.image.picture:
        titles = ["Red", "Green", "Blue"]

    charts = []
    for channel, (title, values) in enumerate(zip(titles, channels, strict=True)):
        edges = _edges(values)
        shares = _class_histograms(values, columns, len(table), edges) * 100 / len(values)
        tops = shares.cumsum(axis=0)
        chart = Chart(Axis(title, *edges[[0, -1]]), Axis(f"% of {element}s", 0, 1.08 * tops.max()))
        for label, top in reversed(list(zip(table, tops, strict=True))):
            chart.add("area", edges.repeat(2), np.r_[0, top.repeat(2), 0], label.hex, label.name)
        if model:
            fitted = (table, model.means[:, channel], model.stds[:, channel], shares)
            for label, mean, std, share in zip(*fitted, strict=True):
                chart.add("line", *_bell(mean, std, edges, share), INK, f"{label.name}, fitted")
        charts.append(chart)
    return charts


def _edges(values: Floats) -> Doubles:
    """Return bin edges that leave out extreme values, and do not beat against stored levels."""
    low, high = np.quantile(values, [0.0005, 0.9995], method="nearest").astype(float)
    levels = np.unique(values[(values >= low) & (values <= high)]).astype(float)
    gap = float(np.median(np.diff(levels))) if len(levels) > 1 else abs(low) or 1.0
    width = gap * max(round((high - low) / BINS / gap), 1)
    return low - gap / 2 + width * np.arange(int((high - low + gap / 2) / width) + 2)


def _class_histograms(values: Floats, columns: Labels, classes: int, edges: Doubles) -> Doubles:
    count = len(edges) - 1
    bins = np.floor((values - edges[0]) / (edges[1] - edges[0]))
    shown = (bins >= 0) & (bins < count)
    cells = columns[shown].astype(int) * count + bins[shown].astype(int)
    return np.bincount(cells, minlength=classes * count).reshape(classes, count).astype(float)


def _bell(mean: float, std: float, edges: Doubles, share: Doubles) -> tuple[Doubles, Doubles]:
    """Return a class's Gaussian, as high as best fits its histogram.

    Its area is no guide: under partial volume, the Gaussian describes the pure voxels alone.
    """
    centres = (edges[1:] + edges[:-1]) / 2
    binned = np.exp(-0.5 * ((centres - mean) / max(std, (edges[1] - edges[0]) / 2)) ** 2)
    height = min(binned @ share / max(binned @ binned, 1e-9), share.max())
    z = np.linspace(-3.5, 3.5, 57)
    xs = mean + std * z
    shown = (xs >= edges[0]) & (xs <= edges[-1])
    return xs[shown], height * np.exp(-0.5 * z[shown] ** 2)


def _trace(trace: list[float], bound: float | None) -> Chart:
    """Return the energy by sweep, above the bound or else above its lowest value."""
    floor, name = (min(trace), "lowest") if bound is None else (bound, "bound")
    excess, sweeps = np.array(trace) - floor, np.arange(len(trace))
    chart = Chart(
        Axis("Sweep", 0, max(len(trace) - 1, 6)),
        spanning(f"Nats above the {name}", np.r_[0, excess]),
    )
    if bound is not None:
        chart.add("dashed", [0, chart.x.high], [0, 0], INK, "Proven lower bound")
    chart.add("line", sweeps, excess, "var(--accent)", "Energy")
    if len(trace) <= 60:
        chart.add("dots", sweeps, excess, "var(--accent)", "Energy")
    return chart
