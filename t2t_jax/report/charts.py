"""Where the lines and ticks of a chart go. The page draws them as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Point = tuple[float, float]

_MOST_POINTS = 300


class Box(NamedTuple):
    width: int = 440
    height: int = 220
    left: int = 52
    right: int = 420
    top: int = 10
    bottom: int = 180


class Chart(NamedTuple):
    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[tuple[str, list[tuple[float, float, str]]]]  # A colour; x, y and the value.


def chart(
    title: str,
    x_title: str,
    series: Sequence[tuple[str, list[Point]]],
    x_labels: Sequence[str] = (),
) -> Chart | None:
    """`series` has a colour and points for each line. `x_labels` name x = 0, 1, …"""
    series = [(colour, _thinned(points)) for colour, points in series if points]
    if not series:
        return None
    box = Box()
    xs, ys = zip(*(point for _, points in series for point in points), strict=True)
    x_range = (-0.3, len(x_labels) - 0.7) if x_labels else (0, max(*xs, 1))
    x_ticks: list[tuple[float, str]] = list(enumerate(x_labels)) or [
        (x, _label(x)) for x in _ticks(*x_range) if x <= x_range[1]
    ]
    y_ticks = _ticks(min(ys), max(ys))

    def place_x(x: float) -> float:
        return round(float(np.interp(x, x_range, (box.left, box.right))), 1)

    def place_y(y: float) -> float:
        return round(float(np.interp(y, (y_ticks[0], y_ticks[-1]), (box.bottom, box.top))), 1)

    return Chart(
        title,
        x_title,
        [(place_x(x), label) for x, label in x_ticks],
        [(place_y(y), _label(y)) for y in y_ticks],
        [(colour, [(place_x(x), place_y(y), f"{y:.4g}") for x, y in p]) for colour, p in series],
    )


def _thinned(points: list[Point]) -> list[Point]:
    groups = np.array_split(np.array(points, float), min(len(points), _MOST_POINTS))
    return [tuple(group.mean(axis=0)) for group in groups]


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose the range."""
    span = (high - low) or abs(high) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 5)
    first = math.floor(low / step)
    return [i * step for i in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def _label(value: float) -> str:
    for size, unit in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{unit}"
    return f"{value:.4g}"
