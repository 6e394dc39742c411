"""Tasks on a Dask cluster whose workers see the same files."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from mrfseg import __version__
from mrfseg.errors import InputError, UsageError
from mrfseg.study.attempt import Failure, Outcome, attempt


def on_cluster(
    work: Callable[[Any], Outcome],
    tasks: Sequence[Any],
    address: str,
    threads: int,
    notify: Callable[[str], None],
) -> Iterator[tuple[int, Outcome | Failure]]:
    """Yield indices and outcomes. Dask runs a lost worker's tasks again, even done ones."""
    try:
        import distributed
    except ImportError as error:
        raise UsageError(
            "--scheduler needs Dask; install it with pip install 'dask[distributed]'"
        ) from error
    for logger in ("distributed", "distributed.client"):  # what is lost is reported below
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"--scheduler must be like tcp://HOST:PORT, not {address!r}") from error
    except OSError as error:
        raise InputError(
            f"{address}: no Dask scheduler answers; start one with `dask scheduler`"
        ) from error

    version = __version__

    def guarded(payload: bytes) -> Any:
        """Compare versions first. Dask sends this function whole, so any mrfseg can run it."""
        import mrfseg

        if mrfseg.__version__ != version:
            return (
                f"a worker has mrfseg {mrfseg.__version__}, not {version}; install this one there"
            )
        return pickle.loads(payload)()

    with client:
        if not client.nthreads():
            notify(f"Waiting for a worker to join {address}.")
        futures = {
            client.submit(
                guarded, pickle.dumps(partial(attempt, work, task, threads)), pure=False
            ): index
            for index, task in enumerate(tasks)
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
                outcome = Failure(outcome) if isinstance(outcome, str) else outcome
            except distributed.KilledWorker:
                outcome = Failure("every worker that took it died; give the workers more memory")
            except Exception as error:
                outcome = Failure(
                    f"the cluster dropped it ({type(error).__name__}); check that the scheduler "
                    "is up and its workers have this mrfseg, then use --resume"
                )
            yield futures.pop(future), outcome
