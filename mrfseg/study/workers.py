"""Worker processes that stay warm between tasks, and whose death costs one task.

The standard library's pools fail every pending task when one worker dies, or wait for ever.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from mrfseg.study.attempt import Failure, Outcome, attempt


class _Notice(NamedTuple):
    text: str


class _Worker:
    """A process that takes one task at a time."""

    def __init__(self, work: Callable[[Any], Any], threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(work, threads, theirs), daemon=True)
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # inherited: Ctrl-C is for us
        self.process.start()
        signal.signal(signal.SIGINT, handler)
        theirs.close()
        self.index = -1

    def give(self, index: int, task: Any) -> None:
        self.index = index
        with suppress(OSError):  # it has died, as `receive` will say
            self.pipe.send(task)

    def receive(self) -> Any:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.stop()
            code = self.process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            return Failure(
                f"its worker died ({cause}), perhaps for lack of memory; "
                "try again with --resume and fewer --jobs"
            )

    def stop(self) -> None:
        self.process.terminate()
        self.process.join()
        self.pipe.close()


def in_workers(
    work: Callable[[Any], Outcome],
    tasks: Sequence[Any],
    jobs: int,
    threads: int,
    notify: Callable[[str], None],
) -> Iterator[tuple[int, Outcome | Failure]]:
    """Yield each task's index and outcome, from `jobs` processes."""
    waiting = list(enumerate(tasks))[::-1]
    busy: dict[Any, _Worker] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                worker = _Worker(work, threads)
                busy[worker.pipe] = worker
                worker.give(*waiting.pop())
            for pipe in wait(list(busy)):
                worker = busy[pipe]
                index, outcome = worker.index, worker.receive()
                if isinstance(outcome, _Notice):
                    notify(outcome.text)
                    continue
                if waiting and worker.process.is_alive():
                    worker.give(*waiting.pop())
                else:
                    busy.pop(pipe).stop()
                yield index, outcome
    finally:
        for worker in busy.values():
            worker.stop()


def _serve(work: Callable[[Any], Any], threads: int, pipe: Connection) -> None:
    threading.Thread(target=_follow_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # the parent is gone
        while True:
            pipe.send(attempt(work, pipe.recv(), threads, lambda text: pipe.send(_Notice(text))))
            gc.collect()  # a cycle that holds a scan would otherwise outlive many tasks
            gc.freeze()


def _follow_parent() -> None:
    """End this worker when its parent ends, however that came about."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
