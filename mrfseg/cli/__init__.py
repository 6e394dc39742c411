"""The commands. Each module imports what it needs inside its command, so `--help` is quick."""

from typing import Any

import click

from mrfseg import __version__
from mrfseg.cli.atlas import atlas
from mrfseg.cli.bids import bids
from mrfseg.cli.compare import compare
from mrfseg.cli.compile import compile_kernels
from mrfseg.cli.evaluate import evaluate
from mrfseg.cli.phantom import phantom
from mrfseg.cli.segment import segment
from mrfseg.cli.terminal import print_error
from mrfseg.study.attempt import explain


class _Commands(click.Group):
    """Turns every error into a line on standard error and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, BrokenPipeError):
            raise
        except click.UsageError as error:
            command = (error.ctx or ctx).command_path
            print_error(f"{error.format_message()} See '{command} --help'.")
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)
        except Exception as error:
            failure = explain(error)
            print_error(failure.message)
            ctx.exit(failure.status)


@click.group(
    "mrfseg",
    cls=_Commands,
    commands=[segment, compare, evaluate, phantom, bids, atlas, compile_kernels],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def main() -> None:
    """Segment brain MRI by minimising Markov random field energies."""
