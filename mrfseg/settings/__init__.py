"""Every option, declared once. Nothing here imports numpy, so that `--help` is quick."""

import re
from dataclasses import dataclass

from mrfseg.errors import UsageError
from mrfseg.settings.intensity import IntensitySettings
from mrfseg.settings.model import ModelSettings
from mrfseg.settings.option import option
from mrfseg.settings.regions import RegionSettings
from mrfseg.settings.solver import ADMITS, SolverSettings, pick

PLANES = ("sagittal", "coronal", "axial")


@dataclass(frozen=True, kw_only=True)
class Settings(SolverSettings, RegionSettings, ModelSettings, IntensitySettings):
    """All that decides a segmentation, apart from its input files."""

    slice: str | None = option(
        None, "Label one slice, counted from 0 in RAS order, as in axial:90.", metavar="PLANE:N"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.slice is not None and not re.fullmatch(rf"({'|'.join(PLANES)}):[0-9]+", self.slice):
            raise UsageError(f"slice must be axial:N, coronal:N or sagittal:N, not {self.slice!r}")
        if self.slice is not None and self.neighbours not in (None, 4, 8):
            raise UsageError(f"a slice cannot have {self.neighbours} neighbours; choose 4 or 8")
        pick(self, f"the {self.model} model", ADMITS[self.model])
        if self.classes == "auto" and self.model != "label-cost":
            raise UsageError("classes can be auto only with --model label-cost")

    @property
    def plane(self) -> tuple[int, int] | None:
        """Return the slice's RAS axis and index."""
        if self.slice is None:
            return None
        name, index = self.slice.split(":")
        return PLANES.index(name), int(index)
