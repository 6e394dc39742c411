"""The JSON report, from which the terminal summary and the pages take their figures."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from mrfseg import __version__
from mrfseg.result import Segmentation

FORMAT = 1  # raised when a key is removed or changes its meaning

Record = dict[str, Any]


def record(
    segmentation: Segmentation,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    seconds_total: float,
) -> Record:
    """Return all that is known about a result, in types that strict JSON can hold."""
    solution, scores, image = segmentation.solution, segmentation.scores, segmentation.image
    return _plain(
        {
            "format": FORMAT,
            "version": __version__,
            "inputs": inputs,
            "outputs": outputs,
            "flags": [flag._asdict() for flag in segmentation.flags],
            "classes": [asdict(summary) for summary in segmentation.classes],
            "scores": asdict(scores) if scores else None,
            "element": "pixel" if image.affine is None and 1 in image.grid else "voxel",
            "counts": segmentation.counts,
            "noise": segmentation.fit.noise,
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
