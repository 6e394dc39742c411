"""Finding BrainWeb, IBSR and MICCAI scans and their truths. Files pair by name, anywhere."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mrfseg.image.names import extension, stem


class Case(NamedTuple):
    """A scan and the files that go with it."""

    image: Path
    truth: Path
    contrast: str = "t1"
    mask: Path | None = None
    truth_mask: tuple[int, ...] = ()  # the truth's labels that make up the mask, if they do


class Skipped(NamedTuple):
    """A file or folder that gives no case, and why."""

    path: Path
    reason: str


class _Layout(NamedTuple):
    """How one collection names its files. The patterns see stems in lower case."""

    image: str
    truths: tuple[str, ...]  # in order of preference
    truth_mask: tuple[int, ...] = ()
    mask: str | None = None


COLLECTIONS = "BrainWeb, IBSR or MICCAI 2012"
_BRAINWEB = r"(?P<contrast>t1|t2|pd)_[a-z]+_(?P<id>normal|msles\d)_\dmm_pn\d+_rf\d+"
_IBSR_TRUTHS = ("{id}_segTRI_ana", "{id}_segTRI_fill_ana")
_LAYOUTS = (
    _Layout(_BRAINWEB, ("phantom_1.0mm_{id}_crisp",), (1, 2, 3, 8)),  # 8 is glial matter
    _Layout(r"(?P<id>subject\d+)_t1w_p4", ("{id}_crisp_v",), (1, 2, 3)),  # here 8 is vessels
    _Layout(r"(?P<id>ibsr_\d+)_ana_strip", _IBSR_TRUTHS),
    _Layout(r"(?P<id>ibsr_\d+)_ana", _IBSR_TRUTHS, mask="{id}_ana_brainmask"),
    _Layout(r"(?P<id>ibsr_\d+)", ("{id}_seg",)),
    _Layout(r"(?P<id>1\d{3})(_3)?", ("{id}_seg", "{id}_3_seg")),  # MICCAI 2012
)
_UNUSED = {  # why a file that is neither a scan nor a chosen truth is left out
    r"ibsr_\d+_seg_ana|1\d{3}(_3)?_(expert|glm)": "labels structures, not tissues",
    r"ibsr_\d+_ana_brainmask": "a mask that no case needs",
    r"ibsr_\d+_seg.*|1\d{3}(_3)?_seg|.*_crisp(_v)?": "a truth that no scan needs",
}
_VERSION_1 = "IBSR version 1 (headerless slices); convert it to NIfTI, or download version 2"

Files = dict[str, list[Path]]  # by stem, in lower case


def find_cases(folders: Iterable[Path]) -> tuple[list[Case], list[Skipped]]:
    """Return the cases in the folders and below them, and all that was passed over."""
    files, skipped = _images(folders)
    cases, others = [], []
    for name, paths in files.items():
        matches = [(each, found) for each in _LAYOUTS if (found := re.fullmatch(each.image, name))]
        if not matches:
            others += paths
            continue
        for path in paths:
            outcome = _pair(path, *matches[0], files)
            if isinstance(outcome, Case):
                cases.append(outcome)
            else:
                skipped.append(Skipped(path, outcome))
    used = {path for case in cases for path in (case.truth, case.mask)}
    skipped += _left_over([path for path in others if path not in used])
    return sorted(cases, key=lambda case: case.image), sorted(skipped)


def _pair(image: Path, layout: _Layout, name: re.Match[str], files: Files) -> Case | str:
    """Return a scan's case, or why it has none."""
    subject = stem(image)[slice(*name.span("id"))]

    def nearest(*templates: str) -> Path | None:
        found = [p for each in templates for p in files.get(each.format(id=subject).lower(), [])]
        return max(found, key=lambda p: len(os.path.commonpath([p, image])), default=None)

    mask = None
    if layout.mask:
        if nearest("{id}_ana_strip"):
            return "a whole head; its stripped scan is used"
        if not (mask := nearest(layout.mask)):
            return f"a whole head; add {subject}_ana_strip or {subject}_ana_brainmask"
    if not (truth := nearest(*layout.truths)):
        return f"no truth; add {' or '.join(layout.truths).format(id=subject)}"
    return Case(image, truth, name.groupdict().get("contrast", "t1"), mask, layout.truth_mask)


def _images(folders: Iterable[Path]) -> tuple[Files, list[Skipped]]:
    """Return the image files, one for each stem in each folder."""
    files: Files = {}
    skipped: list[Skipped] = []
    for folder, names in _walk(folders, skipped):
        paths = [folder / name for name in names]
        if any(".buchar" in name.lower() or re.match(r"\d+_\d+_\d+\.img", name) for name in names):
            skipped.append(Skipped(folder, _VERSION_1))
            paths = [path for path in paths if not re.match(r"\d+_\d+", path.name)]
        first: dict[str, Path] = {}
        for path in paths:
            if extension(path) in ("", ".img", ".brik", ".rec"):  # opened through their headers
                continue
            name = stem(path).lower()
            if first.setdefault(name, path) == path:
                files.setdefault(name, []).append(path)
            else:
                skipped.append(Skipped(path, f"the same name as {first[name].name}"))
    return files, skipped


def _walk(folders: Iterable[Path], skipped: list[Skipped]) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder once with its files' names, following links and leaving hidden ones."""

    def unreadable(error: OSError) -> None:
        skipped.append(Skipped(Path(error.filename), f"cannot be read ({error.strerror})"))

    seen = set()
    for top in folders:
        start = os.path.normpath(top.absolute())
        for folder, below, names in os.walk(start, onerror=unreadable, followlinks=True):
            place = os.path.realpath(folder)
            below[:] = [] if place in seen else _visible(below)
            if place not in seen:
                seen.add(place)
                yield Path(folder), _visible(names)


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _left_over(paths: list[Path]) -> list[Skipped]:
    """Explain the files that no case uses. Those of no known layout are counted by folder."""
    skipped, unknown = [], Counter[Path]()
    for path in paths:
        name = stem(path).lower()
        if reasons := [why for pattern, why in _UNUSED.items() if re.fullmatch(pattern, name)]:
            skipped.append(Skipped(path, reasons[0]))
        else:
            unknown[path.parent] += 1
    return skipped + [
        Skipped(folder, f"{count} image{'s' * (count > 1)} not named as in {COLLECTIONS}")
        for folder, count in unknown.items()
    ]
