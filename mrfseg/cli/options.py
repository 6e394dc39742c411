"""Command-line options, derived from the dataclasses in `mrfseg.settings`.

@click.command(cls=Command)
@options(Settings, Running, without=["solver"])
def command(**given):
    settings, running = gather(given, Settings, Running)
"""

from collections.abc import Callable, Collection
from dataclasses import Field, fields
from itertools import groupby
from typing import Any, get_origin

import click

from mrfseg.errors import UsageError
from mrfseg.settings import config
from mrfseg.settings.compare import Comparing
from mrfseg.settings.method import ModelSettings, Settings, SolverSettings, TissueSettings
from mrfseg.settings.option import Options, kinds
from mrfseg.settings.run import Inputs, Outputs, Running

_SHORT = {"output": "-o", "jobs": "-j", "quiet": "-q"}
_HEADINGS = {  # an option stands under the first of these that declares it
    Inputs: "Inputs",
    TissueSettings: "Classes",
    ModelSettings: "Energy",
    SolverSettings: "Solver",
    Settings: "Inputs",
    Outputs: "Outputs",
    Running: "Running",
}
_SECTIONS = ["Options", *dict.fromkeys(_HEADINGS.values())]


class Command(click.Command):
    """A command whose help lists its options in sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, records in sections(self, ctx).items():
            with formatter.section(heading):
                formatter.write_dl(records)


def sections(command: click.Command, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
    """Return the usage and help of each option, by section."""
    shown = [param for param in command.get_params(ctx) if isinstance(param, click.Option)]
    shown.sort(key=lambda param: _SECTIONS.index(_heading(param)))
    return {
        heading: [record for param in params if (record := param.get_help_record(ctx))]
        for heading, params in groupby(shown, _heading)
    }


class _Derived(click.Option):
    """An option that is None unless given, so that a config file can supply it."""

    def __init__(self, declarations: list[str], field: Field[Any], **attributes: Any) -> None:
        super().__init__(declarations, **attributes)
        homes = (
            heading
            for group, heading in _HEADINGS.items()
            if any(declared.metadata == field.metadata for declared in fields(group))
        )
        self.heading = next(homes, "Options")


class _CountOrWord(click.ParamType):
    name = "text"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return int(value) if str(value).removeprefix("-").isdecimal() else value


def options(*groups: type[Options], without: Collection[str] = ()) -> Callable[[Any], Any]:
    """Give a command an option for each field of `groups`, and --config."""

    def decorate(command: Any) -> Any:
        command = click.option(
            "--config", type=click.Path(), metavar="FILE.toml",
            help="Read any of these options from a file. The command line wins.",
        )(command)  # fmt: skip
        for field in reversed([field for group in groups for field in fields(group)]):
            if field.name not in without:
                command = _option(field)(command)
        return command

    return decorate


def gather(given: dict[str, Any], *groups: type[Options]) -> list[Any]:
    """Return an instance of each group, from the command line over the config file."""
    stored = {} if given["config"] is None else config.load(given["config"], groups)
    if foreign := [name.replace("_", "-") for name in stored if name not in given]:
        raise UsageError(f"{given['config']}: this command takes no {foreign[0]}; remove that line")
    given = {name: value for name, value in given.items() if value is not None and value != ()}
    values = stored | given
    made: list[Any] = [
        group(**{field.name: values[field.name] for field in fields(group) if field.name in values})
        for group in groups
    ]
    for settings in (each for each in made if isinstance(each, Settings)):
        choices = made[0].choices(settings) if isinstance(made[0], Comparing) else settings.choices
        settings.refuse_idle(choices, config.spared(stored, given))
    return made


def _option(field: Field[Any]) -> Callable[[Any], Any]:
    flag, text = field.name.replace("_", "-"), field.metadata["help"]
    if needs := field.metadata["needs"]:
        text = f"({needs[1]}) {text}"
    repeated = get_origin(field.type) is tuple
    names = [_SHORT[field.name]] if field.name in _SHORT else []
    if field.type is bool:
        names.append(f"--{flag}/--no-{flag}")
        attributes = {"help": f"{text} Default: on." if field.default else text, "default": None}
    else:
        names.append(f"--{flag}")
        text += " May be repeated." if repeated else ""
        text += "" if field.default in (None, ()) else f" Default: {field.default}."
        kind, metavar = _type(field)
        metavar = field.metadata["metavar"] or metavar
        attributes = {"help": text, "type": kind, "metavar": metavar, "multiple": repeated}
    return click.option(*names, cls=_Derived, field=field, **attributes)


def _type(field: Field[Any]) -> tuple[Any, str | None]:
    """Return what parses and completes a value, and what stands for it in the help."""
    admitted = kinds(field.type)
    if choices := field.metadata["choices"]:
        return click.Choice(choices, case_sensitive=False), "|".join(map(str, choices))
    if field.metadata["path"]:
        return click.Path(readable=False), "FILE"
    if int in admitted:
        return _CountOrWord() if str in admitted else int, "N"
    return (float, "X") if float in admitted else (str, None)


def _heading(param: click.Parameter) -> str:
    return param.heading if isinstance(param, _Derived) else "Options"
