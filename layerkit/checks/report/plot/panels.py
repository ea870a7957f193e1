"""Drawing each panel of a report's picture."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage

from ....support.wording import counted
from ...flat import Array, FlatLayout, largest
from ..evidence import Evidence, Spread, StepCurve
from ..spread import blob_map, dots, dots_title, map_title
from .points import Points, bounded, cells, common_ratio, distinct, most_accepted

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for text with users' names
_RIGHT, _WRONG, _GUIDE, _ABSENT = "#0072b2", "#d55e00", "#666666", "#cccccc"
_RINGS = 5  # more would clutter, and show without help
_NAMES = 12  # along one axis
_MARGIN = 1.08
# The most rows and columns whose numbers fit in a Jacobian, for each angle of the text.
_ROOM_FOR_NUMBERS = {0: (16, 5), 90: (4, 20)}
_DIGITS = 7


def no_data(axes: Axes, reason: str) -> None:
    axes.set(xticks=[], yticks=[], facecolor="#f4f4f4")
    text = textwrap.fill(f"No data: {reason}", 36)
    axes.text(0.5, 0.5, text, ha="center", va="center", color=_GUIDE, transform=axes.transAxes)


def scatter(axes: Axes, points: Points, names: tuple[str, str], threshold: float | None) -> None:
    finite = points.finite
    reach = max(largest(points.computed[finite]), largest(points.estimated[finite])) or 1
    if threshold and threshold < 1:
        reach = np.clip(2 * threshold, reach, 4 * reach)  # so that its edges show, if they are near
        _band(axes, threshold, _MARGIN * reach)
    for chosen, verb, colour, marker in (
        (finite & ~points.wrong, "accepted", _RIGHT, "."),
        (finite & points.wrong, "mismatched", _WRONG, "x"),
    ):
        if chosen.any():
            x, y = distinct(points.computed[chosen], points.estimated[chosen], reach)
            axes.scatter(x, y, 24, colour, marker=marker, lw=1.2, label=f"{chosen.sum():,} {verb}")
    ends = np.array([-_MARGIN, _MARGIN]) * reach
    axes.plot(ends, ends, color=_GUIDE, lw=0.8, zorder=0, label="slope 1: equal")
    if ratio := common_ratio(points):
        label = f"slope {ratio:.{4 if abs(ratio - 1) > 0.01 else 8}g}"
        axes.plot(ends, ratio * ends, "--", color=_WRONG, lw=0.8, zorder=0, label=label)
    if not finite.all():
        axes.plot([], [], " ", label=f"{(~finite).sum():,} not finite, not drawn")
    axes.set(xlim=ends, ylim=ends, xlabel=names[0], ylabel=names[1])
    axes.ticklabel_format(scilimits=(-3, 4))
    axes.locator_params(nbins=6)
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small", loc="upper right" if (ratio or 0) < 0 else "upper left")


def _band(axes: Axes, threshold: float, reach: float) -> None:
    bends = np.array([1 - threshold, 1, reach])  # where the floor of 1 ends
    x = np.sort([*-bends, *bends]).clip(-reach, reach)
    low, high = -most_accepted(-x, threshold), most_accepted(x, threshold)
    axes.fill_between(
        x, low, high, color=_RIGHT, alpha=0.16, zorder=0, label="within the threshold"
    )


def error_by_step(axes: Axes, curve: StepCurve) -> None:
    errors = bounded(np.abs(curve.estimates - curve.computed))
    if np.isnan(errors).all():
        at_fault = "estimate" if np.isfinite(curve.computed) else "computed value"
        no_data(axes, f"the {at_fault} is not finite, whatever the step.")
        return
    levels = [*errors[errors > 0], *filter(None, [curve.allowed])] or [1]
    low, high = min(levels) / 30, max(levels) * 30  # or a flat line's noise would fill the panel
    axes.set(xscale="log", yscale="log", xlabel="step", ylabel="|computed - estimated|")
    axes.set(xlim=(curve.steps[0] / 3, curve.steps[-1] * 3), ylim=(low, high))
    label = "the error: if flat, no step helps"
    axes.plot(curve.steps, np.where(errors > 0, errors, np.nan), "o-", color=_WRONG, label=label)
    if (exact := curve.steps[errors == 0]).size:
        axes.plot(exact, np.full(len(exact), low * 2), "v", color=_RIGHT, label="exactly 0")
    if unusable := int(np.isnan(errors).sum()):
        axes.plot([], [], " ", label=f"not finite at {counted(unusable, 'step')}")
    if curve.step:
        axes.axvline(curve.step, color=_GUIDE, ls=":", label="the checker's step")
    if curve.allowed:
        axes.axhline(curve.allowed, color=_GUIDE, ls="--", label="the most that it accepts")
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small")


def wrong_in_blob(axes: Axes, spread: Spread) -> None:
    along, (height, width), errors = blob_map(spread)
    colours = colormaps["Oranges"].with_extremes(bad="white", under=(_RIGHT, 0.3))
    shades = np.where(errors == 0, -1, 0.35 + 0.5 * errors / (largest(errors) or 1))
    extent = -0.5, width - 0.5, height - 0.5, -0.5
    style: dict[str, Any] = {"aspect": "auto", "origin": "upper", "interpolation": "nearest"}
    axes.imshow(shades, colours, vmin=0, vmax=1, extent=extent, **style)
    for axis, number in zip((axes.xaxis, axes.yaxis), along[::-1], strict=False):
        axis.set_label_text(f"axis {number}")
    axes.locator_params(integer=True, min_n_ticks=1)
    title = f"{map_title(spread)}\norange: the mean error; blue: right; white: zero, or not sampled"
    axes.set_title(title, fontsize="medium", **LITERAL)


def error_by_value(axes: Axes, spread: Spread) -> None:
    for wrong, label, colour, marker in (False, "right", _RIGHT, "."), (True, "wrong", _WRONG, "x"):
        values, errors = map(bounded, dots(spread, wrong))
        axes.scatter(values, errors, 24, colour, marker=marker, lw=1.2, label=label)
    axes.set_title(dots_title(spread), fontsize="medium", **LITERAL)
    axes.set_xlabel(spread.name, **LITERAL)
    axes.set_ylabel("computed - true")
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small")


def jacobian(
    axes: Axes, evidence: Evidence, points: Points, values: Array, reach: float
) -> AxesImage:
    height, width = shape = evidence.outputs.size, evidence.inputs.size
    image = cells(points, values, shape)
    place: dict[str, Any] = {
        "extent": (0, width, height, 0),
        "origin": "upper",
        "aspect": "auto",
        "interpolation": "nearest",
    }
    colours = colormaps["RdBu_r"].with_extremes(bad=_ABSENT)
    drawn = axes.imshow(image, colours, vmin=-(reach or 1), vmax=reach or 1, **place)
    if (not_finite := np.isnan(np.ma.filled(image, 0))).any():
        axes.imshow(np.where(not_finite, 1, np.nan), ListedColormap(["black"]), **place)
    _write_numbers(axes, image, reach or 1)
    for blob in list(evidence.outputs)[1:]:
        axes.axhline(blob.span.start, color="black", lw=0.6)
    for blob in list(evidence.inputs)[1:]:
        axes.axvline(blob.span.start, color="black", lw=0.6)
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    _name_blobs(axes.xaxis, evidence.inputs, **(slant if len(evidence.inputs) > 2 else {}))
    _name_blobs(axes.yaxis, evidence.outputs, rotation=90, va="center")
    return drawn


def angle_of_numbers(shape: tuple[int, ...]) -> int | None:
    """None for a Jacobian that has no room for its numbers."""
    fitting = (a for a, room in _ROOM_FOR_NUMBERS.items() if np.less_equal(shape, room).all())
    return next(fitting, None)


def _write_numbers(axes: Axes, image: Array, reach: float) -> None:
    if (angle := angle_of_numbers(image.shape)) is None:
        return
    style: dict[str, Any] = {"ha": "center", "va": "center", "rotation": angle, "fontsize": 7}
    for row, column in np.argwhere(~np.ma.getmaskarray(image)):
        value = image[row, column] + 0  # and not -0
        colour = "black" if abs(value) < 0.6 * reach else "white"  # as the cell is light or dark
        text = f"{value:.3g}" if len(f"{value:.3g}") <= _DIGITS else f"{value:.2g}"
        axes.text(column + 0.5, row + 0.5, text, color=colour, **style)


def mark_mismatches(axes: Axes, points: Points) -> None:
    x, y = points.columns[points.wrong] + 0.5, points.rows[points.wrong] + 0.5
    if axes.texts:  # a ring would cross a number, so the whole cell is framed
        axes.bar(x, 1, 1, y - 0.5, fill=False, edgecolor="black", lw=1.5, clip_on=False)
    elif 0 < len(x) <= _RINGS:
        axes.scatter(x, y, 180, facecolors="none", edgecolors=_WRONG, lw=1.5, clip_on=False)


def _name_blobs(axis: Axis, layout: FlatLayout, **style: Any) -> None:
    """Each name at its blob's middle. Where they would overlap, the larger blob's wins."""
    names: dict[float, str] = {}
    for blob in sorted(layout, key=lambda blob: -blob.count):
        middle = blob.span.start + blob.count / 2
        if blob.count and all(abs(middle - other) > layout.size / _NAMES for other in names):
            names[middle] = blob.name if len(blob.name) < 32 else f"...{blob.name[-28:]}"
    axis.set_ticks(list(names), list(names.values()), fontsize="small", **LITERAL, **style)
