"""The JSON report, from which the terminal summary and the pages take their figures."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfseg.report.text import number, percent

if TYPE_CHECKING:
    from mrfseg.pipeline.assemble import Segmentation


Record = dict[str, Any]


def record(
    segmentation: Segmentation,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    seconds_total: float,
) -> Record:
    """Return all that is known about a result, in types that strict JSON can hold."""
    solution, scores, image = segmentation.solution, segmentation.scores, segmentation.image
    anatomy, atlas = segmentation.anatomy, segmentation.settings.atlas
    lesions = anatomy and anatomy.lesions
    return _plain(
        {
            "inputs": inputs,
            "outputs": outputs,
            "flags": [flag._asdict() for flag in segmentation.flags],
            "classes": [asdict(summary) for summary in segmentation.classes],
            "atlas": {"auto": "built-in"}.get(atlas, atlas) if anatomy else "none",
            "intracranial_ml": anatomy and anatomy.intracranial_ml,
            "structures": [each._asdict() for each in anatomy.structures] if anatomy else [],
            "lesions": lesions and {"volume_ml": lesions.volume_ml, "count": lesions.number},
            "quality": segmentation.quality,
            "channels": [channel.summary for channel in segmentation.channels],
            "scores": asdict(scores) if scores else None,
            "element": "pixel" if image.affine is None and 1 in image.grid else "voxel",
            "counts": segmentation.counts,
            "noise": segmentation.model and segmentation.model.noise,
            "solver": solution.solver,
            "stop_reason": solution.stop_reason,
            "seconds": {"solve": solution.seconds, "total": seconds_total},
            "settings": asdict(segmentation.settings),
            "energy": {
                "total": solution.energy,
                **(dict.fromkeys(["data", "prior"]) | solution.parts),  # these two come first
                "lower_bound": solution.lower_bound,
                "trace": solution.trace,
            },
        }
    )


def _plain(value: Any) -> Any:
    """Turn arrays and paths into lists and text, and numbers that are not finite into None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def class_columns(record: Record) -> dict[str, list[str]]:
    """Return the table of classes by column, without the columns that hold nothing."""
    classes = record["classes"]
    total = sum(entry["voxels"] for entry in classes)
    dice = record["scores"]["dice"] if record["scores"] else {}

    def column(key: str, style: str | None = None) -> list[str]:
        return [number(entry[key], style) for entry in classes]

    columns = {
        "Label": column("label", "d"),
        "Class": [entry["name"] for entry in classes],
        "Mean": column("mean"),
        "SD": column("std"),
        f"{record['element'].title()}s": column("voxels", ",d"),
        "Share": [percent(entry["voxels"] / total, 1) for entry in classes],
        "mL": column("volume_ml", ",.1f"),
        "PV mL": column("fraction_ml", ",.1f"),
        "Dice": [number(dice.get(entry["name"]), ".3f") for entry in classes],
    }
    return {name: cells for name, cells in columns.items() if set(cells) != {number(None)}}


def facts(record: Record) -> dict[str, tuple[str, str]]:
    """Return the headline figures by name, each with a remark."""
    energy, seconds, scores = record["energy"], record["seconds"], record["scores"]
    parts = [name for name in energy if name not in ("total", "lower_bound", "trace")]
    data, prior, *terms = (f"{name} {number(energy[name], ',.1f')}" for name in parts)
    found = {
        "Energy": (
            f"{number(energy['total'], ',.1f')} nats",
            f"{data}, {prior}" + (f" ({', '.join(terms)})" if terms else ""),
        ),
        "Solver": (
            record["solver"],
            f"{record['settings']['model']} model, {record['stop_reason']}",
        ),
    }
    if energy["lower_bound"] is not None:
        gap = max(energy["total"] - energy["lower_bound"], 0)
        distance = "optimal" if record["stop_reason"] == "optimal" else f"{number(gap)} nats above"
        found["Bound"] = (distance, f"no labelling is below {energy['lower_bound']:,.1f}")
    if scores:
        found["Error"] = error_rates(
            scores["error_rate"], scores["error_rate_all"], record["element"]
        )
    found["Time"] = (f"{seconds['total']:.2f} s", f"{seconds['solve']:.3f} s in the solver")
    return found


def error_rates(
    tissue: float | None, everywhere: float | None, element: str = "voxel"
) -> tuple[str, str]:
    """Return the error rate, and a remark that gives its other form."""
    return percent(tissue), f"of tissue {element}s; {percent(everywhere)} of all {element}s"


def volume_rows(segmentation: Segmentation) -> list[dict[str, Any]]:
    """Return a row for each class and structure, and for the skull's cavity if it was measured."""
    anatomy = segmentation.anatomy
    rows: list[tuple[Any, ...]] = [
        (
            "tissue",
            each.label,
            each.name,
            label.tissue,
            each.voxels,
            each.volume_ml,
            each.fraction_ml,
        )
        for each, label in zip(segmentation.classes, segmentation.table, strict=True)
    ]
    rows += [("structure", *each, None) for each in (anatomy.structures if anatomy else [])]
    whole = anatomy and anatomy.intracranial_ml
    rows += [("total", None, "intracranial", None, None, whole, None)] if whole else []
    columns = ("kind", "label", "name", "tissue", "voxels", "volume_ml", "fraction_ml")
    return [
        {
            key: round(x, 4) if isinstance(x, float) else x
            for key, x in zip(columns, row, strict=True)
        }
        for row in rows
    ]
