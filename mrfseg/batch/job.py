"""What is to be done for one image."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mrfseg.batch.layouts import Layout, standard
from mrfseg.errors import Flag
from mrfseg.settings import Settings
from mrfseg.settings.run import Inputs, Outputs, Running, split_name


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know. Paths are absolute."""

    image: Path
    inputs: Inputs
    settings: Settings
    outputs: Outputs
    running: Running
    folder: Path
    stem: str
    layout: Layout = standard
    flags: tuple[Flag, ...] = ()
    protected: frozenset[str] = frozenset()  # the names in `folder` that are inputs
    # By this a job knows its own result, when a cluster that lost a worker runs it again.
    token: str = field(default_factory=lambda: os.urandom(8).hex())

    def path(self, ending: str) -> Path:
        """Return the path of one of the result's files."""
        return self.folder / f"{self.stem}_{ending}"

    @property
    def report(self) -> Path:
        """Return the file whose presence says that the result is complete."""
        return self.path("report.json")

    @property
    def sources(self) -> list[tuple[str, str, Path]]:
        """Return the role, class name (if any) and path of each input."""
        found = [("image", "", self.image)]
        for role, value in asdict(self.inputs).items():
            for text in [value] if isinstance(value, str) else value or ():
                name, file = split_name(text)
                found.append((role, name, Path(file)))
        return found
