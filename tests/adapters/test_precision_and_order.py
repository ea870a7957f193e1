"""Narrow formats, and second derivatives."""

import numpy as np
import pytest

import layerkit as lk
from layerkit.adapters import TorchLayer
from tests.adapters.formulas import X
from tests.adapters.reports import only_finding, report_on
from tests.helpers import codes, one_line, verdict_on

HALVES = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def sine(in_torch, factor, only=""):
    def forward(x):
        if only not in str(x.dtype):
            raise TypeError(f"this kernel takes {only}")
        return x.sin()

    return in_torch.custom(forward, lambda ctx, g, x: factor * g * x.cos())


@HALVES
def test_a_half_format_is_held_against_float64(in_torch, dtype):
    report = lk.gradcheck(sine(in_torch, 1), x := in_torch.leaf(dtype=dtype))
    assert report.findings == [] and f" {dtype}, cpu)" in str(report)
    assert "is 1.02 times the true one" in only_finding(report_on(sine(in_torch, 1.02), x))


@HALVES
def test_a_fault_of_the_half_code_alone(torch, in_torch, dtype):
    def backward(ctx, g, x):
        return g * x.cos() * (1 if x.dtype == torch.float64 else 1.25)

    report = report_on(in_torch.custom(torch.sin, backward), in_torch.leaf(), dtype=dtype)
    assert report.verdict == "fail" and "The gradient of args[0] is" in only_finding(report)
    assert report.mismatches[0].computed / report.mismatches[0].estimated == pytest.approx(
        1.25, 0.02
    )
    assert f'Replay: lk.gradcheck(function, args, dtype="{dtype}", seed=1701)' in str(report)


@HALVES
def test_with_no_float64_reference_only_a_gross_error_is_a_verdict(in_torch, dtype):
    report = report_on(sine(in_torch, 1, dtype), x := in_torch.leaf(dtype=dtype))
    assert (report.verdict, report.findings) == ("inconclusive", [])
    assert f"undecided: {dtype} is too coarse for differences" in str(report)
    assert "not taken in float64, as it raises TypeError there" in str(report)
    assert "the sign is wrong" in only_finding(report_on(sine(in_torch, -1, dtype), x))


@HALVES
def test_a_half_format_inside_is_inconclusive(torch, dtype):
    report = verdict_on(TorchLayer(lambda x: x.to(getattr(torch, dtype)).sin().to(x.dtype)), [X])
    assert report.verdict == "inconclusive"
    assert f"forward rounds to {dtype} inside" in only_finding(report)


@HALVES
def test_half_formats_in_jax(jax, in_jax, dtype):
    x, jnp = in_jax.array(dtype=dtype), jax.numpy
    assert lk.gradcheck(jax.jit(jax.nn.softmax), x).findings == []
    wrong = in_jax.custom(jnp.sin, lambda g, x: (1.02 * g * jnp.cos(x),))
    assert "is 1.02 times the true one" in only_finding(report_on(wrong, x))
    never_float64 = jax.jit(lambda x: jax.lax.mul(x, jnp.full(x.shape, 1.3, dtype)))
    assert f"undecided: {dtype} is too coarse for differences" in str(report_on(never_float64, x))


def test_autocast(torch, in_torch):
    def layer(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            return (x @ w.T).tanh().float()

    report = lk.gradcheck(layer, [in_torch.leaf(x, "float32") for x in (X, X[::-1] / 3)])
    assert report.findings == [] and "bfloat16, cpu)" in str(report)


def test_float32_that_gives_way_far_out_is_no_fault(torch, in_torch):
    report = lk.gradcheck(torch.linalg.matrix_exp, x := in_torch.leaf(X[:, :3].copy(), "float32"))
    assert "does not follow a grad_output that is very large" in only_finding(report)
    for bend in (lambda g: g.clip(-1e4, 1e4)), lambda g: g.abs() if g.itemsize == 4 else g:
        bent = in_torch.custom(torch.clone, lambda ctx, g, x, bend=bend: bend(g))
        assert codes(report_on(bent, x)) == ["nonlinear-in-top-diff"]


def test_the_earth_movers_distance_has_noise_and_a_fault_in_it(torch, in_torch):
    """Its backward holds the match fixed, and its float64 forward calls float32 functions."""

    def match(a, b):
        distances = (a[:, :, None] - b[:, None]).square().sum(3)
        rows, columns = (max(a.shape[1], b.shape[1]) / x.shape[1] for x in (a, b))
        left, right, total = rows * a[..., :1] ** 0, columns * b[..., :1].mT ** 0, 0
        for level in (*-(4.0 ** np.arange(7, -2, -1)), 0):
            kernel = (level * distances).float().exp().double()
            offers = kernel * left / (1e-9 + kernel @ right.mT)
            asked = offers.sum(1, keepdim=True) * right
            moved = offers * right * (right / (asked + 1e-9)).float().clamp(max=1)
            right = (right - asked).float().relu().double()
            left = (left - moved.sum(2, keepdim=True)).float().relu().double()
            total = total + moved
        return total, distances

    def backward(ctx, g, a, b):
        pulls = 2 * (g[:, None, None] * match(a, b)[0])[..., None] * (a[:, :, None] - b[:, None])
        return pulls.sum(2), -pulls.sum(1)

    distance = in_torch.custom(lambda a, b: torch.mul(*match(a, b)).sum((1, 2)), backward)
    clouds = [in_torch.leaf(np.arange(6.0 * n).reshape(2, n, 3)) for n in (4, 5)]
    assert distance(*clouds).tolist() == pytest.approx([202.5, 854.37986])
    report = report_on(distance, clouds, loss_weight=1)
    fault, noise = report.findings
    assert (fault.code, noise.code) == ("wrong-gradient", "low-precision")
    assert "at the 3 elements from args[0][1, 2, 0] to args[0][1, 2, 2]" in fault.message
    assert fault.message.count("a term that backward takes for a constant") == 1
    assert "forward is as noisy as if it rounded to float32 inside" in noise.message
    found = [(m.computed, m.estimated) for m in report.mismatches if m.blob_id == 0]
    np.testing.assert_allclose(found, [(-3.8558, -3.7877)] * 3, atol=2e-3)


def test_second_order_in_torch(torch, in_torch):
    report = lk.gradcheck(in_torch.Exp, x := in_torch.leaf(), order=2)
    assert "Checked grad(x) (3, 4) with respect to x (3, 4), grad_output (3, 4)" in one_line(report)
    assert lk.gradcheck(torch.nn.Linear(4, 2).double(), x, order=2).findings == []
    assert lk.gradcheck(in_torch.ExpOnTheSide, x)
    report = report_on(in_torch.ExpOnTheSide, x, order=2)
    assert str(report).startswith("FAIL: the backward of ExpOnTheSide")
    assert "kept on the side all count as constants" in only_finding(report)
    assert "The first derivatives are right." in one_line(report)
    assert "Replay: lk.gradcheck(function, args, order=2, seed=1701)" in str(report)


def test_once_differentiable_fails_at_second_order(torch, in_torch):
    class Once(in_torch.Exp):
        backward = staticmethod(torch.autograd.function.once_differentiable(in_torch.Exp.backward))

    assert "once_differentiable, numpy" in only_finding(report_on(Once, in_torch.leaf(), order=2))


def test_a_wrong_first_order_comes_first(in_torch):
    report = report_on(*in_torch.CASES["a factor of 2"](), order=2)
    assert str(report).startswith("FAIL: Custom") and "divided by 2" in only_finding(report)


def test_a_backward_that_differs_when_it_is_recorded(torch, in_torch):
    function = in_torch.custom(torch.clone, lambda ctx, g, x: g * (1 + torch.is_grad_enabled()))
    assert lk.gradcheck(function, x := in_torch.leaf())
    assert "With create_graph=True, the gradient" in only_finding(report_on(function, x, order=2))


def test_second_order_in_jax(in_jax):
    case = in_jax.CASES["a constant slope, to second order"]()
    assert lk.gradcheck(*case)
    assert "JAX differentiates the forward rule's" in only_finding(report_on(*case, order=2))
