"""How an option is declared. The command line, TOML files and reports all derive from this."""

import os
import types
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Self, get_args

from mrfseg.errors import UsageError

POSITIVE = (1, 10**18)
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
    within: tuple[float, float] = (0, 10**18),
    metavar: str | None = None,
    path: bool = False,
    named: bool = False,
    needs: tuple[str, str] | None = None,
) -> Any:
    """Declare a field of an `Options` class.

    `within` bounds a number, ends included. A `path` that is `named` may be NAME=FILE. `needs` is
    the choice of model or solver without which the option does nothing.
    """
    metadata = {"help": help, "choices": choices, "within": within, "metavar": metavar}
    return field(
        default=default, metadata=metadata | {"path": path, "named": named, "needs": needs}
    )


def kinds(annotation: Any) -> tuple[Any, ...]:
    """Return the types that an annotation admits."""
    return get_args(annotation) if isinstance(annotation, types.UnionType) else (annotation,)


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options, checked on creation."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            object.__setattr__(self, declared.name, checked(declared, getattr(self, declared.name)))

    @classmethod
    def of(cls, also: Iterable[str] = (), /, **values: Any) -> Self:
        """Return an instance, or suggest the option, or one of `also`, that a name may mean."""
        known = [declared.name for declared in fields(cls)]
        for name in values.keys() - known:
            nearest = get_close_matches(name, [*known, *also], n=1)
            raise UsageError(f"unknown option {name!r}" + "".join(f"; try {n!r}" for n in nearest))
        return cls(**values)

    def filled(self, **defaults: Any) -> Self:
        """Return these options with those values wherever the user gave none."""
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def refuse_idle(
        self, choices: Mapping[str, Sequence[str]], spared: Collection[str] = ()
    ) -> None:
        """Raise if an option is set that none of the chosen models and solvers would heed."""
        for declared in fields(self):
            kind, needed = declared.metadata["needs"] or (None, None)
            idle = kind and needed not in choices[kind] and declared.name not in spared
            if idle and getattr(self, declared.name) != declared.default:
                flag = declared.name.replace("_", "-")
                raise UsageError(f"{flag} is for the {needed} {kind}; choose that, or leave it out")


def checked(declared: Field[Any], value: Any) -> Any:
    """Return a value as the type that its option declares, if the option admits it."""
    name, admitted = declared.name.replace("_", "-"), kinds(declared.type)
    if value is not None or types.NoneType not in admitted:
        value = _convert(name, value, admitted)
        _check(name, value, declared.metadata)
    return value


def _convert(name: str, value: Any, admitted: tuple[Any, ...]) -> Any:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    scalars = [kind for kind in admitted if kind in _ACCEPTS]
    for kind in scalars:
        if isinstance(value, _ACCEPTS[kind][0]) and isinstance(value, bool) == (kind is bool):
            return value if isinstance(value, int) and abs(value) > 2**128 else kind(value)
    if not scalars:
        return value
    expected = " or ".join(_ACCEPTS[kind][1] for kind in scalars)
    raise UsageError(f"{name} must be {expected}, not {value!r}")


def _check(name: str, value: Any, metadata: Any) -> None:
    choices, (low, high) = metadata["choices"], metadata["within"]
    if choices and value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")
    if isinstance(value, int | float) and not low <= value <= high:
        raise UsageError(f"{name} must be between {low:g} and {high:g}, not {value}")
