"""Two kinds of chart, as SVG that a page can hold inline."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from html import escape

from .tables import number

COLOURS = ("#0b62d6", "#d1442a", "#8a8f98", "#c98a00")
WIDTH, HEIGHT = 460, 230
LEFT, RIGHT, TOP, BOTTOM = 80, 26, 10, 26
BAR_HEIGHT = 26

Points = Sequence[tuple[float, float]]


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" dominant-baseline="middle">{escape(words)}</text>'


def _figure(title: str, height: int, shapes: Sequence[str], legend: str = "") -> str:
    drawing = f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(title)}">{"".join(shapes)}</svg>'
    return f"<figure><figcaption>{escape(title)}</figcaption>{drawing}{legend}</figure>"


def bars(title: str, values: Mapping[str, float]) -> str:
    left, room = 120, WIDTH - 210
    shapes = []
    for at, (name, value) in enumerate(values.items()):
        middle, length = BAR_HEIGHT * (at + 0.5), room * value / max(values.values())
        shapes += [
            _text(left - 8, middle, name, "end"),
            f'<rect x="{left}" y="{middle - 9}" width="{length:.1f}" height="18" fill="{COLOURS[at % len(COLOURS)]}"/>',
            _text(left + length + 6, middle, number(value), "start"),
        ]
    return _figure(title, BAR_HEIGHT * len(values), shapes)


def _scale(values: Sequence[float], logarithmic: bool) -> tuple[list[float], Callable[[float], float]]:
    """Round ticks that span the values, and each value's share of the way up."""
    if logarithmic:
        low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
        return [10.0**power for power in range(low, high + 1)], lambda value: (math.log10(value) - low) / (high - low)
    most = max(values) or 1
    power = 10.0 ** math.floor(math.log10(most / 5))
    step = next(power * times for times in (1, 2, 5, 10) if power * times * 5 >= most)
    steps = math.ceil(most / step)
    return [step * at for at in range(steps + 1)], lambda value: value / (step * steps)


def lines(title: str, series: Mapping[str, Points], x_labels: Mapping[float, str], logarithmic: bool) -> str:
    ticks, share = _scale([y for points in series.values() for _, y in points], logarithmic)
    widest = max(*x_labels, *(x for points in series.values() for x, _ in points))

    def across(x: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * x / widest

    def down(y: float) -> float:
        return TOP + (HEIGHT - TOP - BOTTOM) * (1 - share(y))

    shapes = [_text(across(x), HEIGHT - 10, label, "middle") for x, label in x_labels.items()]
    for tick in ticks:
        shapes.append(f'<path d="M{LEFT} {down(tick):.1f}H{WIDTH - RIGHT}" stroke="#8884"/>')
        shapes.append(_text(LEFT - 8, down(tick), number(tick), "end"))
    legend = ""
    for colour, (name, points) in zip(itertools.cycle(COLOURS), series.items()):
        path = " ".join(f"{across(x):.1f},{down(y):.1f}" for x, y in points)
        shapes.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        legend += f'<span><i style="background:{colour}"></i>{escape(name)}</span>'
    return _figure(title, HEIGHT, shapes, f'<div class="legend">{legend}</div>')
