"""The options that say which files a run reads and writes, and how it is carried out."""

import re
from dataclasses import dataclass, fields
from pathlib import Path

from mrfseg.errors import UsageError
from mrfseg.settings.option import POSITIVE, Options, option


def split_name(text: str) -> tuple[str, str]:
    """Return the two halves of NAME=FILE. The name is empty where `text` is only a file."""
    named = re.fullmatch(r"([^=/\\{}]+)=(.+)", text)
    return (named[1], named[2]) if named and not Path(text).exists() else ("", text)


@dataclass(frozen=True, kw_only=True)
class Inputs(Options):
    """The files that go with an image. {dir} and {stem} stand for its folder and name."""

    mask: str | None = option(
        None, "The voxels to segment. Default: the finite, non-zero ones.", path=True
    )
    roi: tuple[str, ...] = option(
        (),
        "Samples of each class: one label image, or NAME=FILE for each class. "
        "Default: estimate the classes.",
        metavar="[NAME=]FILE",
        path=True,
        named=True,
    )
    exclude: str | None = option(
        None, "A lesion: left out of estimation, and labelled after the last class.", path=True
    )
    channel: tuple[str, ...] = option((), "A further contrast of the subject.", path=True)
    prior: tuple[str, ...] = option(
        (), "A class's aligned probability map.", metavar="NAME=FILE", path=True, named=True
    )
    truth: str | None = option(None, "Reference labels to score the result on.", path=True)
    parcellation: str | None = option(
        None, "A label map of your own regions, each of which gets its tissue volumes.", path=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for declared in fields(self):
            if getattr(self, declared.name) in ("", ("",)):  # an unset shell variable
                raise UsageError(f"{declared.name} needs a file name, and got an empty one")
        for role, texts in (("roi", self.roi), ("prior", self.prior)):
            names = [split_name(text)[0] for text in texts]
            if "" in names and (role == "prior" or len(names) > 1):
                raise UsageError(f"name the class of each {role}, as in --{role} GM=FILE")
            if len(set(names)) < len(names):
                raise UsageError(f"{role} {max(names, key=names.count)} is given twice")


@dataclass(frozen=True, kw_only=True)
class Outputs(Options):
    """Which files are written."""

    layout: str = option("plain", "File names: ours, or FSL FAST's.", choices=("plain", "fast"))
    html: bool = option(True, "Write the HTML report.")
    write_fractions: bool = option(False, "Write the tissue fractions of a run with ROIs too.")
    write_bias: bool = option(False, "Write the bias field.")
    write_corrected: bool = option(False, "Write the image divided by the bias field.")
    write_brain: bool = option(False, "Write that image with all but brain and CSF set to 0.")
    write_edges: bool = option(False, "Write the compound model's edge map.")
    write_colours: bool = option(False, "Write colour tables for ITK-SNAP, FSLeyes and Freeview.")


@dataclass(frozen=True, kw_only=True)
class Running(Options):
    """How the work is carried out. None of this changes a result."""

    output: str | None = option(None, "The folder for the results.", metavar="DIR", path=True)
    overwrite: bool = option(
        False, "Replace existing files, even those that are not mrfseg's or have been changed."
    )
    resume: bool = option(False, "Redo only what is missing or out of date.")
    jobs: int = option(1, "How many scans to work on at once.", within=POSITIVE)
    scheduler: str | None = option(
        None, "Run on the Dask cluster at tcp://HOST:PORT.", metavar="ADDRESS"
    )
    quiet: bool = option(False, "Print errors and flags only.")

    @property
    def folder(self) -> str:
        """Return the output folder, for a command that needs one."""
        if not self.output:
            raise UsageError("say where the results go, with -o DIR")
        return self.output
