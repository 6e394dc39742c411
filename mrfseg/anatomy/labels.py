"""The label table: the one source of each label's number, name, tissue, class and colour."""

import colorsys
import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

from mrfseg.errors import InputError

Colour = tuple[int, int, int]

LAST_LABEL = 255
LESION = "lesion"
WM_LESIONS = "WM-hypointensities"  # FreeSurfer's name for them
_COLUMNS = ("index", "name", "tissue", "class", "mirror")
_BLANK = ("", "n/a", "NA")
# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
_TISSUES = {"CSF": (86, 180, 233), "GM": (230, 159, 0), "WM": (0, 158, 115)}
_SPELLINGS = {
    "CSF": "csf|(cerebro)?spinalfluid|liquor",
    "GM": "gm|gr[ae]y(matter)?",
    "WM": "wm|white(matter)?",
}
_OTHERS = [(204, 121, 167), (240, 228, 66), (0, 114, 178), (213, 94, 0)]
_MORE = [(150, 80, 220), (150, 220, 60), (215, 30, 80), (90, 235, 215), (140, 85, 50)]


class Label(NamedTuple):
    """One row of a label table."""

    number: int  # in a label map
    name: str
    tissue: str | None  # CSF, GM or WM, if it is one of them
    intensity: str  # its class: the labels of one class share their intensities
    colour: Colour
    mirror: int | None = None  # the same structure on the other side

    @property
    def hex(self) -> str:
        """Return the colour as #rrggbb."""
        return f"#{bytes(self.colour).hex()}"


class LabelTable(tuple[Label, ...]):
    """Labels in ascending order. Solvers and per-site arrays know a label by its row."""

    @classmethod
    def of(cls, names: Mapping[int, str]) -> Self:
        """Return labels that are a class each. A tissue has its colour whatever its number."""
        taken = {_TISSUES[name] for name in names.values() if name in _TISSUES}
        free = (colour for colour in colours() if colour not in taken)
        return cls(
            Label(
                n, name, name if name in _TISSUES else None, name, _TISSUES.get(name) or next(free)
            )
            for n, name in sorted(names.items())
        )

    @classmethod
    def numbered(cls, numbers: Iterable[int]) -> "LabelTable":
        """Return the tissues for exactly 1, 2 and 3, and neutral names for other numbers."""
        numbers = sorted(numbers)
        return TISSUES if numbers == TISSUES.numbers else cls.of({n: f"class{n}" for n in numbers})

    @classmethod
    def named(cls, names: Iterable[str]) -> Self:
        """Give the tissues their own numbers, and other names the following ones in order."""
        names = sorted(names)
        tissues = {label.number: label.name for label in TISSUES if label.name in names}
        others = [name for name in names if name not in tissues.values()]
        return cls.of(tissues | dict(enumerate(others, len(TISSUES) + 1 if tissues else 1)))

    @property
    def numbers(self) -> list[int]:
        """Return the labels' numbers."""
        return [label.number for label in self]

    @property
    def names(self) -> dict[int, str]:
        """Return the labels' names by number."""
        return {label.number: label.name for label in self}

    @property
    def colours(self) -> dict[int, Colour]:
        """Return the labels' colours by number."""
        return {label.number: label.colour for label in self}

    @property
    def classes(self) -> list[str]:
        """Return the intensity classes, in the order of their first labels."""
        return list(dict.fromkeys(label.intensity for label in self))

    @property
    def class_rows(self) -> list[int]:
        """Return each label's place among the classes."""
        classes = self.classes
        return [classes.index(label.intensity) for label in self]

    @property
    def tissue_numbers(self) -> list[int]:
        """Return each label's tissue as 1, 2 or 3, or else 0."""
        return [[None, *_TISSUES].index(label.tissue) for label in self]

    @property
    def is_tissues(self) -> bool:
        """Return whether the labels are CSF, GM and WM, in that order."""
        return [label.tissue for label in self] == list(_TISSUES)

    def with_lesion(self) -> Self:
        """Return the table with a last label for excluded voxels."""
        return self.of(self.names | {self[-1].number + 1: LESION})

    def with_white_matter_lesions(self) -> Self:
        """Return the table with a last structure, under FreeSurfer's number if that is free."""
        number = 77 if 77 not in self.numbers else max(self.numbers) + 1
        return type(self)([*self, Label(number, WM_LESIONS, "WM", LESION, (255, 240, 0), number)])


def colours() -> Iterator[Colour]:
    """Yield the fixed colours, then hues a golden angle apart at three lightnesses."""
    yield from _TISSUES.values()
    yield from _OTHERS + _MORE
    for index in count():
        r, g, b = colorsys.hls_to_rgb(0.85 + 0.381966 * index, (0.6, 0.42, 0.76)[index % 3], 0.7)
        yield round(255 * r), round(255 * g), round(255 * b)


def spelling(name: str) -> str:
    """Return the name under which a class is known: a tissue's is CSF, GM or WM."""
    letters = re.sub(r"[\W_]", "", name.lower())
    for tissue, words in _SPELLINGS.items():
        if re.fullmatch(f"(roi|brain|cerebral)?({words})(roi|mask|ofbrain)?", letters):
            return tissue
    return name


TISSUES = LabelTable.of(dict(enumerate(_TISSUES, 1)))
BIDS = LabelTable.of({1: "GM", 2: "WM", 3: "CSF", 7: LESION})


def read_table(path: Path) -> tuple[LabelTable, dict[int, int]]:
    """Return the labels of a TSV file after the background, and the row of every index in it.

    An index with a value in the column `into` is merged into that label.
    """
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check --table") from error
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    cells = [[cell.strip() for cell in line] for line in csv.reader(lines, delimiter="\t")]
    head, *body = [(number, line) for number, line in enumerate(cells, 1) if any(line)] or [(1, [])]
    columns = [name.lower() for name in head[1]]
    if absent := [name for name in _COLUMNS if name not in columns]:
        raise InputError(
            f"{path}: its first line has no column {absent[0]}; it must name "
            f"{', '.join(_COLUMNS)}, with tabs between them"
        )
    labels, targets, free = {0: BACKGROUND}, {0: 0}, colours()
    for number, line in body:
        row = defaultdict(str, zip(columns, line, strict=False))
        try:
            label = _label(row, next(free))
            if label.number in targets and label.number:
                raise ValueError(f"index {label.number} is there twice")
            targets[label.number] = (
                _index(row["into"]) if row["into"] not in _BLANK else label.number
            )
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
        if label.number and targets[label.number] == label.number:
            labels[label.number] = label
    for label in labels.values():
        other = labels.get(targets.get(label.mirror or 0, -1))
        if other is None or other.mirror != label.number or other.tissue != label.tissue:
            raise InputError(f"{path}: {label.number} and its mirror {label.mirror} are no pair")
    if stray := set(targets.values()) - set(labels):
        raise InputError(f"{path}: nothing can be merged into {min(stray)}, which is no label")
    if len(labels) > LAST_LABEL or len({each.name for each in labels.values()}) < len(labels):
        raise InputError(f"{path}: give at most {LAST_LABEL - 1} labels, each with its own name")
    table = LabelTable(sorted(labels.values()))
    return table, {index: table.numbers.index(target) for index, target in targets.items()}


def _label(row: Mapping[str, str], colour: Colour) -> Label:
    number, tissue = _index(row["index"]), spelling(row["tissue"])
    if tissue not in _TISSUES and tissue.lower() != "none":
        raise ValueError(f"tissue must be CSF, GM, WM or none, not {tissue!r}")
    if not (row["name"] and row["class"]):
        raise ValueError("it needs a name and a class")
    if given := re.fullmatch(r"#([0-9a-fA-F]{6})", row["color"]):
        r, g, b = bytes.fromhex(given[1])
        colour = r, g, b
    mirror = number if row["mirror"] in _BLANK else _index(row["mirror"])
    return Label(
        number, row["name"], tissue if tissue in _TISSUES else None, row["class"], colour, mirror
    )


def _index(text: str) -> int:
    if not (whole := re.fullmatch(r"([0-9]{1,5})(\.0*)?", text)) or int(whole[1]) >= 1 << 15:
        raise ValueError(f"{text!r} is no whole number from 0 to 32767")
    return int(whole[1])


BACKGROUND = Label(0, "Background", None, "background", (0, 0, 0), 0)
