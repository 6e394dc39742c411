"""How an option is declared. The command line, TOML files and reports all derive from this."""

import math
import types
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, get_args

from mrfseg.errors import UsageError

_ACCEPTS: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
}


def option(
    default: Any,
    help: str,
    *,
    choices: Sequence[Any] = (),
    within: tuple[float, float] = (0, math.inf),
    metavar: str | None = None,
) -> Any:
    """Declare a field of an `Options` class. `within` bounds a number, ends included."""
    metadata = {"help": help, "choices": choices, "within": within, "metavar": metavar}
    return field(default=default, metadata=metadata)


def kinds(annotation: Any) -> tuple[Any, ...]:
    """Return the types that an annotation admits."""
    return get_args(annotation) if isinstance(annotation, types.UnionType) else (annotation,)


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options, checked on creation."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            object.__setattr__(self, declared.name, checked(declared, getattr(self, declared.name)))


def checked(declared: Field[Any], value: Any) -> Any:
    """Return a value as the type that its option declares, if the option admits it."""
    name, admitted = declared.name.replace("_", "-"), kinds(declared.type)
    if value is not None or types.NoneType not in admitted:
        value = _convert(name, value, admitted)
        _check(name, value, declared.metadata)
    return value


def _convert(name: str, value: Any, admitted: tuple[Any, ...]) -> Any:
    scalars = [kind for kind in admitted if kind in _ACCEPTS]
    for kind in scalars:
        if isinstance(value, _ACCEPTS[kind][0]) and isinstance(value, bool) == (kind is bool):
            return kind(value)
    if not scalars:
        return value
    expected = " or ".join(_ACCEPTS[kind][1] for kind in scalars)
    raise UsageError(f"{name} must be {expected}, not {value!r}")


def _check(name: str, value: Any, metadata: Any) -> None:
    choices, (low, high) = metadata["choices"], metadata["within"]
    if choices and value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")
    if isinstance(value, int | float) and not (low <= value <= high and math.isfinite(value)):
        allowed = f"at least {low}" if math.isinf(high) else f"between {low} and {high}"
        raise UsageError(f"{name} must be {allowed}, not {value}")
