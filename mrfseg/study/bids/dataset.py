"""The anatomical images of a BIDS dataset, and the user's choice among them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mrfseg.errors import InputError, UsageError
from mrfseg.image import names

SUFFIXES = {"t1": "T1w", "t2": "T2w", "pd": "PDw", "flair": "FLAIR"}
# A filter file names entities as pybids does.
_KEYS = {"subject": "sub", "session": "ses", "acquisition": "acq", "ceagent": "ce"}
_KEYS |= {"reconstruction": "rec", "direction": "dir"}
_KEYS |= {key: key for key in ("task", "run", "echo", "flip", "inv", "mt", "part", "chunk")}
_KEYS |= {key: key for key in ("space", "res", "desc", "suffix", "datatype", "extension")}

Filter = Mapping[str, Sequence[Any]]  # the values that each entity may have; None for absent


def entities(path: Path) -> dict[str, str]:
    """Return the key-value pairs of a file's name, in their order."""
    return dict(re.findall(r"([a-z]+)-([^_]+)_", names.stem(path)))


def suffix(path: Path) -> str:
    """Return what kind of image a name ends in."""
    return names.stem(path).rpartition("_")[2]


def images_in(folder: Path) -> list[Path]:
    """Return the NIfTI files of one folder."""
    return sorted(p for p in folder.glob("sub-*") if p.name.endswith((".nii", ".nii.gz")))


def read_filters(path: Path | None) -> dict[str, Filter]:
    """Return a file's anatomical filters, in fMRIPrep's form, by suffix in lower case."""
    if path is None:
        return {}
    example = 'write it like {"t1w": {"acquisition": "mprage", "run": 1}}'
    try:
        given = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror})") from error
    except ValueError as error:
        raise UsageError(f"{path}: is no JSON ({error}); {example}") from error
    if not (isinstance(given, dict) and all(isinstance(each, dict) for each in given.values())):
        raise UsageError(f"{path}: is no set of filters; {example}")

    def short(key: str) -> str:
        if key not in (*_KEYS, *_KEYS.values()):
            nearest = "".join(f"; try {each!r}" for each in get_close_matches(key, _KEYS, 1))
            raise UsageError(f"{path}: {key!r} is no entity of an anatomical image{nearest}")
        return _KEYS.get(key, key)

    return {
        kind.lower(): {short(k): v if isinstance(v, list) else [v] for k, v in each.items()}
        for kind, each in given.items()
        if kind.lower() in map(str.lower, SUFFIXES.values())
    }


@dataclass(frozen=True)
class Dataset:
    """A dataset, and which of its images the user wants."""

    root: Path
    participants: Sequence[str] = ()
    sessions: Sequence[str] = ()
    filters: Mapping[str, Filter] = field(default_factory=dict)

    def chosen(self, images: Iterable[Path], contrast: str) -> list[Path]:
        """Return the magnitude images of one contrast that pass its filter."""
        kind = SUFFIXES[contrast]
        usual: Filter = {"suffix": [kind], "part": [None, "mag"]}
        wanted = {**usual, **self.filters.get(kind.lower(), {})}
        return [image for image in images if _passes(image, wanted)]

    def scans(self, contrast: str) -> tuple[list[Path], list[str]]:
        """Return the images to segment, and a note on each participant or session without one."""
        people = sorted(path for path in self.root.glob("sub-*") if path.is_dir())
        if not people:
            raise InputError(f"{self.root}: has no folder sub-*; name a BIDS dataset")
        asked = _labelled("sub", self.participants)
        sessions, kind = _labelled("ses", self.sessions), SUFFIXES[contrast]
        images, lacking = [], {}
        for person in (each for each in people if not asked or each.name in asked):
            visits = sorted(path for path in person.glob("ses-*") if path.is_dir())
            visits = [person] * ((person / "anat").is_dir() or not visits) + visits
            for visit in (each for each in visits if not sessions or each.name in sessions):
                held = images_in(visit / "anat")
                images += (found := self.chosen(held, contrast))
                if not found and (held or not visit.name.startswith("ses-")):
                    kinds = ", ".join(sorted(set(map(suffix, held)))) or "no anatomical image"
                    lacking[visit.relative_to(self.root).as_posix()] = f" (it has {kinds})"
        filtered = " that passes the filter" * (kind.lower() in self.filters)
        served = {part for image in images for part in image.relative_to(self.root).parts}
        if absent := sorted((asked | sessions) - served):
            named = ", ".join(name + lacking.get(name, "") for name in absent)
            raise UsageError(f"{self.root}: has no {kind} image{filtered} of {named}")
        notes = [f"{name} has no {kind} image{filtered}{why}" for name, why in lacking.items()]
        if not images:
            raise InputError(
                f"{self.root}: has no {kind} image{filtered}{next(iter(lacking.values()), '')}; "
                "choose others with --contrast or --bids-filter-file"
            )
        return images, [f"Passed over: {note}." for note in notes]


def _labelled(key: str, labels: Iterable[str]) -> set[str]:
    return {f"{key}-{label.removeprefix(f'{key}-')}" for label in labels}


def _passes(image: Path, wanted: Filter) -> bool:
    own = entities(image) | {"suffix": suffix(image), "datatype": image.parent.name}
    own["extension"] = image.name.removeprefix(names.stem(image))
    return all(any(_is(own.get(key), each) for each in values) for key, values in wanted.items())


def _is(value: str | None, wanted: Any) -> bool:
    """Compare as pybids does: "*" is any value, and the number 1 is also 01."""
    if value is None or wanted is None:
        return value is wanted
    if value.isdecimal() and str(wanted).isdecimal():
        return int(value) == int(wanted)
    return str(wanted).lstrip(".") in ("*", value.lstrip("."))
