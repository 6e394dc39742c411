"""What commands say while they work. Results go to standard output, all else to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def console() -> "Console":
    """Return a console for results."""
    from rich.console import Console

    return Console(highlight=False)


def print_note(text: str) -> None:
    """Print a line on standard error, without the control characters that a name may hold."""
    line = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    print(line, file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    """Print an error."""
    print_note(f"Error: {message}")


def notifier(quiet: bool) -> Callable[[str], None]:
    """Return a function that prints each different note once."""
    return (lambda _: None) if quiet else cache(print_note)


@contextmanager
def progress_bar(total: int | None, quiet: bool) -> Iterator[Callable[..., None]]:
    """Yield `update(description=..., advance=...)`, which draws only on a terminal."""
    if quiet or not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich import progress
    from rich.console import Console

    columns = [progress.BarColumn(), progress.TimeElapsedColumn()]
    columns += [progress.MofNCompleteColumn()] if total else []
    with progress.Progress(
        *columns,
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda **change: bar.update(task, **change)
