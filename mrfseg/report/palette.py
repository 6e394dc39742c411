"""The colours of classes, for pages, pictures and viewers' colour tables."""

import colorsys
from collections.abc import Iterator, Mapping
from itertools import count

from mrfseg.errors import UsageError
from mrfseg.report.text import printable

Colour = tuple[int, int, int]

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
_TISSUES = {"CSF": (86, 180, 233), "GM": (230, 159, 0), "WM": (0, 158, 115)}
_OTHERS = [(204, 121, 167), (240, 228, 66), (0, 114, 178), (213, 94, 0)]
_MORE = [(150, 80, 220), (150, 220, 60), (215, 30, 80), (90, 235, 215), (140, 85, 50)]
WRONG = (255, 48, 48)
_LINES = {
    "itksnap": '{label} {r} {g} {b} 1 1 1 "{name}"',
    "fsleyes": "{label} {red:.5f} {green:.5f} {blue:.5f} {name}",
    "freeview": "{label} {word} {r} {g} {b} 0",
}
VIEWERS = tuple(_LINES)


def colours(names: Mapping[int, str]) -> dict[int, Colour]:
    """Return each label's colour. A tissue has the same one whatever its number."""
    taken = {_TISSUES[name] for name in names.values() if name in _TISSUES}
    free = (colour for colour in _sequence() if colour not in taken)
    return {label: _TISSUES.get(name) or next(free) for label, name in sorted(names.items())}


def hex_colours(names: Mapping[int, str]) -> dict[int, str]:
    """Return each label's colour as #rrggbb."""
    return {label: f"#{bytes(colour).hex()}" for label, colour in colours(names).items()}


def colour_table(names: Mapping[int, str], viewer: str) -> str:
    """Return the file that names and colours the labels in one of `VIEWERS`."""
    if viewer not in _LINES:
        raise UsageError(f"viewer must be one of {', '.join(VIEWERS)}, not {viewer!r}")
    lines = {
        "itksnap": ['0 0 0 0 0 0 0 "Clear Label"'],
        "freeview": ["0 Unknown 0 0 0 0"],
    }.get(viewer, [])
    for label, (r, g, b) in colours(names).items():
        name = printable(names[label]).replace('"', "'")
        fields = {"name": name, "word": "_".join(name.split()), "r": r, "g": g, "b": b}
        shares = {"red": r / 255, "green": g / 255, "blue": b / 255}
        lines.append(_LINES[viewer].format(label=label, **fields, **shares))
    return "\n".join(lines) + "\n"


def _sequence() -> Iterator[Colour]:
    """Yield the fixed colours, then hues a golden angle apart at three lightnesses."""
    yield from _TISSUES.values()
    yield from _OTHERS + _MORE
    for index in count():
        r, g, b = colorsys.hls_to_rgb(0.85 + 0.381966 * index, (0.6, 0.42, 0.76)[index % 3], 0.7)
        yield round(255 * r), round(255 * g), round(255 * b)
