"""A result in the store: whose it is, whether it is up to date, and replacing it.

A result's last file is a JSON record. It names its image by content, so a study can move, and it
lists its files' checksums, so it is recognised even where the store's receipts were left behind.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrfseg import __version__
from mrfseg.errors import InputError
from mrfseg.image.names import parts
from mrfseg.report.records import Record
from mrfseg.settings.run import Running
from mrfseg.study.store import Entry, InTheWay, digest, refuse_existing

FORMAT = 2  # raised when a key is removed or changes its meaning


def checksum(value: Any) -> str | None:
    """Return the checksum of anything that JSON can hold."""
    return digest(json.dumps(value, sort_keys=True).encode())


def contents(image: Path) -> list[str]:
    """Return the checksums of the files that hold an image, or none if it cannot be read."""
    try:
        return [found for path in parts(image) if (found := digest(path))]
    except OSError:  # reading the image will say why
        return []


def read_record(path: Path) -> Record | None:
    """Return the record in a file, unless it is absent, damaged or another tool's."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    match record:
        case {"format": int(number), "version": str(version), "checksum": _} if number > FORMAT:
            raise InTheWay(
                f"{path}: has format {number}, from mrfseg {version}, and this mrfseg reads up to "
                f"format {FORMAT}; upgrade mrfseg or choose another -o"
            )
        case {"format": int(), "inputs": {"image": str()}, "checksum": str()}:
            return record
    return None


@dataclass(frozen=True)
class Result:
    """The place of one image's result."""

    entry: Entry
    image: Path
    source: str | None  # the checksum of the image
    request: str | None  # and of all that decides the result's files
    running: Running
    protected: frozenset[str] = frozenset()  # the names in its folder that are inputs
    # Says whether a record without a `source` is of this image, and has its files adopted.
    upgrade: Callable[[Record | None], bool] = lambda _: False

    def current(self) -> Record | None:
        """Return the record if the result is to be kept. Raise if it may not be made either."""
        entry, record = self.entry, self._earlier([self.entry.name])
        files = record.get("sha256", {}) if record else {}
        if record and not entry.recorded() and record.get("seal") == _seal(record):
            entry.adopt([*(n for n in files if digest(entry.folder / n) == files[n]), entry.name])
        same = bool(record and record["checksum"] == self.request)
        whole = same and all(digest(entry.folder / name) == files[name] for name in files)
        if self.running.resume and whole and entry.is_ours(entry.name):
            entry.tidy()
            return record
        entry.check([*(files if same else []), entry.name], self.running.overwrite)
        return None

    def write(self, record: Record, files: Mapping[str, bytes]) -> Record:
        """Store the result, and return its record as stored."""
        record = {"format": FORMAT, "version": __version__} | record
        record |= {"source": self.source, "checksum": self.request}
        record["sha256"] = {name: digest(content) for name, content in files.items()}
        record["seal"] = _seal(record)
        files = {**files, self.entry.name: f"{json.dumps(record, indent=2)}\n".encode()}

        def guard() -> None:  # another result may have come while this one was being made
            self._earlier(list(files))

        self.entry.publish(files, self.running.overwrite, guard, keep=self.protected)
        return record

    def _earlier(self, names: list[str]) -> Record | None:
        """Return the record that is there, if the user's options let these files replace it."""
        path, overwrite = self.entry.path, self.running.overwrite
        for name in self.protected.intersection(names):
            raise InputError(
                f"{self.entry.folder / name}: is an input, and would be replaced; choose another -o"
            )
        try:
            record = read_record(path)
        except InTheWay:
            if overwrite:
                return None
            raise
        if not (overwrite or self.running.resume):
            refuse_existing(self.entry.folder, names)
        upgraded = not (record and "source" in record) and self.upgrade(record)
        if record and not (overwrite or upgraded):
            made_from = record["inputs"]["image"]
            if made_from != str(self.image) and record.get("source") != self.source:
                raise InTheWay(
                    f"{path}: was made from {made_from}; add --overwrite or choose another -o"
                )
        return record


def _seal(record: Record) -> str | None:
    return checksum({key: value for key, value in record.items() if key != "seal"})
