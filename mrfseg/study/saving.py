"""The result of `mrfseg.segment`, which shows itself, and saves itself as the command would."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

from mrfseg.errors import UsageError
from mrfseg.image.names import absolute
from mrfseg.pipeline.assemble import Segmentation
from mrfseg.report.figures import synopsis
from mrfseg.report.methods import methods
from mrfseg.report.pictures import as_url, thumbnail
from mrfseg.report.records import Record, record, volume_rows
from mrfseg.settings.method import Settings
from mrfseg.settings.run import Inputs, Outputs, Running
from mrfseg.study.job import result_of, write
from mrfseg.study.plan import plan
from mrfseg.study.results import contents
from mrfseg.study.store import prepare

IN_MEMORY = Path("(in memory)")  # what a report names in the place of a file


class Origin(NamedTuple):
    """What a result was made from."""

    image: Path
    inputs: dict[str, Any]  # the fields of `Inputs`
    checksums: dict[Path, list[str]]  # taken when the files were read, as they may change
    settings: Settings  # as they were asked for
    stem: str = "image"
    seconds: float = 0

    @classmethod
    def of(cls, image: Any, further: Mapping[str, Any], settings: Settings) -> Self:
        """Return the origin of an image, and of its further inputs by their options' names."""
        checksums: dict[Path, list[str]] = {}

        def path(source: Any) -> Path:
            if not isinstance(source, str | os.PathLike):
                return IN_MEMORY
            file = absolute(os.fspath(source))
            checksums[file] = contents(file)
            return file

        def texts(role: str, given: Any) -> str | tuple[str, ...]:
            if isinstance(given, Mapping):
                return tuple(f"{name}={path(source)}" for name, source in given.items())
            if role == "channel":
                return tuple(str(path(source)) for source in given)
            return (str(path(given)),) if role == "roi" else str(path(given))

        inputs = {role: texts(role, given) for role, given in further.items() if given is not None}
        return cls(path(image), inputs, checksums, settings)


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(Segmentation):
    """A label map and all that is known about it."""

    origin: Origin

    @property
    def volumes(self) -> list[dict[str, Any]]:
        """Return the rows of volumes.tsv, which `pandas.DataFrame` takes."""
        return volume_rows(self)

    @property
    def methods(self) -> str:
        """Return a paragraph for a paper's methods, with its references."""
        return str(methods([self._record()]))

    def save(
        self,
        folder: str | os.PathLike[str],
        name: str | None = None,
        *,
        overwrite: bool = False,
        **options: Any,
    ) -> dict[str, Path]:
        """Write the files that `mrfseg segment` would, and return their paths by kind.

        `name` starts each file's name, and is by default the image's. `options` are the command's
        for its outputs, as in `write_bias=True`.
        """
        origin, inputs = self.origin, Inputs(**self.origin.inputs)
        name = origin.stem if name is None else name
        if not name or PurePath(name).name != name:
            raise UsageError(f"name must be the start of a file's name, with no folder: {name!r}")
        asked = Outputs.of(**options), Running(output=os.fspath(folder), overwrite=overwrite)
        as_given = partial(replace, image=origin.image, inputs=inputs, stem=name)
        [job] = plan([origin.image], inputs, origin.settings, *asked, as_given)
        stored = result_of(job, lambda path: origin.checksums.get(path, []))
        stored.current()  # which raises if a file is in the way
        prepare(job.folder)
        written = write(job, stored, self, time.perf_counter() - origin.seconds)
        return {kind: Path(path) for kind, path in written["outputs"].items()}

    def _record(self) -> Record:
        given = {role: files for role, files in self.origin.inputs.items() if files}
        return record(self, given, {}, self.origin.seconds)

    def __repr__(self) -> str:
        grid = " x ".join(map(str, self.labels.grid))
        return "\n  ".join([f"<Result of {self.origin.stem}, {grid}>", *synopsis(self._record())])

    def _repr_png_(self) -> bytes:
        return thumbnail(self, 260)

    def _repr_html_(self) -> str:
        picture = as_url(self._repr_png_(), "image/png")
        return f'<img alt="The labels" src="{picture}"><pre>{escape(repr(self))}</pre>'
