"""A study's page, on which templates/review.js lets a person pass or fail each scan."""

from mrfseg.report.group import Row, Summary
from mrfseg.report.methods import Methods
from mrfseg.report.text import link, render, tsv

STATES = ("failed", "missing", "flagged", "outlying", "ok")  # in the order of the page
# What is plotted and tabulated at first, of the columns that a study has. Any other can be added.
PLOTTED = (
    *("intracranial_ml", "brain_icv_share", "CSF_ml", "GM_ml", "WM_ml", "cerebellum_ml"),
    *("ventricles_ml", "lesion_ml", "snr", "cnr", "fwhm_mm", "atlas_fit", "asymmetry"),
)
TABULATED = ("intracranial_ml", "CSF_ml", "GM_ml", "WM_ml", "lesion_ml", "snr", "cnr", "atlas_fit")
EXPORTED = ("subject", "participant_id", "session_id")


def group_page(summary: Summary, methods: Methods) -> str:
    """Return a page that lists failed, flagged and outlying scans first."""
    rows = sorted(summary.rows, key=lambda row: STATES.index(_state(row)))
    numeric = [c for c in summary.terms if any(isinstance(row[c], int | float) for row in rows)]
    classes = [] if "GM_ml" in numeric else numeric[:4]
    keys = [{key: row[key] for key in EXPORTED if key in row} for row in rows]
    head, *lines = tsv(keys).splitlines() or [""]
    study = {
        "states": STATES,
        "columns": [{"key": key, **summary.terms[key]._asdict()} for key in numeric],
        "plotted": [k for k, key in enumerate(numeric) if key in (*PLOTTED, *classes)],
        "tabulated": [k for k, key in enumerate(numeric) if key in (*TABULATED, *classes)],
        "head": head,
        "scans": [
            {
                "name": row["subject"],
                "line": line,  # its cells in an exported table, spelt as in summary.tsv
                "person": row.get("participant_id"),
                "state": _state(row),
                "flags": row["flags"].replace(",", ", "),
                "outlier": row["outlier"],
                "message": row["message"],
                "report": row["report"] and link(row["report"]),
                "picture": row["thumbnail"] and link(row["thumbnail"]),
                "values": [row[key] for key in numeric],
            }
            for row, line in zip(rows, lines, strict=True)
        ],
    }
    return render("group.html", study=study, methods=methods)


def _state(row: Row) -> str:
    return "flagged" if row["flags"] else "outlying" if row["outlier"] else row["status"]
