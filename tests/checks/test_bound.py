"""No pass states a bound below an error that it missed: one random error, in random layers."""

import json

import numpy as np
import pytest

import layerkit as lk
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


def random_layer(rng, mild=False):
    """A function, its gradient and its input, which may have mixed scales and lie near kinks.

    A `mild` one stays within float16's range.
    """
    steps = [STEPS[i] for i in rng.integers(len(STEPS), size=rng.integers(4))]
    end, end_gradient = list(ENDS.values())[rng.integers(len(ENDS))]
    scale, offset = 10.0 ** int(rng.integers(-6, 7)), rng.choice([0, 0, 0, 1e3])
    x = rng.normal(size=(rng.integers(2, 9), rng.integers(3, 9)))
    if mild:
        scale, offset = 1.0, 0
    if rng.random() < 0.3 and not mild:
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


def with_a_mask(function, gradient, x, rng):
    """Fills a third of the outputs with a huge value. A single output is left as it is."""
    shape = np.shape(function(x))
    mask = (np.arange(np.prod(shape, dtype=int)) % 3 == 1).reshape(shape)
    fill = rng.choice([-1e4, -1e9, -1e30])
    return lambda x: np.where(mask, fill, function(x)), lambda d, x: gradient(d * ~mask, x)


class WrongWhenFrozen(Formula):
    """Adds a second bottom, and uses `spoilt` while that one is frozen."""

    def __init__(self, function, gradient, spoilt):
        super().__init__(lambda x, b: function(x) + 0 * b[0], None)
        self.gradients = spoilt, gradient

    def backward_cpu(self, top, propagate_down, bottom):
        gradient = self.gradients[bool(propagate_down[1])]
        self.gradient = lambda d, x, b: (gradient(d, x), 0 * b)
        super().backward_cpu(top, propagate_down, bottom)


def in_half(torch, dtype, function, narrow, wide, x, **options):
    """Checks a kernel that works in float64 and rounds its results. `wide` is its fallback."""

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.tensor(function(x.detach().double().numpy())).to(x.dtype)

        @staticmethod
        def backward(ctx, d):
            (x,) = ctx.saved_tensors
            gradient = wide if x.dtype == torch.float64 else narrow
            return torch.tensor(gradient(*(t.detach().double().numpy() for t in (d, x)))).to(
                x.dtype
            )

    leaf = torch.tensor(x).to(dtype).requires_grad_()
    return lk.gradcheck(Kernel.apply, leaf, raise_exception=False, **options)


def trial(seed, mode, twist, torch):
    """Gives the report, the planted error, and its entry's `jump`, both over the largest entry."""
    rng, dtype = np.random.default_rng(seed), DTYPES[seed % 2]
    function, gradient, x = random_layer(rng, mild=twist == "half")
    while np.allclose(function(x), function(1.1 * x + 0.1), 1e-9, 0):  # flat, as a softmax's sum is
        function, gradient, x = random_layer(rng, mild=twist == "half")
    if twist == "half":
        half = (torch.float16, torch.bfloat16)[seed % 2]
        x, dtype = torch.tensor(x).to(half).double().numpy(), np.float64
    if twist == "mask":
        function, gradient = with_a_mask(function, gradient, x, rng)
    x = x.astype(dtype)
    y = function(x.astype(float))
    jacobian = np.array([gradient(v.reshape(y.shape), x.astype(float)) for v in np.eye(y.size)])
    least = {"half": -4, "rtol": -6}.get(twist, -9)
    share = rng.choice([-1, 1]) * 10 ** rng.uniform(least, 0) * (rng.random() < 0.85)
    entry, size = (rng.integers(y.size), rng.integers(x.size)), np.abs(jacobian).max()
    only_in = x.dtype if rng.random() < 0.3 else None
    options, exact = {"mode": mode, "seed": seed}, gradient
    if twist == "rtol":  # with a backward that uses a third of it, in every entry but that column's
        rtol = options["rtol"] = 10 ** rng.uniform(-5, -0.1)
        factors = 1 + rtol / 3 * rng.uniform(-1, 1, x.shape) * (rng.random() < 0.5)
        factors.flat[entry[1]] = 1

        def gradient(d, inputs):
            return exact(d, inputs) * (factors if inputs.shape == x.shape else 1)

    spoilt = planted(gradient, x, *entry, share * size, only_in)
    if twist == "half":
        report = in_half(torch, half, function, spoilt, exact if only_in else spoilt, x, **options)
    elif twist == "frozen":
        report = verdict_on(WrongWhenFrozen(function, exact, spoilt), [x, (1,)], **options)
    else:
        report = verdict_on(Formula(function, spoilt), [x], **options)
    return report, abs(share), jump(exact, x.astype(float), y, *entry) / size


def assert_bounded(trials, mode, twist=None, torch=None, undecided=1 / 20):
    verdicts, left_out = [], []
    for seed in range(trials):
        report, error, at_entry = trial(seed, mode, twist, torch)
        verdicts.append(report.verdict)
        stated = json.loads(report.to_json())
        assert report.verdict != "pass" or stated["resolution"] <= 1 / 4, (seed, report)
        if report.verdict == "pass" and stated["resolution"] < error:
            # The report must have counted entries out of its bound, and this must be such a one.
            assert stated["uncovered"] and at_entry > error, (seed, error, report)
            left_out.append(seed)
        assert error or report.verdict != "fail", (seed, report)
    assert len(left_out) <= len(verdicts) / 200, left_out
    # Or it would hold for a checker that decides nothing.
    assert min(verdicts.count("pass"), verdicts.count("fail")) > len(verdicts) * (
        3 / 10 - undecided
    )
    assert verdicts.count("inconclusive") < len(verdicts) * undecided


@pytest.mark.parametrize("mode", ["auto", "exhaustive", "projected"])
def test_a_pass_bounds_the_error_that_it_missed(mode, seeds):
    assert_bounded(50 * len(seeds), mode)


@pytest.mark.parametrize("mode", ["auto", "projected"])
@pytest.mark.parametrize("twist", ["rtol", "mask", "frozen", "half"])
def test_and_so_it_does_with_an_allowance(twist, mode, seeds, request):
    torch = request.getfixturevalue("torch") if twist == "half" else None
    assert_bounded(15 * len(seeds), mode, twist, torch, undecided=1 / 4)
