"""`mrfseg compile`."""

import click

from mrfseg.cli.options import Command


@click.command("compile", cls=Command)
def compile_kernels() -> None:
    """Compile every kernel ahead, as for a container image."""
