"""One pool of threads for the kernels, which release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from mrfseg.jit.machine import usable_cpus

Made = TypeVar("Made")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def limit(threads: int | None) -> Iterator[None]:
    """Let `parallel` use at most `threads` threads; None leaves the limit as it is."""
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the pool of one process: a forked child inherits no threads."""
    return ThreadPoolExecutor(usable_cpus(), thread_name_prefix="mrfseg")


def parallel(work: Callable[..., Made], tasks: Iterable[tuple[Any, ...]]) -> list[Made]:
    """Return `work(*task)` for each task, in order. `work` must not call `parallel` itself."""
    queue = list(enumerate(tasks))[::-1]
    results: list[Any] = [None] * len(queue)

    def drain() -> None:
        try:
            while True:
                try:
                    index, task = queue.pop()
                except IndexError:
                    return
                results[index] = work(*task)
        finally:
            queue.clear()  # after an error or Ctrl-C, the other threads stop too

    threads = min(_limit.get() or usable_cpus(), usable_cpus(), len(queue))
    helpers = [_pool(os.getpid()).submit(drain) for _ in range(threads - 1)]
    drain()
    for helper in helpers:
        helper.result()
    return results


def spans(count: int, size: int = 1 << 16) -> list[tuple[int, int]]:
    """Cut `range(count)` into (start, stop) tasks that do not depend on the thread count."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]
