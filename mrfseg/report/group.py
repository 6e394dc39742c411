"""A study's summary: a row for each subject, and a page."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any, NamedTuple

from mrfseg.report.records import Record
from mrfseg.report.text import render

Row = dict[str, Any]

FEWEST = 5  # subjects needed to tell what is usual
UNUSUAL = 3.5  # robust deviations from the median
LEAST_SPREAD = 0.05  # of the median, so that near-identical scans have no outliers


class Standing(NamedTuple):
    """How one subject stands."""

    subject: str
    status: str  # ok, failed, or missing where there is neither a result nor an error
    message: str
    record: Record | None = None
    page: str | None = None  # links, relative to the summary
    thumbnail: str | None = None


def summary_rows(standings: Iterable[Standing]) -> list[Row]:
    """Return the rows of summary.tsv, by name."""
    standings = sorted(standings, key=lambda each: each.subject)
    measures = [_measures(each.record) if each.record else {} for each in standings]
    volumes = [_volumes(each.record) if each.record else {} for each in standings]
    columns = list(dict.fromkeys(column for found in volumes for column in found))
    ranges = _usual_ranges(measures)
    return [
        {
            "subject": each.subject,
            "status": each.status,
            **{column: sizes.get(column) for column in columns},
            "flags": ",".join(flag["code"] for flag in each.record["flags"]) if each.record else "",
            "outlier": _outlying(own, ranges),
            "message": each.message,
            "report": each.page,
            "thumbnail": each.thumbnail,
        }
        for each, own, sizes in zip(standings, measures, volumes, strict=True)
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
