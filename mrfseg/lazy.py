"""Names that a package imports only when they are used, which keeps start-up short."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(table: dict[str, str]) -> Callable[[str], Any]:
    """Return a module's `__getattr__` for a table of names and their "module:attribute"."""

    def look_up(name: str) -> Any:
        if name not in table:
            raise AttributeError(f"no such name: {name!r}")
        module, attribute = table[name].split(":")
        return getattr(import_module(module), attribute)

    return look_up
