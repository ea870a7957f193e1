"""What is said of a planted error is true of it, and nothing is said of one with no pattern."""

import re

import numpy as np
import pytest

from layerkit.checks import details_of
from layerkit.checks.explain import causes
from tests.helpers import one_line, verdict_on
from tests.zoo import formulas as f
from tests.zoo import realistic
from tests.zoo.kit import Formula

SIZES = {"exhaustive": (7, 9), "projected": (23, 61)}
both_modes = pytest.mark.parametrize("mode", SIZES)


def check_planted(slope, x, z, mode, seed):
    """Check exp(x) * z, with a backward that takes `slope` for its derivative by x."""
    layer = Formula(lambda x, z: np.exp(x) * z, lambda g, x, z: (g * slope(x, z), g * np.exp(x)))
    report = verdict_on(layer, [x, z], mode=mode, seed=seed, skip=["bottom[1]"])
    errors = [each for each in report.findings if each.code.endswith(("-gradient", "-scale"))]
    return " ".join(each.message for each in errors)


def draw(mode, seed):
    rng = np.random.default_rng(seed)
    return rng, rng.standard_normal(SIZES[mode]), rng.uniform(0.5, 2, SIZES[mode])


def a_range(rng, x):
    axis = int(rng.integers(2))
    low = int(rng.integers(1, x.shape[axis] - 3))
    high = int(rng.integers(low + 1, x.shape[axis] - 1))
    indices = np.indices(x.shape)[axis]
    return (lambda x: (low <= indices) & (indices <= high)), f"{low} to {high} of axis {axis}"


def a_sign(rng, x):
    sign = rng.choice([-1, 1])
    return (lambda x: sign * x > 0), f"where bottom[0] {'>' if sign > 0 else '<'} 0"


def a_border(rng, x):
    border = np.pad(np.zeros(np.subtract(x.shape, 2), bool), 1, constant_values=True)
    return (lambda x: border), "on the border of the last two axes"


def a_sign_in_a_range(rng, x):
    low = int(rng.integers(2, 4))
    return (lambda x: (x < 0) & (np.arange(x.shape[1]) >= low)), "where bottom[0] < 0"


def a_ratio(rng):
    ratio = round(rng.uniform(0.2, 0.9), 2)
    return (lambda x, z: ratio * np.exp(x) * z), f"{ratio} times the true one"


def a_zero(rng):
    return (lambda x, z: 0), "is zero, or never written"


def another_input(rng):
    return (lambda x, z: np.exp(x) * z * z), "the true one times bottom[1]"


def an_offset(rng):
    offset = round(rng.uniform(0.2, 0.9), 2)
    return (lambda x, z: np.exp(x) * z - offset), f"adding {offset} gives"


def fixed_size(x, slope):
    """Keep to the planted size, since the check tries others."""
    return lambda a, z: slope(a, z) if a.shape == x.shape else np.exp(a) * z


@both_modes
@pytest.mark.parametrize("where", [a_range, a_sign, a_border, a_sign_in_a_range])
@pytest.mark.parametrize("what", [a_ratio, a_zero, another_input, an_offset])
def test_the_place_and_the_kind_are_those_planted(where, what, mode, seeds):
    for seed in seeds:
        rng, x, z = draw(mode, seed)
        (inside, place), (wrong, kind) = where(rng, x), what(rng)
        slope = fixed_size(x, lambda x, z: np.where(inside(x), wrong(x, z), np.exp(x) * z))  # noqa: B023
        message = check_planted(slope, x, z, mode, seed)
        assert place in message and kind in message, (seed, message)


@both_modes
def test_a_threshold_lies_where_it_is_said_to(mode, seeds):
    for seed in seeds:
        rng, x, z = draw(mode, seed)
        edge = rng.uniform(0.2, 0.8)
        message = check_planted(lambda x, z: np.exp(x) * z * (1 + (x > edge)), x, z, mode, seed)  # noqa: B023
        said = float(re.search(r"where bottom\[0\] > (\d\.\d+)", message)[1])
        assert ((x > said) != (x > edge)).mean() < 0.01, (edge, message)


@both_modes
@pytest.mark.parametrize("axis", [0, 1])
def test_a_factor_for_each_index(axis, mode, seeds):
    for seed in seeds:
        rng, x, z = draw(mode, seed)
        factors = np.expand_dims(rng.uniform(2, 3, x.shape[axis]), 1 - axis)
        slope = fixed_size(x, lambda x, z: np.exp(x) * z * factors)  # noqa: B023
        assert f"each index of axis {axis}" in check_planted(slope, x, z, mode, seed)


@both_modes
def test_a_weight_on_the_coupling(mode, seeds):
    for seed in seeds:
        rng, x, _ = draw(mode, seed)
        k = round(rng.uniform(0.2, 0.9), 2)

        def gradient(g, x, k=k):
            return f.softmax(x) * (g - k * (g * f.softmax(x)).sum(1, keepdims=True))

        report = verdict_on(Formula(f.softmax, gradient), [x], mode=mode, seed=seed)
        assert f"other outputs than its own is {k} times" in one_line(report)


@both_modes
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 1])
def test_an_error_with_no_pattern_gets_no_cause(share, mode, seeds):
    unexplained = (
        r"The gradient of bottom\[0\] is wrong "
        r"((in )?at (least )?\d+ of \d+ inputs.*|(nearly )?everywhere)"
        r"(, by up|\. Its worst error is at least)"
    )
    for seed in (3 * seed + k for seed in seeds for k in range(3)):
        rng, x, z = draw(mode, seed)
        errors = rng.uniform(0.1, 1, x.shape) * (rng.random(x.shape) < share)
        slope = fixed_size(x, lambda x, z: np.exp(x) * z + errors)  # noqa: B023
        message = check_planted(slope, x, z, mode, seed)
        assert re.match(unexplained, message), (seed, message)


@pytest.mark.parametrize("case", realistic.bugs(40, 101), ids=lambda case: case.name)
def test_real_sizes_get_the_same_cause_within_the_budget(case, monkeypatch):
    def run():
        return verdict_on(*case.build(np.random.default_rng(0), np.float64), mode="projected")

    report = run()
    assert all(words in one_line(report) for words in case.says), report
    assert details_of(report).tested.evidence.spread.wrong.any()
    monkeypatch.setattr(causes, "CALLS", 0)
    plain = run()
    more = report.forward_calls + report.backward_calls - plain.forward_calls - plain.backward_calls
    assert 0 < more <= 500
