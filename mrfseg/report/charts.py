"""The geometry of small charts. templates/parts.html draws them as SVG."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg._arrays import Doubles

LEFT, RIGHT, TOP, BOTTOM = 72, 500, 12, 226  # the plotting area, in a 520 x 270 view box


class Axis(NamedTuple):
    """A range of values, and what to call it."""

    title: str
    low: float
    high: float
    log: bool = False

    def share(self, values: ArrayLike) -> Doubles:
        """Return how far along the axis each value lies, from 0 to 1."""
        scaled = np.clip(np.r_[self.low, self.high, values], self.low, self.high)
        scaled = np.log10(scaled) if self.log else scaled
        return (scaled[2:] - scaled[0]) / (scaled[1] - scaled[0])

    def ticks(self) -> dict[str, float]:
        """Return a few round values by their labels."""
        if self.log:
            first, last = math.ceil(math.log10(self.low)), math.floor(math.log10(self.high))
            values = [10.0**power for power in range(first, last + 1, (last - first) // 7 + 1)]
        else:
            rough = (self.high - self.low) / 7
            unit = 10.0 ** math.floor(math.log10(rough))
            step = next(unit * each for each in (1, 2, 5, 10, 20) if unit * each >= rough)
            counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
            values = [step * count for count in counts]
        return {f"{value:,.9g}": value for value in values}


def spanning(title: str, values: Doubles, log: bool = False) -> Axis:
    """Return an axis with room around the values."""
    low, high = float(values.min()), float(values.max())
    if log:
        return Axis(title, low / 4, high * 4, log)
    room = max((high - low) / 16, abs(high) * 1e-7) if high > low else 1
    return Axis(title, low - room, high + room)


class Mark(NamedTuple):
    """A path on a chart."""

    kind: str  # its CSS class: area, line, dashed or dots
    path: str
    colour: str
    title: str


@dataclass
class Chart:
    """Two axes and the marks between them."""

    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)

    def add(self, kind: str, xs: ArrayLike, ys: ArrayLike, colour: str, title: str) -> None:
        """Draw points as dots, or join them as a line, a dashed line or a closed area."""
        points = zip(self._across(xs), self._up(ys), strict=True)
        if kind == "dots":
            path = "".join(f"M{x},{y}h0" for x, y in points)
        else:
            path = "M" + " ".join(f"{x},{y}" for x, y in points)
        self.marks.append(Mark(kind, path, colour, title))

    def x_ticks(self) -> dict[str, float]:
        """Return each tick's position by its label."""
        ticks = self.x.ticks()
        return dict(zip(ticks, self._across(list(ticks.values())), strict=True))

    def y_ticks(self) -> dict[str, float]:
        """Return each tick's position by its label."""
        ticks = self.y.ticks()
        return dict(zip(ticks, self._up(list(ticks.values())), strict=True))

    def _across(self, values: ArrayLike) -> list[float]:
        return (LEFT + (RIGHT - LEFT) * self.x.share(values)).round(1).tolist()

    def _up(self, values: ArrayLike) -> list[float]:
        return (BOTTOM + (TOP - BOTTOM) * self.y.share(values)).round(1).tolist()
