"""Print the command reference. `make docs` writes it to commands.md."""

import inspect
import re

import click

from mrfseg.cli import main
from mrfseg.cli.options import sections

HEAD = """\
# Commands

`make docs` generates this page from the options' declarations. Each switch also has a form with
`--no-`, which overrides a config file.
"""


def reference():
    root = click.Context(main, info_name="mrfseg", **main.context_settings)
    parts = [HEAD]
    described = {}  # each table, and the first command that has it
    for name, command in main.commands.items():
        context = click.Context(command, root, name)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        parts += [f"## {name}\n", f"    {usage}\n", prose(command.help)]
        for heading, records in sections(command, context).items():
            rows = "".join(row(*record) for record in records if "--help" not in record[0])
            first = described.setdefault(rows, name)
            if rows and first != name and len(records) > 2:
                parts.append(f"{heading}: as for [{first}](#{first}).\n")
            elif rows:
                parts.append(f"| {heading} | |\n|---|---|\n{rows}")
    return "\n".join(parts)


def prose(text):
    """Return a command's help, with click's unwrapped paragraphs as code."""
    paragraphs = inspect.cleandoc(text).split("\n\n")
    return (
        "\n\n".join(re.sub("\n", "\n    ", p)[2:] if p[0] == "\b" else p for p in paragraphs) + "\n"
    )


def row(usage, text):
    usage = re.sub(r" / --no-\S+", "", usage)
    return "| `{}` | {} |\n".format(*(cell.replace("|", "\\|") for cell in (usage, text)))


if __name__ == "__main__":
    print(reference(), end="")
