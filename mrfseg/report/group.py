"""A study's table: a row for each scan, and what each column means."""

import math
import re
from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any, NamedTuple

from mrfseg.report.glossary import HEADLINE, QUALITY, TOTALS, Term
from mrfseg.report.records import Record
from mrfseg.report.text import rounded

Row = dict[str, Any]
Cell = tuple[str, Any, Term]  # a column, a scan's value in it, and its meaning

FEWEST = 5  # scans needed to tell what is usual
UNUSUAL = 3.5  # robust deviations from the median
LEAST_SPREAD = 0.05  # of the median, so that near-identical scans have no outliers

_FIRST = {
    "subject": Term("Scan", "The name that the scan's files start with"),
    "status": Term("Status", "ok, failed, or missing if there is neither a result nor an error"),
}
_KEYS = {
    "participant_id": Term("Participant", "As in participants.tsv"),
    "session_id": Term("Session", "As in a participant's sessions.tsv"),
}
_LAST = {
    "flags": Term("Flags", "The codes of doubts about the result, with commas between them"),
    "outlier": Term("Outlier", "The measures in which the scan is far from the study's median"),
    "message": Term("Message", "The flags in words, or why the scan has no result"),
    "report": Term("Report", "The scan's page, relative to this table"),
    "thumbnail": Term("Thumbnail", "A picture of the result, relative to this table"),
}


class Standing(NamedTuple):
    """How one scan stands."""

    subject: str
    status: str  # ok, failed, or missing where there is neither a result nor an error
    message: str
    record: Record | None = None
    page: str | None = None  # links, relative to the summary
    thumbnail: str | None = None


class Summary(NamedTuple):
    """The rows of summary.tsv, by name, and its columns."""

    rows: list[Row]
    terms: dict[str, Term]

    @property
    def sidecar(self) -> dict[str, dict[str, str]]:
        """Return the description of the columns, in the form of BIDS."""
        return {
            column: {"LongName": title, "Description": f"{meaning}."}
            | ({"Units": unit} if unit else {})
            for column, (title, meaning, unit) in self.terms.items()
        }


def tabulate(standings: Iterable[Standing]) -> Summary:
    """Return the table. Every row has every column, whatever its scan's status and method."""
    standings = sorted(standings, key=lambda each: each.subject)
    measures = [_measures(each.record) if each.record else {} for each in standings]
    ranges, rows = _usual_ranges(measures), []
    parts: dict[Any, dict[str, Term]] = {part: {} for part in (_classes, _anatomy, _regions)}
    for each, own in zip(standings, measures, strict=True):
        row = {"subject": each.subject, "status": each.status, **_keys(each.subject)}
        for part, terms in parts.items() if each.record else ():
            for column, value, term in part(each.record):
                column = f"structure_{column}" if column in row else column  # FreeSurfer's CSF
                row[column], terms[column] = rounded(value), term
        row |= {
            "flags": ",".join(flag["code"] for flag in each.record["flags"]) if each.record else "",
            "outlier": _outlying(own, ranges),
            "message": each.message,
            "report": each.page,
            "thumbnail": each.thumbnail,
        }
        rows.append(row)
    keys = _KEYS if any(row["participant_id"] for row in rows) else {}
    terms = _FIRST | keys | parts[_classes] | parts[_anatomy] | parts[_regions] | _LAST
    return Summary([{column: row.get(column) for column in terms} for row in rows], terms)


def _keys(subject: str) -> dict[str, str | None]:
    """Return the participant and session that a name gives in the manner of BIDS."""
    found = (re.search(rf"(?:^|[_/])({key}-[a-zA-Z0-9+]+)", subject) for key in ("sub", "ses"))
    return {column: each and each[1] for column, each in zip(_KEYS, found, strict=True)}


def _classes(record: Record) -> Iterator[Cell]:
    """Yield the classes' volumes, counted and from fractions, or else their counts of voxels."""
    classes = {entry["name"]: entry for entry in record["classes"]}
    lesions = record.get("lesions") or {}
    if any(entry["volume_ml"] is None for entry in classes.values()):
        for name, entry in classes.items():
            yield f"{name}_voxels", entry["voxels"], Term(name, f"Voxels labelled {name}")
        return
    sizes = {name: entry["volume_ml"] for name, entry in classes.items()}
    for name in (name for name in sizes if name != "lesion"):
        yield f"{name}_ml", sizes[name], Term(name, f"Voxels labelled {name}", "mL")
    yield "total_ml", sum(sizes.values()), Term("Total", "All labelled voxels", "mL")
    for name, entry in classes.items():
        if entry["fraction_ml"] is not None:
            term = Term(f"{name}, PV", f"The sum of each voxel's fraction of {name}", "mL")
            yield f"{name}_pv_ml", entry["fraction_ml"], term
    known = [ml for ml in (sizes.get("lesion"), lesions.get("volume_ml")) if ml is not None]
    meaning = "WM lesions found with a FLAIR or T2, and voxels given by --exclude"
    yield "lesion_ml", sum(known) if known else None, Term("Lesions", meaning, "mL")
    meaning = "Separate WM lesions found with a FLAIR or T2"
    yield "lesion_count", lesions.get("count"), Term("Lesion count", meaning)


def _anatomy(record: Record) -> Iterator[Cell]:
    """Yield the totals, their shares of the skull's cavity, and the measures of quality."""
    whole, sizes = record.get("intracranial_ml"), record.get("totals", {})
    yield "atlas", record.get("atlas", "none"), Term("Atlas", "built-in, a file, or none")
    for name, ml in ({"intracranial": whole} | sizes).items():
        yield f"{name}_ml", ml, TOTALS[name]._replace(unit="mL")
    tissues = {each["name"]: each["volume_ml"] for each in record["classes"] if sizes}
    tissues.pop("lesion", None)
    for name, ml in (tissues | sizes).items():
        title = TOTALS[name].title if name in sizes else name
        term = Term(f"{title} / ICV", f"{name}_ml as a share of intracranial_ml, from 0 to 1")
        yield f"{name}_icv_share", whole and ml / whole, term
    for name, term in QUALITY.items():
        yield name, record.get("quality", {}).get(name), term


def _regions(record: Record) -> Iterator[Cell]:
    """Yield the atlas's structures, and each class in the user's regions."""
    for each in record.get("structures", []):
        meaning = f"The atlas's structure {each['label']}, which is {each['tissue']}"
        yield f"{each['name']}_ml", each["volume_ml"], Term(each["name"], meaning, "mL")
    for each in record.get("parcels", []):
        name, tissue, ml = each["name"], each["tissue"], each["volume_ml"]
        term = Term(f"{name}, {tissue}", f"{tissue} in region {each['label']} of --parcellation")
        if ml is None:
            yield f"{name}_{tissue}_voxels", each["voxels"], term
        else:
            yield f"{name}_{tissue}_ml", ml, term._replace(unit="mL")


def _measures(record: Record) -> dict[str, float]:
    """Return what is compared across scans: each class's share, the total volume and quality."""
    classes, quality = record["classes"], record.get("quality", {})
    voxels = sum(entry["voxels"] for entry in classes)
    found = {f"{entry['name']} share": entry["voxels"] / voxels for entry in classes}
    if total := sum(entry["volume_ml"] or 0 for entry in classes):
        found["total volume"] = total
    return found | {name: quality[name] for name in HEADLINE if quality.get(name) is not None}


def _usual_ranges(measures: list[dict[str, float]]) -> dict[str, tuple[float, float]]:
    """Return each measure's usual range, from its median and median absolute deviation."""
    ranges = {}
    for name in {name for found in measures for name in found}:
        values = [found[name] for found in measures if name in found]
        if len(values) >= FEWEST:
            middle = median(values)
            spread = max(1.4826 * median(abs(v - middle) for v in values), LEAST_SPREAD * middle)
            high = math.inf if name in HEADLINE else middle + UNUSUAL * spread
            ranges[name] = (middle - UNUSUAL * spread, high)
    return ranges


def _outlying(measures: dict[str, float], ranges: dict[str, tuple[float, float]]) -> str:
    return ", ".join(
        f"{'low' if value < ranges[name][0] else 'high'} {name}"
        for name, value in measures.items()
        if name in ranges and not ranges[name][0] <= value <= ranges[name][1]
    )
