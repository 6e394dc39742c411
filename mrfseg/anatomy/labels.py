"""The label table: the one source of each label's number, name, tissue, class and colour."""

import colorsys
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import NamedTuple, Self

Colour = tuple[int, int, int]

LAST_LABEL = 255
LESION = "lesion"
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
    def is_tissues(self) -> bool:
        """Return whether the labels are CSF, GM and WM, in that order."""
        return [label.tissue for label in self] == list(_TISSUES)

    def with_lesion(self) -> Self:
        """Return the table with a last label for excluded voxels."""
        return self.of(self.names | {self[-1].number + 1: LESION})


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
