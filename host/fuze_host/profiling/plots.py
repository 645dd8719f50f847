"""Line and bar charts as inline SVG, coloured by the page's style sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from fuze_host.profiling.tables import number

_WIDTH, _HEIGHT = 720, 260
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 36, 12, 44
_BAR_LEFT, _BAR_RIGHT, _BAR_ROW = 190, 70, 22


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[Sequence[float]]
    colour: int
    dashed: bool = False


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    logarithmic: bool

    @classmethod
    def around(cls, title: str, values: list[float], logarithmic: bool) -> "Axis":
        if not logarithmic:
            return cls(title, 0, max(*values, 1), False)
        positive = [value for value in values if value > 0] or [1]
        low = 10 ** math.floor(math.log10(min(positive)))
        return cls(title, low, max(10 ** math.ceil(math.log10(max(positive))), 10 * low), True)

    def share(self, value: float) -> float:
        if not self.logarithmic:
            return value / self.high
        return math.log(max(value, self.low) / self.low) / math.log(self.high / self.low)

    @property
    def marks(self) -> list[float]:
        if self.logarithmic:
            return [self.low * 10**n for n in range(round(math.log10(self.high / self.low)) + 1)]
        step = 10 ** math.floor(math.log10(self.high))
        return [n * step for n in range(int(self.high / step) + 1)]


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(text)}</text>'


def _figure(title: str, height: int, shapes: list[str], keys: list[tuple[str, str]]) -> str:
    legend = "".join(f'<span><i class="{style}"></i>{escape(name)}</span>' for name, style in keys)
    return (
        f'<figure><svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{escape(title)}">'
        f"{''.join(shapes)}</svg><figcaption>{legend}</figcaption></figure>"
    )


def line_chart(lines: list[Line], x_title: str, y_title: str, logarithmic_x: bool) -> str:
    points = [point for line in lines for point in line.points]
    across = Axis.around(x_title, [x for x, _ in points], logarithmic_x)
    up = Axis.around(y_title, [y for _, y in points], True)
    right, floor = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

    def place(x: float, y: float) -> tuple[float, float]:
        return _LEFT + across.share(x) * (right - _LEFT), floor - up.share(y) * (floor - _TOP)

    shapes = [
        _text((_LEFT + right) / 2, _HEIGHT - 6, x_title),
        _text(-floor / 2, 12, y_title, more=' transform="rotate(-90)"'),
    ]
    for mark in across.marks:
        x, _ = place(mark, up.low)
        shapes += [
            f'<path class="grid" d="M{x:.1f} {_TOP}V{floor}"/>',
            _text(x, floor + 16, f"{mark:,.10g}"),
        ]
    for mark in up.marks:
        _, y = place(across.low, mark)
        shapes += [
            f'<path class="grid" d="M{_LEFT} {y:.1f}H{right}"/>',
            _text(_LEFT - 6, y + 4, f"{mark:,.10g}" if mark < 1e6 else f"{mark / 1e6:g}M", "end"),
        ]
    keys = [(line.name, f"c{line.colour}{' dashed' * line.dashed}") for line in lines]
    for line, (_, style) in zip(lines, keys, strict=True):
        path = " ".join("{:.1f},{:.1f}".format(*place(x, y)) for x, y in line.points)
        shapes.append(f'<polyline class="{style}" points="{path}"/>')
    return _figure(f"{y_title} against {x_title}", _HEIGHT, shapes, keys)


def bar_chart(title: str, bars: list[tuple[str, list[float]]], parts: list[str]) -> str:
    """Each bar is a stack of one value a part."""
    scale = (_WIDTH - _BAR_LEFT - _BAR_RIGHT) / (max(sum(values) for _, values in bars) or 1)
    shapes = []
    for row, (name, values) in enumerate(bars):
        x, y = float(_BAR_LEFT), row * _BAR_ROW
        shapes.append(_text(x - 8, y + 15, name, "end"))
        for colour, value in enumerate(values):
            shapes.append(
                f'<rect class="c{colour}" x="{x:.1f}" y="{y + 3}" width="{value * scale:.1f}" '
                f'height="{_BAR_ROW - 6}"/>'
            )
            x += value * scale
        shapes.append(_text(x + 6, y + 15, number(sum(values)), "start"))
    keys = [(part, f"c{colour}") for colour, part in enumerate(parts)]
    return _figure(title, len(bars) * _BAR_ROW, shapes, keys)
