"""Running many independent tasks: in this process, in workers or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mrfseg.jit.machine import usable_cpus
from mrfseg.settings.run import Running
from mrfseg.study.attempt import Failure, Outcome, attempt


def threads_each(running: Running, threads: int | None, tasks: int) -> int:
    """Return the threads for one task, such that jobs times threads fits the CPUs."""
    if running.scheduler:
        return threads or 1  # Dask gives a task one slot of a worker, which stands for one core
    share = usable_cpus() // _jobs(running, tasks)
    return min(threads or share, share)


def in_process(running: Running, tasks: int) -> bool:
    """Say whether this process does the work. With several tasks, a crash would cost the rest."""
    return tasks <= 1 and not running.scheduler


def execute(
    work: Callable[[Any], Outcome],
    tasks: Sequence[Any],
    running: Running,
    threads: int | None = None,
    notify: Callable[[str], None] = lambda _: None,
) -> Iterator[tuple[int, Outcome | Failure]]:
    """Yield each task's index with `work(task)` or its `Failure`, as they finish.

    `work` and the tasks must pickle, and hold absolute paths only. Settings within a task must
    leave their threads unset, or take them from `threads_each`. `notify` hears of long waits.
    """
    threads = threads_each(running, threads, len(tasks))
    if in_process(running, len(tasks)):
        for index, task in enumerate(tasks):
            yield index, attempt(work, task, threads, notify)
    elif running.scheduler:
        from mrfseg.study.cluster import on_cluster

        yield from on_cluster(work, tasks, running.scheduler, threads, notify)
    else:
        from mrfseg.study.workers import in_workers

        yield from in_workers(work, tasks, _jobs(running, len(tasks)), threads, notify)


def _jobs(running: Running, tasks: int) -> int:
    return max(1, min(running.jobs, usable_cpus(), tasks))
