"""The one door to the page templates, which escapes all that it is given."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from mrfseg import __version__
from mrfseg.report.text import number, percent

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
        "link": lambda path: quote(os.fsencode(path)),
    }
    return environment
