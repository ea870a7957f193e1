"""Forward mode, undefined and batched gradients, nondet_tol, and gradgradcheck."""

import inspect

import pytest

import layerkit as lk
from tests.adapters.formulas import W, X
from tests.adapters.reports import only_finding, report_on
from tests.helpers import one_line

FORWARD = {"check_forward_ad": True, "check_backward_ad": False}


@pytest.mark.parametrize(
    ("jvp", "message"),
    [
        (lambda t, x: -t * x.cos(), "wrong-scale: The gradient of x is -1 times the true one"),
        (lambda t, x: (t * x.cos()).flip(1), "misplaced-gradient: The gradient of x has the right"),
        (lambda t, x: 0 * t, "Look for a tangent that the JVP leaves out"),
        (lambda t, x: t.clip(-99, 99) * x.cos(), "A JVP must be linear in the tangents"),
        (lambda t, x: t * x.cos() / t.count_nonzero(), "A JVP must be linear in the tangents"),
        (lambda t, x: t * x.cos() * t.min().sqrt().exp(), "A JVP must be linear in the tangents"),
    ],
)
def test_a_wrong_jvp_gets_its_cause(in_torch, jvp, message):
    function = in_torch.sine(jvp)
    assert lk.gradcheck(function, in_torch.leaf())
    report = report_on(function, in_torch.leaf(), check_forward_ad=True)
    assert message in only_finding(report) and "Reverse mode is right." in one_line(report)
    assert str(report).startswith("FAIL: Sine in forward mode")
    assert "Replay: lk.gradcheck(function, args, check_forward_ad=True, seed=1701)" in str(report)


def test_forward_mode_alone_runs_no_backward(in_torch):
    assert lk.gradcheck(in_torch.sine(backward=None), in_torch.leaf(), **FORWARD)
    with pytest.raises(lk.InconclusiveError, match="It has no JVP"):
        lk.gradcheck(in_torch.Exp, in_torch.leaf(), **FORWARD)


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
def test_forward_mode_reaches_parameters_and_repeats_a_mask(torch, in_torch, dtype):
    nn = torch.nn
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 2), nn.Dropout(0.2), nn.Tanh()).double()
    assert lk.gradcheck(model, in_torch.leaf(), dtype=dtype, **FORWARD).findings == []
    wrong = in_torch.sine(lambda t, x: 2 * t * x.cos())
    report = report_on(lambda m: wrong(m[0].bias), model, skip="args[0].0.weight", **FORWARD)
    assert "The gradient of args[0].0.bias is 2 times" in only_finding(report)


@pytest.mark.parametrize("factor", [1e3, 1e-4])
def test_a_tangent_beyond_float16s_range_is_no_fault(in_torch, factor):
    x = in_torch.leaf(X / 4, "float16")
    assert lk.gradcheck(lambda x: (factor * 4 * x).cumsum(1), x, **FORWARD).findings == []


def test_allowed_state_does_not_pass_over_a_test(torch, in_torch):
    class Lagging(torch.nn.Module):
        last = None

        def forward(self, x):
            lag = 0 if self.last is None else self.last - x.detach()
            self.last = x.detach().clone()
            return x.sin() + lag

    case, allow = (Lagging(), in_torch.leaf()), ["stateful-forward"]
    assert lk.gradcheck(*case, allow=allow, check_undefined_grad=False)
    assert "undecided: Since it depends on earlier calls" in str(report_on(*case, allow=allow))


def test_forward_mode_keeps_strides_and_passes_over_integers(torch, in_torch):
    def function(x):
        assert not x.is_contiguous()
        x[0].mul_(3)
        return x.sort(0)

    assert lk.gradcheck(function, in_torch.leaf().t(), check_batched_forward_grad=True, **FORWARD)


def test_too_large_a_jacobian_is_refused_in_forward_mode(torch):
    x = torch.arange(12_000.0, dtype=torch.float64, requires_grad=True)
    with pytest.raises(ValueError, match=r"12,000 x 12,000 entries, over the limit of 2\^27"):
        lk.gradcheck(torch.sin, x, **FORWARD)


@pytest.mark.parametrize(
    ("name", "on", "off", "message"),
    [
        (
            "an undefined grad_output multiplied",
            {},
            {"check_undefined_grad": False},
            "When grad_output is undefined, as when a later backward returns None, backward raises",
        ),
        (
            "a JVP that needs every tangent",
            FORWARD,
            {"check_undefined_grad": False, **FORWARD},
            "When only one input has a tangent, the gradient of x and w is wrong.",
        ),
        (
            "a backward that cannot run under vmap",
            {"check_batched_grad": True},
            {},
            "With a batch of grad_outputs, as in jacobian(vectorize=True), backward raises",
        ),
        (
            "a JVP that cannot run under vmap",
            {"check_batched_forward_grad": True, **FORWARD},
            FORWARD,
            "With a batch of tangents, as in jacfwd, the JVP raises",
        ),
    ],
)
def test_a_keyword_switches_its_test(in_torch, name, on, off, message):
    assert message in only_finding(report_on(*in_torch.CASES[name](), **on))
    assert lk.gradcheck(*in_torch.CASES[name](), **off)


def test_nondet_tol_allows_jitter_and_nothing_else(in_torch):
    x, unsteady = in_torch.leaf(), in_torch.jittering(1e-7)
    assert not report_on(unsteady, x)
    assert "which nondet_tol allows" in one_line(lk.gradcheck(unsteady, x, nondet_tol=1e-5))
    assert "more than the nondet_tol of 1e-09" in one_line(report_on(unsteady, x, nondet_tol=1e-9))
    for wrong in in_torch.jittering(0, 1.00001), in_torch.jittering(1e-7, 1.01):
        assert "times the true one" in one_line(report_on(wrong, x, nondet_tol=1))


def test_both_modes_to_second_order_in_jax(jax, in_jax):
    modes, x, jnp = {"order": 2, "modes": ("fwd", "rev")}, in_jax.array(X[0]), jax.numpy
    assert lk.gradcheck(in_jax.custom_sine(lambda x, t: t * jnp.cos(x)), x, **modes)
    constant = in_jax.custom_sine(lambda x, t: t * jax.lax.stop_gradient(jnp.cos(x)))
    assert lk.gradcheck(constant, x, modes=["fwd"])
    report = report_on(constant, x, order=2, modes=["fwd"])
    assert report.verdict == "fail" and "the JVP of" in str(report).splitlines()[0]
    with pytest.raises(TypeError, match="custom_vjp"):
        lk.gradcheck(*in_jax.CASES["softmax"](), modes=["fwd"])


def test_batches_and_unused_outputs_in_jax(jax, in_jax):
    x, jnp = in_jax.array(X[0]), jax.numpy
    batched = {"check_batched_grad": True, "check_batched_forward_grad": True}
    assert lk.gradcheck(
        jax.jit(lambda x: (jnp.sin(x), x.argmax())), x, modes=["fwd", "rev"], **batched
    )

    copy = jax.custom_batching.custom_vmap(lambda g: g)
    copy.def_vmap(lambda size, is_batched, g: (g[::-1], True))
    mixing = in_jax.custom(lambda x: x, lambda g, x: (copy(g),))
    assert lk.gradcheck(mixing, x)
    assert "With a batch of cotangents" in only_finding(
        report_on(mixing, x, check_batched_grad=True)
    )

    both = jax.custom_vjp(lambda x: (2 * x, 3 * x))
    both.defvjp(
        lambda x: (both(x.value), None), lambda _, g: (2 * g[0] + 3 * g[1],), symbolic_zeros=True
    )
    assert lk.gradcheck(both, x, check_undefined_grad=False)
    assert "has a SymbolicZero as its cotangent" in only_finding(report_on(both, x))


def test_gradgradcheck_takes_the_arguments_of_torchs(torch, in_torch):
    parameters = inspect.signature(torch.autograd.gradgradcheck).parameters.values()
    keywords = {p.name: p.default for p in parameters if p.default is not p.empty}
    assert lk.gradgradcheck(func=in_torch.Exp, inputs=in_torch.leaf(), **keywords)
    with pytest.raises(RuntimeError, match=r"(?s)backward of ExpOnTheSide.*lk\.gradgradcheck\("):
        lk.gradgradcheck(in_torch.ExpOnTheSide, in_torch.leaf())


def test_gradgradcheck_uses_the_grad_outputs_that_it_is_given(torch, in_torch):
    def backward(g, x):  # its second derivative is wrong only for a grad_output above 5
        return g * torch.where(g > 5, x.detach(), x).cos()

    function, x = in_torch.sine(backward=backward), in_torch.leaf()
    assert lk.gradgradcheck(function, x)
    assert not lk.gradgradcheck(function, x, torch.tensor(W + 9), raise_exception=False)
    for given, error, message in [
        ((x, x), ValueError, "grad_outputs holds 2, but the function has 1 differentiable output"),
        (x[0], ValueError, r"grad_output has shape \(4,\), but output has \(3, 4\)"),
        (W, TypeError, "grad_output must be a floating tensor, not ndarray"),
    ]:
        with pytest.raises(error, match=message):
            lk.gradgradcheck(function, x, given)


def test_gradgradcheck_can_draw_grad_outputs_that_are_not_contiguous(in_torch):
    def backward(g, x):
        return g * (x if g.is_contiguous() else x.detach()).cos()

    case = in_torch.sine(backward=backward), in_torch.leaf()
    report = lk.gradgradcheck(*case, gen_non_contig_grad_outputs=True, raise_exception=False)
    assert "missing-gradient: The gradient of x" in one_line(report)


def test_forward_over_reverse(torch, in_torch):
    slope = in_torch.sine(lambda t, x: 3 * t * x.cos())  # right but for its JVP
    cosine = in_torch.sine(backward=lambda g, x: g * slope(x + torch.pi / 2))
    x = in_torch.leaf()
    assert lk.gradgradcheck(cosine, x)
    assert lk.gradgradcheck(in_torch.sine(), x, check_fwd_over_rev=True, check_batched_grad=True)
    with pytest.raises(lk.GradientError, match=r"(?s)backward of Sine in forward mode.*is 3 times"):
        lk.gradgradcheck(cosine, x, check_fwd_over_rev=True, check_rev_over_rev=False)
