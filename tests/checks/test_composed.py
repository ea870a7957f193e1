"""Random chains of right steps, with one random bug or none."""

import numpy as np
import pytest

from tests.helpers import DTYPES, codes, verdict_on
from tests.zoo.kit import Formula


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def norm(x):
    return np.sqrt(1 + np.square(x).sum(axis=1, keepdims=True))


# Each is a function, and its gradient from the top diff, the input and the output.
STEPS = [
    (np.tanh, lambda d, x, y: d * (1 - y * y)),
    (lambda x: np.sin(3 * x), lambda d, x, y: 3 * d * np.cos(3 * x)),
    (lambda x: np.maximum(x, x / 4), lambda d, x, y: np.where(x > 0, d, d / 4)),
    (np.abs, lambda d, x, y: d * np.sign(x)),
    (lambda x: x * x, lambda d, x, y: 2 * d * x),
    (softmax, lambda d, x, y: y * (d - (d * y).sum(axis=1, keepdims=True))),
    (lambda x: x - x.mean(axis=0), lambda d, x, y: d - d.mean(axis=0)),
    (lambda x: x.cumsum(axis=1), lambda d, x, y: d[:, ::-1].cumsum(axis=1)[:, ::-1]),
    (lambda x: x / norm(x), lambda d, x, y: (d - y * (d * y).sum(1, keepdims=True)) / norm(x)),
    (lambda x: np.sort(x), lambda d, x, y: np.take_along_axis(d, x.argsort().argsort(), 1)),
]
BUGS = {
    None: lambda g, d: g,
    "wrong-scale": lambda g, d: g * 1.0025,
    "missing-gradient": lambda g, d: g * (np.arange(g.shape[1]) > 0),
    "misplaced-gradient": lambda g, d: g[:, ::-1],
    "wrong-gradient": lambda g, d: g * np.linspace(0.9, 1.2, g.shape[1]),
    "nonlinear-in-top-diff": lambda g, d: g * np.abs(d).max(),
}


def chain(steps, scale, to_scalar, bug):
    def activations(x, weight):
        values = [x @ weight]
        for function, _ in steps:
            values.append(function(values[-1]))
        return values

    def function(x, weight):
        y = scale * activations(x, weight)[-1]
        return np.square(y).sum() if to_scalar else y

    def gradient(top_diff, x, weight):
        values = activations(x, weight)
        d = top_diff * scale * (2 * scale * values[-1] if to_scalar else 1)
        for (_, backward), before, after in zip(
            steps[::-1], values[-2::-1], values[::-1], strict=False
        ):
            d = backward(d, before, after)
        return BUGS[bug](d @ weight.T, top_diff), x.T @ d

    return Formula(function, gradient, params=[(4, 5)])


@pytest.mark.parametrize("mode", ["exhaustive", "projected"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_verdict_follows_the_bug(mode, dtype, seeds):
    for seed in range(30 * len(seeds)):
        rng = np.random.default_rng(seed)
        steps = [STEPS[i] for i in rng.integers(len(STEPS), size=rng.integers(1, 5))]
        bug = list(BUGS)[rng.integers(len(BUGS))] if seed % 3 else None
        layer = chain(steps, 10.0 ** int(rng.integers(-6, 7)), rng.random() < 0.4, bug)
        report = verdict_on(layer, [(3, 4)], dtype=dtype, mode=mode, seed=seed)
        assert report.verdict == ("fail" if bug else "pass"), (seed, report)
        assert codes(report) == [bug] * bool(bug), (seed, report)
