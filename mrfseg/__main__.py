"""The `mrfseg` program: the commands, and what only a process of their own may do."""

import gc
import os
import signal
import sys
from multiprocessing import active_children
from types import FrameType

# Our own pool does all the threading, within --threads. Workers inherit these.
LIBRARY_THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def run() -> None:
    """Run a command, and exit."""
    os.environ.update(dict.fromkeys(LIBRARY_THREADS, "1"))
    signal.signal(signal.SIGINT, _interrupt)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # imports make many objects and little garbage
    sys.meta_path.insert(0, _PydicomOnDemand())

    from mrfseg.cli import main

    try:
        main(prog_name="mrfseg")
    finally:
        gc.freeze()  # which spares shutdown a search through all of numba


class _PydicomOnDemand:
    """Hides pydicom until DICOM is read. nibabel would spend 0.1 s on importing it."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pydicom" and "mrfseg.image.formats.dicom" not in sys.modules:
            raise ModuleNotFoundError(name=name)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Exit at once. An exception would be lost or disguised inside the compiler or an import.

    Nothing is left to clean up: the store puts the signal off while it writes.
    """
    for worker in active_children():
        worker.terminate()
        worker.join()
    show_cursor = b"\x1b[?25h\n" if sys.stderr.isatty() else b""
    os.write(sys.stderr.fileno(), show_cursor + b"Interrupted.\n")
    os._exit(130)


if __name__ == "__main__":
    run()
