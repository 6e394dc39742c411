"""Running one task so that whatever goes wrong becomes a message."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from mrfseg.errors import MrfsegError, UsageError
from mrfseg.threads import limit

Result = TypeVar("Result")

COMPILING = "Compiling for this machine. Later runs will start at once."


class Failure(NamedTuple):
    """Why a task has no result, and the exit status that this calls for."""

    message: str
    status: int = 1


def attempt(
    work: Callable[[Any], Result],
    task: Any,
    threads: int,
    notify: Callable[[str], None] = lambda _: None,
) -> Result | Failure:
    """Return `work(task)`, computed on at most `threads` threads, or why it failed."""
    from mrfseg.jit import announce_compiling

    try:
        with limit(threads), announce_compiling(lambda: notify(COMPILING)):
            return work(task)
    except Exception as error:
        return explain(error)


def explain(error: Exception) -> Failure:
    """Put an exception into words for the user."""
    if os.environ.get("MRFSEG_TRACEBACK"):
        raise error
    if isinstance(error, MrfsegError):
        return Failure(str(error), 2 if isinstance(error, UsageError) else 1)
    if isinstance(error, MemoryError):
        return Failure("out of memory; use fewer --jobs, or a machine with more")
    cause = str(error).strip().partition("\n")[0]
    return Failure(
        f"unexpected {type(error).__name__}: {cause}; set MRFSEG_TRACEBACK=1 to see where"
    )
