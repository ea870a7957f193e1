"""No pass states a bound below an error that it missed: one random error, in random layers."""

import json

import numpy as np
import pytest

from tests.checks.test_composed import STEPS
from tests.helpers import DTYPES, verdict_on
from tests.zoo.kit import Formula

ENDS = {
    "elements": (lambda y: y, lambda d, y: d),
    "row maxima": (
        lambda y: y.max(axis=1),
        lambda d, y: d[:, None] * (np.arange(y.shape[1]) == y.argmax(axis=1)[:, None]),
    ),
    "sum of squares": (lambda y: np.square(y).sum(), lambda d, y: 2 * d * y),
    "l1 loss": (lambda y: np.abs(y).sum(), lambda d, y: d * np.sign(y)),
}


def random_layer(rng):
    """A function, its gradient and its input, which may have mixed scales and lie near kinks."""
    steps = [STEPS[i] for i in rng.integers(len(STEPS), size=rng.integers(4))]
    end, end_gradient = list(ENDS.values())[rng.integers(len(ENDS))]
    scale, offset = 10.0 ** int(rng.integers(-6, 7)), rng.choice([0, 0, 0, 1e3])
    x = rng.normal(size=(rng.integers(2, 9), rng.integers(3, 9)))
    if rng.random() < 0.3:
        x *= 10.0 ** rng.integers(-4, 3, x.shape[1])
    if rng.random() < 0.3:
        x.flat[rng.integers(x.size, size=3)] = [1e-4, -1e-7, 1e-10]

    def activations(x):
        values = [x]
        for function, _ in steps:
            values.append(function(values[-1]))
        return values

    def gradient(top_diff, x):
        values = activations(x)
        d = end_gradient(scale * top_diff, values[-1])
        for (_, backward), before, after in zip(
            steps[::-1], values[-2::-1], values[::-1], strict=False
        ):
            d = backward(d, before, after)
        return np.array(d)

    return lambda x: scale * (end(activations(x)[-1]) + x.dtype.type(offset)), gradient, x


def planted(gradient, x, row, column, error, dtype=None):
    """`gradient` with an error in one entry of its Jacobian; with `dtype`, only in that one."""

    def spoilt(top_diff, inputs):
        result = gradient(top_diff, inputs)
        if inputs.shape == x.shape and dtype in (None, inputs.dtype):
            result.flat[column] += error * top_diff.flat[row]
        return result

    return spoilt


def jump(gradient, x, y, row, column):
    """How much one entry changes within a short step of its input, as it does at a kink."""
    top_diff, step = np.zeros(y.shape), np.zeros(x.shape)
    top_diff.flat[row], step.flat[column] = 1, 1e-3 * max(abs(x.flat[column]), np.median(abs(x)))
    return abs(gradient(top_diff, x + step) - gradient(top_diff, x - step)).flat[column]


def trial(seed, mode):
    """Gives the report, the planted error, and its entry's `jump`, both over the largest entry."""
    rng, dtype = np.random.default_rng(seed), DTYPES[seed % 2]
    function, gradient, x = random_layer(rng)
    while np.allclose(function(x), function(1.1 * x + 0.1), 1e-9, 0):  # flat, as a softmax's sum is
        function, gradient, x = random_layer(rng)
    x = x.astype(dtype)
    y = function(x.astype(float))
    jacobian = np.array([gradient(v.reshape(y.shape), x.astype(float)) for v in np.eye(y.size)])
    share = rng.choice([-1, 1]) * 10 ** rng.uniform(-9, 0) * (rng.random() < 0.85)
    entry = rng.integers(y.size), rng.integers(x.size)
    only_in = x.dtype if rng.random() < 0.3 else None
    layer = Formula(function, planted(gradient, x, *entry, share * np.abs(jacobian).max(), only_in))
    report = verdict_on(layer, [x], mode=mode, seed=seed)
    return report, abs(share), jump(gradient, x.astype(float), y, *entry) / np.abs(jacobian).max()


@pytest.mark.parametrize("mode", ["auto", "exhaustive", "projected"])
def test_a_pass_bounds_the_error_that_it_missed(mode, seeds):
    verdicts, left_out = [], []
    for seed in range(50 * len(seeds)):
        report, error, at_entry = trial(seed, mode)
        verdicts.append(report.verdict)
        stated = json.loads(report.to_json())
        if report.verdict == "pass" and stated["resolution"] < error:
            # The report must have counted entries out of its bound, and this must be such a one.
            assert stated["uncovered"] and at_entry > error, (seed, error, report)
            left_out.append(seed)
        assert error or report.verdict != "fail", (seed, report)
    assert len(left_out) <= len(verdicts) / 200, left_out
    # Or it would hold for a checker that decides nothing.
    assert min(verdicts.count("pass"), verdicts.count("fail")) > len(verdicts) / 4
    assert verdicts.count("inconclusive") < len(verdicts) / 20
