"""The JSON report, from which the terminal summary and the pages take their figures."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfseg.report.text import rounded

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
            "totals": segmentation.totals,
            "parcels": [each._asdict() for each in segmentation.parcels],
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


def totals(record: Record) -> dict[str, float]:
    """Return the millilitres of the skull's cavity, if it was measured, and of the large parts."""
    whole = record["intracranial_ml"]
    return ({"intracranial": whole} if whole else {}) | record["totals"]


def volume_rows(segmentation: Segmentation) -> list[dict[str, Any]]:
    """Return a row for each class, structure and total, and for each class in each region."""
    about = record(segmentation, {}, {}, 0)
    tissues = zip(about["classes"], segmentation.table, strict=True)
    kinds = {
        "tissue": [entry | {"tissue": label.tissue} for entry, label in tissues],
        "structure": about["structures"],
        "total": [{"name": name, "volume_ml": ml} for name, ml in totals(about).items()],
        "parcel": about["parcels"],
    }
    columns = ("label", "name", "tissue", "voxels", "volume_ml", "fraction_ml")
    return [
        {"kind": kind} | {column: rounded(entry.get(column)) for column in columns}
        for kind, entries in kinds.items()
        for entry in entries
    ]
