"""Writing files so that none is ever seen half-written under its final name."""

import os
import signal
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from mrfseg.errors import InputError


class Superseded(InputError):
    """Another process began to write the same files."""


def prepare(folder: Path) -> None:
    """Create an output folder, and prove that it takes data before any work is done."""
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(4096))


def publish(files: Mapping[Path, bytes], make_way: Callable[[], None] = lambda: None) -> None:
    """Write all the files as hidden drafts, call `make_way`, then rename them in order.

    The last file names the set: drafts of it that a killed run left are removed first.
    """
    *_, last = files
    pattern, token = _draft_pattern(last), os.urandom(8).hex()
    drafts = {
        path: last.with_name(pattern.replace("*", f"{token}{n}")) for n, path in enumerate(files)
    }
    with _undisturbed(), _explained(last.parent):
        try:
            last.parent.mkdir(parents=True, exist_ok=True)
            clear_drafts(last)
            for path, content in files.items():
                with drafts[path].open("wb") as draft:
                    draft.write(content)
                    draft.flush()
                    os.fsync(draft.fileno())
            make_way()
            for path in files:
                drafts[path].replace(path)
        except FileNotFoundError as error:
            raise Superseded(f"{last}: another run is writing it; let that one finish") from error
        finally:
            for path in files:
                drafts[path].unlink(missing_ok=True)


def share(path: Path, content: bytes) -> None:
    """Write a file that other runs in the same folder write too. The latest wins."""
    with suppress(Superseded):
        publish({path: content})


def clear_drafts(last: Path) -> None:
    """Remove the drafts of the set of files that ends in `last`."""
    for draft in last.parent.glob(_draft_pattern(last)):
        draft.unlink(missing_ok=True)


def _draft_pattern(last: Path) -> str:
    return f".{zlib.crc32(os.fsencode(last.name)):08x}-*.draft"


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({error.strerror}); "
            "choose a writable folder with free space"
        ) from error


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends. Only the main thread can."""
    main = threading.current_thread() is threading.main_thread()
    held: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: held.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if main else ())
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for received in held:
            signal.raise_signal(received)
