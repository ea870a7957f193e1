"""Draw the pictures of the README and method.md: python docs/figures.py [FOLDER]"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import layerkit as lk
from layerkit.checks.flat import Array, FlatLayout, Slot
from layerkit.checks.measure.differences import Differences
from layerkit.checks.measure.stencil import Stencil
from layerkit.checks.precision import FLOAT64
from layerkit.checks.run.function import OneAtATime, OneHot, Points, TopDiffs

GREY, BLUE, ORANGE = "#777777", "#0072b2", "#d55e00"
Formula = Callable[[Array], Array]


class Scalar:
    """A function of one number around the point x, in the form that the checker measures."""

    precision, seed, refusal = FLOAT64, 0, None
    inputs = FlatLayout([(Slot("x", "bottom", 0), 0, (1,))])
    outputs = FlatLayout([(Slot("y", "top", 0), 0, (1,))])

    def __init__(self, forward: Formula, derivative: Formula, x: float) -> None:
        self.forward, self.derivative, self.x = forward, derivative, np.array([x])
        self.y = forward(self.x)

    def evaluate(self, points: Points) -> Array:
        x = points.values[:, None] if isinstance(points, OneAtATime) else np.array(points)
        return self.forward(x)

    def pull_back(self, top_diffs: TopDiffs, at: Array | None = None) -> Array:
        assert not isinstance(top_diffs, OneHot)
        return np.array(top_diffs) * self.derivative(self.x if at is None else at)


def interval(differences: Differences) -> tuple[float, float]:
    """Run the step search on the one input."""
    found = differences.columns(np.array([0]), wanted=np.zeros(1))
    return float(found.low[0, 0]), float(found.high[0, 0])


def two_panels() -> tuple[Figure, Array]:
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    panels = figure.subplots(1, 2)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def error_against_step() -> Figure:
    figure, panels = two_panels()
    cases = {
        "sin(3x) at 0.7": lambda x: np.sin(3 * x),
        "the same, with a kink 0.001 away": lambda x: np.sin(3 * x) + np.maximum(x - 0.701, 0),
    }
    steps, direction, true = np.geomspace(1e-12, 0.2, 120), np.ones(1), 3 * np.cos(2.1)
    for panel, (title, forward) in zip(panels, cases.items(), strict=True):
        stencil = Stencil(Scalar(forward, lambda x: 3 * np.cos(3 * x), 0.7), None)
        central = np.hstack([stencil.central_difference(direction, h) for h in steps])
        value, bound = np.hstack([stencil.at(direction, h) for h in steps])
        panel.loglog(steps, abs(central - true), ".", ms=3, c=GREY, label="central difference")
        panel.loglog(steps, abs(value - true), ".", ms=4, c=BLUE, label="stencil")
        panel.loglog(steps, bound, c=ORANGE, label="the stencil's error bound")
        panel.axvline(stencil.step, c=GREY, lw=0.8, ls=":", label="its usual step")
        panel.set(title=title, xlabel="step h", ylabel="error", ylim=(1e-16, 1e2))
    panels[0].legend(frameon=False, loc="upper center", ncols=2, fontsize=9)
    return figure


def kink() -> Figure:
    def forward(x: Array) -> Array:
        return np.maximum(x - 1, (1 - x) / 2) + (x - 1) ** 2

    def derivative(x: Array) -> Array:
        return np.where(x > 1, 1, -0.5) + 2 * (x - 1)

    figure, (left, right) = two_panels()
    t = np.linspace(-0.4, 0.4, 201)
    low, high = interval(Differences(Scalar(forward, derivative, 1.0)))
    label = f"slopes that pass: [{low:.3f}, {high:.3f}]"
    left.fill_between(1 + t, low * t, high * t, color=ORANGE, alpha=0.25, lw=0, label=label)
    left.plot(1 + t, forward(1 + t), c=BLUE, label="forward")
    left.set(title="on the kink", xlabel="x")
    left.legend(frameon=False, loc="upper left", fontsize=9)

    distances = np.geomspace(1e-16, 1e-2, 29)
    functions = [Scalar(forward, derivative, 1 + distance) for distance in distances]
    lows, highs = np.transpose([interval(Differences(each)) for each in functions])
    central = [Stencil(each, None).central_difference(np.ones(1), 1e-4) for each in functions]
    right.semilogx(distances, central, c=GREY, label="central difference, h = 1e-4")
    right.vlines(distances, lows, highs, color=ORANGE, label="the step search's interval")
    right.plot(distances, [*zip(lows, highs, strict=True)], "_", c=ORANGE)
    right.set(title="beside it", xlabel="distance from the kink", ylabel="derivative")
    right.legend(frameon=False, loc="lower right", fontsize=9)
    return figure


def quantisation() -> Figure:
    def forward(x: Array) -> Array:
        return x + np.round(x * 1024) / 1024

    function = Scalar(forward, lambda x: np.full_like(x, 2), 1.0002)
    differences = Differences(function)
    assert differences.noise.due_to == "quantisation"
    average, local = interval(differences), interval(differences.without_quantisation())

    figure, (left, right) = two_panels()
    t = np.linspace(-2.5e-3, 2.5e-3, 1001)
    left.plot(1e3 * t, 1e3 * (forward(function.x + t) - function.y), c="black", lw=1)
    left.plot(1e3 * t, 1e3 * t * np.mean(average), c=ORANGE, label="average slope")
    left.plot(1e3 * t, 1e3 * t * np.mean(local), c=BLUE, ls="--", label="local slope")
    left.set(title="x + round(1024 x) / 1024", xlabel="change in x / 0.001")
    left.set(ylabel="change in y / 0.001")
    left.legend(frameon=False, fontsize=9)

    steps, stencil = np.geomspace(1e-5, 0.5, 300), Stencil(function, None)
    central = [stencil.central_difference(np.ones(1), h) for h in steps]
    right.semilogx(steps, central, ".", ms=3, c=GREY, label="central difference")
    label = "jumps as noise: [{:.2f}, {:.2f}]".format(*average)
    right.axhspan(*average, color=ORANGE, alpha=0.4, lw=0, label=label)
    label = "no jumps as noise: [{:.2f}, {:.2f}]".format(*local)
    right.axhline(np.mean(local), c=BLUE, ls="--", label=label)
    right.set(title="what the step search gives", xlabel="step h", ylabel="derivative")
    right.legend(frameon=False, loc=(0.4, 0.12), fontsize=9)
    return figure


def report() -> Figure:
    """Check the layer in the README, as its command with --plot does."""
    readme, names = (Path(__file__).parents[1] / "README.md").read_text(), {}
    exec(re.findall(r"```python\n(.*?)```", readme, re.S)[0], names)
    return lk.check(names["Leaky"](), [(3, 4)], raise_exception=False).plot()


def main(folder: Path) -> None:
    for draw in (error_against_step, kink, quantisation, report):
        with np.errstate(all="ignore"):
            draw().savefig(folder / f"{draw.__name__}.png", dpi=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "images")
