"""The one way in which files are written: whole or not at all, and never over the user's.

Files that are written together form an entry. Before any of them gets its name, a receipt with
their checksums is put in the hidden folder `.mrfseg` beside them. So at every moment, even after a
kill, a file is mrfseg's and unchanged if and only if a receipt lists its bytes.
"""

import hashlib
import json
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mrfseg.errors import InputError

HIDDEN = ".mrfseg"


class InTheWay(InputError):
    """A file stands where another would go, and the user has not said to replace it."""


class Superseded(InputError):
    """Another process began to write the same files."""


def digest(content: bytes | Path) -> str | None:
    """Return the SHA-256 of some bytes or of a file, or None if there is no file to read."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with suppress(OSError):
        if content.is_file():
            with content.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


@dataclass(frozen=True)
class Entry:
    """Files that are written together. Their names are relative to the folder."""

    folder: Path
    name: str  # of the last file, whose presence says that the others are whole

    @property
    def path(self) -> Path:
        """Return the last file."""
        return self.folder / self.name

    def recorded(self) -> set[tuple[str, str]]:
        """Return the name and checksum of each file that mrfseg wrote."""
        found = set()
        for receipt in self._desk.glob("*.receipt"):
            with suppress(OSError, ValueError):  # another run has just removed it
                found |= set(json.loads(receipt.read_bytes()).items())
        return found

    def is_ours(self, name: str) -> bool:
        """Return whether a file holds just what mrfseg wrote there."""
        seen = None
        while (found := digest(self.folder / name)) != seen:  # another run may be replacing it
            if (name, found) in self.recorded():
                return True
            seen = found
        return False

    def check(self, names: Iterable[str], overwrite: bool) -> None:
        """Raise unless writing these files would lose nothing, or the user allows that."""
        for name in names:
            path = self.folder / name
            if path.is_dir():
                raise InTheWay(f"{path}: is a folder; move it away or choose another -o")
            empty = path.is_file() and not path.stat().st_size
            if os.path.lexists(path) and not (overwrite or empty or self.is_ours(name)):
                why = "there is no record that"
                why = "has changed since" if name in dict(self.recorded()) else why
                raise InTheWay(
                    f"{path}: {why} mrfseg wrote it; move it away, choose another -o, "
                    "or add --overwrite to replace it"
                )

    def publish(
        self,
        files: Mapping[str, bytes],
        overwrite: bool,
        guard: Callable[[], None] = lambda: None,
        keep: Collection[str] = (),
    ) -> None:
        """Write the files, and remove those of our earlier ones that are not among them or `keep`.

        `guard` may still object, once the drafts are ready.
        """
        digests = {name: digest(content) for name, content in files.items()}
        token = os.urandom(8).hex()
        drafts = {name: self._desk / f"{token}-{n}.draft" for n, name in enumerate(files)}
        with _undisturbed(), _explained(self.folder):
            try:
                earlier = self.tidy()
                self._desk.mkdir(parents=True, exist_ok=True)
                for name, content in files.items():
                    _write(drafts[name], content)
                guard()
                self.check((n for n in files if digest(self.folder / n) != digests[n]), overwrite)
                self._record(digests)
                if not all(draft.exists() for draft in drafts.values()):
                    raise FileNotFoundError
                if len(files) > 1:  # an old last file must never stand beside new others
                    self.path.unlink(missing_ok=True)
                self._remove(dict(self.recorded()).keys() - {*files, *keep})
                for name in sorted(files, key=lambda name: name == self.name):
                    (self.folder / name).parent.mkdir(exist_ok=True)
                    drafts[name].replace(self.folder / name)
                for receipt in earlier:
                    receipt.unlink(missing_ok=True)
            except FileNotFoundError as error:
                raise Superseded(
                    f"{self.path}: another run is writing it; let that one finish"
                ) from error
            finally:
                for draft in drafts.values():
                    draft.unlink(missing_ok=True)

    def share(self, content: bytes, overwrite: bool) -> None:
        """Write a lone file that other runs in the same folder write too. The latest wins."""
        with suppress(Superseded):
            self.publish({self.name: content}, overwrite)

    def adopt(self, names: Iterable[str]) -> None:
        """Record files as mrfseg's that are known to be so by other means."""
        with _explained(self.folder):
            self._desk.mkdir(parents=True, exist_ok=True)
            self._record({name: digest(self.folder / name) for name in names})

    def withdraw(self) -> None:
        """Remove the files, but for any that are not just as mrfseg wrote them."""
        receipts = self.tidy()
        self._remove(dict(self.recorded()))
        with suppress(OSError):
            for receipt in receipts:
                receipt.unlink()
            self._desk.rmdir()

    def tidy(self) -> list[Path]:
        """Remove the drafts of other runs, killed or overtaken, and return the receipts before."""
        receipts = list(self._desk.glob("*.receipt"))
        for draft in self._desk.glob("*.draft"):
            draft.unlink(missing_ok=True)
        return receipts

    @property
    def _desk(self) -> Path:
        """Return the folder of this entry's drafts and receipts: no listing grows with a study."""
        return self.folder / HIDDEN / hashlib.sha256(os.fsencode(self.name)).hexdigest()[:16]

    def _record(self, digests: Mapping[str, str | None]) -> None:
        draft = self._desk / f"{os.urandom(8).hex()}.draft"
        try:
            _write(draft, json.dumps(digests).encode())
            draft.replace(draft.with_suffix(".receipt"))
        finally:
            draft.unlink(missing_ok=True)

    def _remove(self, names: Iterable[str]) -> None:
        for name in filter(self.is_ours, names):
            (self.folder / name).unlink(missing_ok=True)


def write_new(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    """Write files that cannot be resumed, so that any in the way need `overwrite`."""
    refuse_existing(folder, [] if overwrite else files, "add --overwrite to replace it")
    Entry(folder, list(files)[-1]).publish(files, overwrite)


def refuse_existing(
    folder: Path,
    names: Iterable[str],
    remedy: str = "add --resume to keep or --overwrite to replace it",
) -> None:
    """Raise if any of the files exists, whoever wrote it."""
    for path in (folder / name for name in names):
        if os.path.lexists(path):
            raise InTheWay(f"{path}: exists; {remedy}")


def prepare(folder: Path, mode: int = 0o777) -> None:
    """Create an output folder, and prove that it takes data before any work is done."""
    with _explained(folder):
        folder.mkdir(mode, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(4096))


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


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
