"""Where the wrong entries lie, as SVG for the HTML report. All text goes through `_text`."""

from html import escape

import numpy as np

from ..flat import largest
from .evidence import Spread
from .spread import blob_map, dots, dots_title, map_title

_RIGHT, _WRONG = "#0072b2", "#d55e00"
_LEFT, _TOP, _WIDTH, _HEIGHT = 64, 24, 280, 150  # of a panel's frame, in pixels
_INSET = 0.04  # of the frame, so that no dot lies on it


def spread_svg(spread: Spread) -> str:
    """Draw the map of the blob, and beside it the error against a value."""
    return _map(spread) + _dots(spread)


def _map(spread: Spread) -> str:
    axes, (rows, columns), errors = blob_map(spread)
    height, width = _HEIGHT / errors.shape[0], _WIDTH / errors.shape[1]
    cells = []
    for i, j in np.argwhere(errors >= 0):
        share = errors[i, j] / (largest(errors) or 1)
        colour, opacity = (_WRONG, 0.4 + 0.6 * share) if errors[i, j] else (_RIGHT, 0.3)
        cells.append(
            f'<rect x="{j * width:.1f}" y="{i * height:.1f}" width="{width:.1f}" '
            f'height="{height:.1f}" fill="{colour}" opacity="{opacity:.2f}"/>'
        )
    across, down = [f"axis {axis}" for axis in axes[::-1]] + ["", ""][len(axes) :]
    labels = ("0", across, f"{columns - 1}"), ("0", down, f"{rows - 1}")
    return _panel(map_title(spread), cells, *labels)


def _dots(spread: Spread) -> str:
    values = spread.values[np.isfinite(spread.values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0, 0)
    reach, marks = largest(spread.errors) or 1, []
    for wrong, colour in ((False, _RIGHT), (True, _WRONG)):
        for value, error in zip(*dots(spread, wrong), strict=True):
            shares = np.array([(value - low) / (high - low or 1), (1 - error / reach) / 2])
            x, y = (_INSET + (1 - 2 * _INSET) * shares) * (_WIDTH, _HEIGHT)
            marks.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colour}"/>')
    labels = (f"{low:.3g}", "", f"{high:.3g}"), (f"{reach:.2g}", "0", f"{-reach:.2g}")
    return _panel(dots_title(spread), marks, *labels)


def _panel(title: str, marks: list[str], across: tuple[str, ...], down: tuple[str, ...]) -> str:
    """Frame some marks, with a label at the start, the middle and the end of each side."""
    parts = [_text(title, _WIDTH / 2, -9, "middle"), *marks]
    parts.append(f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#888"/>')
    for k, anchor in enumerate(("start", "middle", "end")):
        parts.append(_text(across[k], k * _WIDTH / 2, _HEIGHT + 15, anchor))
        parts.append(_text(down[k], -5, 10 + k * (_HEIGHT - 12) / 2, "end"))
    size = f'width="{_LEFT + _WIDTH + 16}" height="{_TOP + _HEIGHT + 22}"'
    return (
        f'<svg {size} role="img" font-size="12" fill="currentColor">'
        f'<g transform="translate({_LEFT} {_TOP})">{"".join(parts)}</g></svg>'
    )


def _text(content: str, x: float, y: float, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'
