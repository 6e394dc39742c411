"""Numbers and users' text, made fit for a terminal, a page or a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

NOTHING = "\N{EN DASH}"


def printable(text: str) -> str:
    """Replace line breaks, terminal escapes and undecodable bytes, which file names may hold."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def number(value: float | Sequence[float] | None, style: str | None = None) -> str:
    """Format a number, or one for each channel, by default to about four digits."""
    if value is None:
        return NOTHING
    if isinstance(value, Sequence):
        return " / ".join(number(item, style) for item in value)
    return format(value, style or (",.0f" if 1e3 <= abs(value) < 1e9 else ".4g"))


def percent(share: float | None, digits: int = 2) -> str:
    """Format a share of 1."""
    return NOTHING if share is None else f"{100 * share:.{digits}f} %"


def tsv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return a table with a column for every key. No text in it can become a formula."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    out = io.StringIO()
    writer = csv.writer(out, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(key)) for key in columns] for row in rows)
    return out.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
