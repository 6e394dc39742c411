"""Numbers and users' text, made fit for a terminal, a page, a spreadsheet or a viewer."""

import csv
import io
import math
import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from mrfseg import __version__
from mrfseg.anatomy.labels import LabelTable

NOTHING = "\N{EN DASH}"


def printable(text: str) -> str:
    """Replace line breaks, terminal escapes and undecodable bytes, which file names may hold."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def number(value: float | None, style: str | None = None) -> str:
    """Format a number, by default to about four digits."""
    if value is None:
        return NOTHING
    return format(value, style or (",.0f" if 1e3 <= abs(value) < 1e9 else ".4g"))


def millilitres(volume: float | None) -> str:
    """Format a volume to at least three digits and one decimal, whether a brain's or a speck's."""
    decimals = 2 - math.floor(math.log10(volume)) if volume else 1
    return number(volume, f",.{max(decimals, 1)}f")


def rounded(value: Any) -> Any:
    """Return a float with seven digits, for a table, and anything else as it is."""
    return float(f"{value:.7g}") if isinstance(value, float) else value


def counted(count: int, noun: str) -> str:
    """Return a count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float | None, digits: int = 2) -> str:
    """Format a share of 1."""
    return NOTHING if share is None else f"{100 * share:.{digits}f} %"


def link(path: str) -> str:
    """Return a relative path as a URL."""
    return quote(os.fsencode(path))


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


if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **context: Any) -> str:
    """Return a page. Bytes of a file name that are not UTF-8 become question marks."""
    page = _environment().get_template(template).render(version=__version__, **context)
    return page.encode("utf-8", "replace").decode()


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "percent": percent,
        "counted": counted,
        "link": link,
    }
    return environment


def colour_table(table: LabelTable, viewer: str) -> str:
    """Return the file that names and colours the labels for itksnap, fsleyes or freeview."""
    line, *lines = {
        "itksnap": ['{number} {r} {g} {b} 1 1 1 "{name}"', '0 0 0 0 0 0 0 "Clear Label"'],
        "fsleyes": ["{number} {red:.5f} {green:.5f} {blue:.5f} {name}"],
        "freeview": ["{number} {word} {r} {g} {b} 0", "0 Unknown 0 0 0 0"],
    }[viewer]
    for label in table:
        name, (r, g, b) = printable(label.name).replace('"', "'"), label.colour
        fields = {"name": name, "word": "_".join(name.split()), "r": r, "g": g, "b": b}
        shares = {"red": r / 255, "green": g / 255, "blue": b / 255}
        lines.append(line.format(number=label.number, **fields, **shares))
    return "\n".join(lines) + "\n"
