"""Functions for the numerics to measure: in any format, noisy, or given along one line."""

import numpy as np

from layerkit.checks.flat import FlatLayout, Slot
from layerkit.checks.measure.noise import Noise
from layerkit.checks.precision import FLOAT64
from tests.checks.closed_form import ClosedForm


class Stored(ClosedForm):
    """Rounds its inputs and results to a format, and keeps a record of its calls."""

    def __init__(self, precision, forward, x, backward=None):
        self.precision, self.points, self.backward_calls = precision, [], 0
        rounded = precision.rounded

        def stored_forward(x):
            self.points.append(rounded(x))
            return rounded(np.asarray(forward(rounded(x)), float))

        def stored_backward(v, x):
            self.backward_calls += 1
            return rounded(backward(rounded(v), rounded(x)))

        super().__init__(stored_forward, rounded(np.array(x, float)), stored_backward)
        self.points.clear()

    @property
    def perturbations(self):
        """The largest change of an input, in each call of forward."""
        return np.abs(np.array(self.points) - self.x).max(axis=1)


class Line:
    """Outputs as a function of t, which counts its calls."""

    def __init__(self, formula):
        self.formula, self.calls = formula, 0
        self.origin = np.atleast_1d(formula(0.0))
        self.outputs = FlatLayout([(Slot("y", "top", 0), 0, self.origin.shape)])

    def __call__(self, t):
        self.calls += 1
        return np.atleast_1d(self.formula(t))


def with_noise(forward, deviation, outputs=1, seed=0):
    """Add new, independent errors in every call."""
    rng = np.random.default_rng(seed)
    return lambda x: forward(x) + deviation * rng.normal(size=outputs)


def known_noise(level, outputs=1, precision=FLOAT64):
    return Noise(np.full(outputs, level), np.full(outputs, precision.eps), precision, "stored")


def staircase(t, width, first_jump):
    """Round t to a grid, so that the average slope is 1."""
    return width * np.ceil((t - first_jump) / width)


def to_bits(values, bits):
    """Round to a significand of so many bits."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(fractions * 2**bits), exponents - bits)
