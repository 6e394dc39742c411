"""A study's summary, built from the files in its output folder.

Resumed runs and the tasks of a job array share that folder, so no one process knows every result.
"""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from mrfseg.report.html import render
from mrfseg.report.records import Record

Row = dict[str, Any]

FEWEST = 5  # subjects needed to tell what is usual
UNUSUAL = 3.5  # robust deviations from the median
LEAST_SPREAD = 0.05  # of the median, so that near-identical scans have no outliers


class SubjectFiles(NamedTuple):
    """Where a subject's results would be. Any of the files may be absent."""

    subject: str
    record: Path  # the JSON report
    page: Path  # the HTML report
    thumbnail: Path
    failure: Path  # the error message of the last attempt; it outranks an older record


def summary_rows(subjects: Iterable[SubjectFiles], folder: Path) -> list[Row]:
    """Return the rows of summary.tsv, by name. Links are relative to `folder`.

    `status` is ok, failed, or missing where there is neither a result nor an error.
    """
    loaded = [(files, *_load(files)) for files in sorted(subjects)]
    measures = {files: _measures(record) for files, _, _, record in loaded if record}
    volumes = {files: _volumes(record) for files, _, _, record in loaded if record}
    columns = list(dict.fromkeys(column for found in volumes.values() for column in found))
    ranges = _usual_ranges(list(measures.values()))

    def link(path: Path) -> str | None:
        return Path(os.path.relpath(path, folder)).as_posix() if path.exists() else None

    return [
        {
            "subject": files.subject,
            "status": status,
            **{column: volumes.get(files, {}).get(column) for column in columns},
            "flags": ",".join(flag["code"] for flag in record["flags"]) if record else "",
            "outlier": _outlying(measures.get(files, {}), ranges),
            "message": message,
            "report": link(files.page) if record else None,
            "thumbnail": link(files.thumbnail) if record else None,
        }
        for files, status, message, record in loaded
    ]


def group_page(rows: Sequence[Row]) -> str:
    """Return a page that lists failed, flagged and outlying subjects first."""
    groups: dict[str, list[Row]] = {
        kind: [] for kind in ("failed", "missing", "flagged", "outlying", "ok")
    }
    for row in rows:
        doubt = "flagged" if row["flags"] else "outlying" if row["outlier"] else None
        groups[doubt or row["status"]].append(row)
    columns = [key for key in next(iter(rows), {}) if key.endswith("_ml")]
    counted = [key for key in columns if not key.endswith("_pv_ml")]
    return render("group.html", groups=groups, columns=counted, count=len(rows))


def _load(files: SubjectFiles) -> tuple[str, str, Record | None]:
    """Return a subject's status, message and record. Other runs may be changing its files."""
    try:
        return "failed", files.failure.read_text("utf-8", "replace").strip(), None
    except FileNotFoundError:
        pass
    try:
        record = json.loads(files.record.read_bytes())
        messages = " ".join(flag["message"] for flag in record["flags"])
        return "ok", messages, {key: record[key] for key in ("classes", "flags")}
    except FileNotFoundError:
        return "missing", "no result yet", None
    except (OSError, ValueError, KeyError, TypeError):
        return "failed", f"{files.record.name} is damaged; run again with --overwrite", None


def _volumes(record: Record) -> dict[str, float]:
    """Return the volumes in mL, counted and from fractions, or else the counts of voxels."""
    classes = record["classes"]
    if any(entry["volume_ml"] is None for entry in classes):
        return {f"{entry['name']}_voxels": entry["voxels"] for entry in classes}
    found = {f"{entry['name']}_ml": entry["volume_ml"] for entry in classes}
    found["total_ml"] = sum(found.values())
    found |= {f"{entry['name']}_pv_ml": entry["fraction_ml"] for entry in classes}
    return {column: round(ml, 3) for column, ml in found.items() if ml is not None}


def _measures(record: Record) -> dict[str, float]:
    """Return what is compared across subjects: each class's share, and the total volume."""
    classes = record["classes"]
    voxels = sum(entry["voxels"] for entry in classes)
    found = {f"{entry['name']} share": entry["voxels"] / voxels for entry in classes}
    if total := _volumes(record).get("total_ml"):
        found["total volume"] = total
    return found


def _usual_ranges(measures: list[dict[str, float]]) -> dict[str, tuple[float, float]]:
    """Return each measure's usual range, from its median and median absolute deviation."""
    ranges = {}
    for name in {name for found in measures for name in found}:
        values = [found[name] for found in measures if name in found]
        if len(values) >= FEWEST:
            middle = median(values)
            spread = max(1.4826 * median(abs(v - middle) for v in values), LEAST_SPREAD * middle)
            ranges[name] = (middle - UNUSUAL * spread, middle + UNUSUAL * spread)
    return ranges


def _outlying(measures: dict[str, float], ranges: dict[str, tuple[float, float]]) -> str:
    return ", ".join(
        f"{'low' if value < ranges[name][0] else 'high'} {name}"
        for name, value in measures.items()
        if name in ranges and not ranges[name][0] <= value <= ranges[name][1]
    )
