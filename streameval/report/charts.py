"""Charts as coordinates, for the template to draw as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streameval.aliases import Array

LEFT, RIGHT, TOP = 62, 384, 12


@dataclass
class Axis:
    title: str
    low: float = 0.0
    high: float = 1.0
    ticks: Sequence[tuple[float, str]] = tuple((tick / 4, f"{tick / 4:g}") for tick in range(5))

    @classmethod
    def around(cls, title: str, values: Sequence[float]) -> "Axis":
        """Round limits and ticks that take in the finite values."""
        finite = [value for value in values if abs(value) < 1e300] or [0.0, 1.0]
        low, high = min(finite), max(finite)
        span = max(high - low, abs(high) * 1e-3, 1e-300) if high or low else 1.0
        power = 10 ** math.floor(math.log10(span / 4))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 5)
        first = math.floor(low / step)
        ticks = [i * step for i in range(first, max(math.ceil(high / step), first + 1) + 1)]
        return cls(title, ticks[0], ticks[-1], [(tick, f"{tick:.6g}") for tick in ticks])

    def share(self, values: Any) -> Any:
        return np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), 0, 1)


@dataclass
class Chart:
    """Each mark is an SVG path with a CSS class, and perhaps a tooltip."""

    x: Axis
    y: Axis
    bottom: int = 300
    marks: list[tuple[str, str, str]] = field(default_factory=list)

    def across(self, values: Any) -> Any:
        return np.round(LEFT + self.x.share(values) * (RIGHT - LEFT), 1)

    def down(self, values: Any) -> Any:
        return np.round(self.bottom - self.y.share(values) * (self.bottom - TOP), 1)

    def line(self, xs: Any, ys: Any, style: str = "line", tip: str = "") -> None:
        """Undefined values leave a gap."""
        path, pen = [], "M"
        for x, y in zip(self.across(xs).tolist(), self.down(ys).tolist(), strict=True):
            if not math.isnan(y):
                path.append(f"{pen}{x:g} {y:g}")
            pen = "M" if math.isnan(y) else "L"
        self.marks.append((style, "".join(path), tip))

    def dot(self, x: float, y: float, tip: str, style: str = "dot") -> None:
        if not math.isnan(y):
            self.marks.append((style, f"M{self.across(x):g} {self.down(y):g}h0", tip))


def thinned(most: int, *curves: Array, keep: Sequence[int] = ()) -> Array:
    """About `most` positions, spread evenly along curves that run within [0, 1]."""
    if len(curves[0]) <= most:
        return np.arange(len(curves[0]))
    length = np.concatenate([[0], np.cumsum(sum(abs(np.diff(curve)) for curve in curves))])
    spread = np.searchsorted(length, np.linspace(0, length[-1], most)[:-1])
    return np.unique(np.concatenate([spread, [1, len(length) - 1, *keep]]))


def labelled_ticks(places: Sequence[float], name: Callable[[int], str]) -> list[tuple[float, str]]:
    """The first and last of some rising places, and one between them if there is room."""
    middle = int(np.argmin(abs(np.array(places) - (places[0] + places[-1]) / 2)))
    roomy = len(name(middle)) <= 10 and 0.38 < (places[middle] - places[0]) / (places[-1] - places[0] or 1) < 0.62
    return [(places[i], name(i)) for i in sorted({0, len(places) - 1, *[middle] * roomy})]
