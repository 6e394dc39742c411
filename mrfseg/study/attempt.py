"""Running one task so that whatever goes wrong becomes a message."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from mrfseg.errors import MrfsegError, UsageError
from mrfseg.jit.threads import limit
from mrfseg.study.store import InTheWay

Outcome = TypeVar("Outcome")

COMPILING = "Compiling for this machine. Later runs will start at once."
UNSAFE = "Compiling, as every run will while others can write to {}; see chmod go-w."


class Failure(NamedTuple):
    """Why a task has no result, and the exit status that this calls for."""

    message: str
    status: int = 1
    refused: bool = False  # a file was in the way, which is no fault of the scan


def attempt(
    work: Callable[[Any], Outcome],
    task: Any,
    threads: int,
    notify: Callable[[str], None] = lambda _: None,
) -> Outcome | Failure:
    """Return `work(task)`, computed on at most `threads` threads, or why it failed."""
    from mrfseg.jit.cache import cache_folder, open_to_strangers
    from mrfseg.jit.kernels import announce_compiling

    def announce() -> None:
        notify(UNSAFE.format(cache_folder()) if open_to_strangers(cache_folder()) else COMPILING)

    try:
        with limit(threads), announce_compiling(announce):
            return work(task)
    except Exception as error:
        return explain(error)


def explain(error: Exception) -> Failure:
    """Put an exception into words for the user."""
    if os.environ.get("MRFSEG_TRACEBACK"):
        raise error
    if isinstance(error, MrfsegError):
        return Failure(
            str(error), 2 if isinstance(error, UsageError) else 1, isinstance(error, InTheWay)
        )
    if isinstance(error, MemoryError):
        return Failure("out of memory; use fewer --jobs, or a machine with more")
    cause = str(error).strip().partition("\n")[0]
    return Failure(
        f"unexpected {type(error).__name__}: {cause}; set MRFSEG_TRACEBACK=1 to see where"
    )
