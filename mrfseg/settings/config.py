"""Options from a TOML file."""

import tomllib
from collections.abc import Collection, Sequence
from dataclasses import Field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_origin

from mrfseg.errors import UsageError
from mrfseg.settings.method import ATLASES, Settings
from mrfseg.settings.option import Options, checked
from mrfseg.settings.run import Inputs, Outputs, Running, split_name

GROUPS = (Inputs, Settings, Outputs, Running)


def load(path: str | Path, groups: Sequence[type[Options]] = GROUPS) -> dict[str, Any]:
    """Return a file's options by field name. Its relative paths start from its own folder."""
    declared = {field.name: field for group in groups for field in fields(group)}
    values: dict[str, Any] = {}
    try:
        for key, value in tomllib.loads(Path(path).read_text("utf-8-sig")).items():
            name = key.replace("-", "_")
            if name.startswith("no_") and name[3:] in declared and isinstance(value, bool):
                name, value = name[3:], not value
            if name not in declared:
                raise UsageError(_unknown(key, value, list(declared)))
            if name in values:
                raise UsageError(f"{key} is set twice; remove one")
            values[name] = _value(declared[name], value, Path(path).absolute().parent)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}); check --config") from error
    except UnicodeError as error:
        raise UsageError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f'{path}: {error}; write lines like solver = "iceps"') from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    return values


def spared(stored: Collection[str], given: Collection[str]) -> set[str]:
    """Return a file's options that may go unheeded, as the caller chose the model or solver."""
    return {*stored} - {*given} if {"model", "solver", "models", "solvers"} & {*given} else set()


def _unknown(key: str, value: Any, names: list[str]) -> str:
    nearest = get_close_matches(key.lower(), [name.replace("_", "-") for name in names], n=1)
    if nearest:
        return f"unknown option {key!r}; did you mean {nearest[0]!r}?"
    if isinstance(value, dict):
        return f"options stand at the top of the file; remove the line [{key}]"
    return f"unknown option {key!r}; --help lists those of this command"


def _value(field: Field[Any], value: Any, folder: Path) -> Any:
    """Return a value in the form that the command line gives it."""
    path, named = field.metadata["path"], field.metadata["named"]
    if field.name == "atlas" and str(value).lower() in ATLASES:
        return checked(field, value)
    if isinstance(value, str) and field.metadata["choices"]:
        value = value.lower()
    if get_origin(field.type) is not tuple:
        return _anchor(field, value, folder) if path else checked(field, value)
    if isinstance(value, dict) and named:
        value = [f"{name}={file}" for name, file in value.items()]
    items = value if isinstance(value, list) else [value]
    return tuple(_anchor(field, item, folder) if path else item for item in items)


def _anchor(field: Field[Any], text: Any, folder: Path) -> str:
    if not isinstance(text, str) or not text:
        raise UsageError(f"{field.name} must be a path in quotes, not {text!r}")
    name, file = split_name(text) if field.metadata["named"] else ("", text)
    if not file.startswith("{dir}"):
        file = str(folder / Path(file).expanduser())
    return f"{name}={file}" if name else file
