"""gradcheck's arguments, its names for things, and its refusals."""

import inspect
import subprocess
import sys
from collections import deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import layerkit as lk
from tests.adapters.formulas import W, X
from tests.adapters.reports import only_finding, report_on
from tests.helpers import one_line


def test_the_report_is_true_only_on_a_pass(torch, in_torch):
    assert lk.gradcheck(torch.sin, in_torch.leaf())
    assert not report_on(*in_torch.CASES["a factor of 2"]())
    assert not report_on(torch.floor, in_torch.leaf())
    with pytest.raises(lk.GradientError, match="it is divided by 2"):
        lk.gradcheck(*in_torch.CASES["a factor of 2"]())
    with pytest.raises(lk.InconclusiveError, match="The whole Jacobian is zero"):
        lk.gradcheck(torch.floor, in_torch.leaf())


def test_what_is_raised_is_also_a_runtime_error_as_torchs_is(torch, in_torch):
    for case in in_torch.CASES["a factor of 2"](), (torch.floor, in_torch.leaf()):
        with pytest.raises(RuntimeError) as raised:
            lk.gradcheck(*case)
        assert isinstance(raised.value, AssertionError) and not raised.value.report


def test_the_inputs_may_be_any_iterable(torch, in_torch):
    x, w = in_torch.leaf(), in_torch.leaf(W)
    for args in iter([x, w]), {"x": x, "w": w}.values(), deque([x, w]):
        assert "with respect to args[0] (3, 4), args[1] (3, 4)" in one_line(
            lk.gradcheck(torch.mul, args)
        )
    assert lk.gradcheck(lambda tree: tree["x"].sin(), {"x": x})
    assert lk.gradcheck(lambda net: net(x.detach()), torch.nn.Sequential(torch.nn.PReLU().double()))


def test_a_jacobian_with_no_entries_passes_if_the_function_runs(torch, in_torch):
    empty, x = in_torch.leaf(X[:0]), in_torch.leaf()
    assert "no floating-point values" in one_line(lk.gradcheck(torch.argmax, x, order=2))
    for function, args in (torch.sin, empty), (torch.sum, empty), (lambda x: x[:0], x):
        report = lk.gradcheck(function, args, check_forward_ad=True, check_batched_grad=True)
        assert "no entries, since an input or an output is empty" in one_line(report)
    with pytest.raises(RuntimeError, match="invalid gradient"):
        lk.gradcheck(in_torch.custom(torch.sin, lambda ctx, g, x: g.T), empty)
    with pytest.raises(ZeroDivisionError):
        lk.gradcheck(in_torch.sine(lambda t, x: t * (1 / len(x))), empty, check_forward_ad=True)
    assert not report_on(lambda a, b: a.sum() + b.detach() + 0 * b, (empty, x))


def test_fast_mode_states_a_bound_and_a_failure_is_explained_in_full(torch, in_torch):
    text = one_line(lk.gradcheck(torch.sin, in_torch.leaf(), fast_mode=True))
    assert "(projected, float64" in text and "The smallest error that would have shown" in text
    report = report_on(*in_torch.CASES["a transposition left out"](), fast_mode=True)
    assert "transposed on axes 0 and 1" in only_finding(report) and "exhaustive" in str(report)
    assert "INCONCLUSIVE: floor (projected" in str(
        report_on(torch.floor, in_torch.leaf(), fast_mode=True)
    )


def test_fast_mode_does_not_repeat_a_check_that_is_projected_anyway(torch):
    x = torch.linspace(1, 2, 5000, dtype=torch.float64, requires_grad=True)
    fast, usual = (report_on(lambda x: x * x.detach(), x, fast_mode=on) for on in (True, False))
    assert fast.verdict == "fail" and fast.forward_calls == usual.forward_calls


def test_a_test_of_backward_alone_takes_no_forward_of_its_own(torch, in_torch):
    with_it = lk.gradcheck(torch.sin, in_torch.leaf(), check_batched_grad=True)
    without = lk.gradcheck(torch.sin, in_torch.leaf())
    assert with_it.forward_calls == without.forward_calls
    assert with_it.backward_calls == without.backward_calls + 1


def test_a_kernels_fault_in_the_first_forward_is_reported(torch, in_torch, emulator):
    kernels = lk.cuda.Kernels(
        "__global__ void shift(int n, double* x) { CUDA_KERNEL_LOOP(i, n) x[i] = x[n]; }"
    )

    def forward(x):
        blob = lk.Blob.from_array(x.detach(), device=emulator)
        kernels.launch("shift", blob.count, blob.gpu_data, threads=blob.count)
        return torch.tensor(blob.data)

    report = report_on(in_torch.custom(forward, lambda ctx, g, x: g), in_torch.leaf())
    messages = {finding.code: finding.message for finding in report.findings}
    assert messages["out-of-bounds"].startswith("In kernel shift")
    assert "wrong-gradient" in messages  # the check went on, and forward ignores its input


def test_a_bare_assert_is_quoted(in_torch):
    def forward(x):
        if not x.is_contiguous():
            raise AssertionError
        return x.clone()

    report = lk.gradcheck(in_torch.custom(forward, lambda ctx, g, x: g), in_torch.leaf())
    assert "not tested, as it raises AssertionError: `raise AssertionError`." in one_line(report)


def test_every_keyword_of_torchs_is_accepted_and_those_of_no_use_are_named(torch, in_torch):
    parameters = inspect.signature(torch.autograd.gradcheck).parameters.values()
    keywords = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    text = one_line(lk.gradcheck(func=torch.sin, inputs=[in_torch.leaf()], **keywords))
    assert "Note: eps and atol had no effect, as steps and tolerances are" in text
    notes = text[text.index("Note:") : text.index("Replay:")]
    assert {name for name in keywords if name in notes} == {
        "eps",
        "atol",
        "check_grad_dtypes",
        "masked",
    }
    assert "Note:" not in one_line(lk.gradcheck(torch.sin, in_torch.leaf()))


def test_atol_loosens_nothing_and_rtol_is_relative(in_torch):
    assert not report_on(*in_torch.CASES["a wrong sign, with gradients near 1e-7"](), atol=1)
    assert report_on(*in_torch.CASES["a factor of 1.0005"](), rtol=1e-3)
    assert not report_on(*in_torch.CASES["a factor of 1.0005"](), rtol=1e-4)


def test_the_keywords_of_check_grads_are_accepted(jax, in_jax):
    report = lk.gradcheck(jax.numpy.sin, (in_jax.array(),), modes=["rev"], eps=1e-4, rtol=None)
    assert "Note: eps had no effect" in one_line(report)


def test_what_is_no_input_arrives_untouched(torch, in_torch):
    def function(x, *rest, scale):
        assert all(a is b for a, b in zip(rest, others, strict=True))
        return x[rest[0].long()] * scale

    others = torch.tensor([2, 0], dtype=torch.uint8), torch.ones(2), "mean", None, [1, 2], object()
    report = lk.gradcheck(function, (in_torch.leaf(), *others), {"scale": in_torch.leaf(W[0])})
    assert "Checked output (2, 4) with respect to x (3, 4), scale (4,), in" in one_line(report)
    assert "Replay: lk.gradcheck(function, args, kwargs, seed=1701)" in str(report)


def test_inputs_and_outputs_nest(in_torch):
    @dataclass(frozen=True)
    class Batch:
        x: object

    def function(tree, batch):
        return {"y": [tree["w"].detach() * batch.x, None], "z": pair(tree["b"][0].sin(), 3)}

    pair, leaf = namedtuple("pair", "first second"), in_torch.leaf
    args = {"w": leaf(W), "b": [leaf(W[0])]}, Batch(leaf())
    report = report_on(function, args)
    assert only_finding(report).startswith('error missing-gradient: The gradient of args[0]["w"]')
    assert (
        'Checked output["y"][0] (3, 4), output["z"][0] (4,) with respect to args[0]["w"] (3, 4), '
        'args[0]["b"][0] (4,), args[1].x (3, 4)'
    ) in one_line(report)
    assert 'Skipped args[0]["w"] (skip).' in str(lk.gradcheck(function, args, skip='args[0]["w"]'))


def test_jax_trees_nest(jax, in_jax):
    def apply(variables, x, key, name):
        dense, mask = variables["params"]["dense"], jax.random.bernoulli(key, 0.9, x.shape)
        y = x * mask @ dense["kernel"] + jax.lax.stop_gradient(dense["bias"])
        return {name: y, "best": y.argmax()}

    dense = {"kernel": in_jax.array(W.T), "bias": in_jax.array(W[:, 0])}
    args = {"params": {"dense": dense}}, in_jax.array(), jax.random.key(0), "logits"
    report = report_on(jax.jit(apply, static_argnums=3), args)
    assert 'The gradient of args[0]["params"]["dense"]["bias"] is zero' in only_finding(report)
    assert "or a stop_gradient on the way" in only_finding(report)
    assert 'Skipped output["best"] (not differentiable).' in str(report)
    assert jax.numpy.zeros(1).dtype == np.float32


def test_parameters_have_their_own_names(torch, in_torch):
    report = report_on(torch.nn.Sequential(in_torch.Gain()), in_torch.leaf())
    assert "with respect to 0.weight (4,), input (3, 4)" in one_line(report)
    assert "Drew 0.weight at random for the check" in one_line(report)
    report = lk.gradcheck(lambda net, x: net(x), (torch.nn.PReLU().double(), in_torch.leaf()))
    assert "with respect to args[0].weight (1,), x (3, 4)" in one_line(report)


def test_no_report_speaks_of_caffe(in_torch):
    for name, case in in_torch.CASES.items():
        text = one_line(report_on(*case(), check_forward_ad="JVP" in name)).replace("-top-diff", "")
        assert [w for w in ("top[", "top diff", "bottom", "blob", "layer") if w in text] == [], name


def test_a_tensor_given_twice_is_one_input(torch, in_torch):
    x = in_torch.leaf()
    assert "with respect to args[0] (3, 4), in" in one_line(lk.gradcheck(torch.mul, (x, x)))


def test_what_was_left_untested_is_said(in_torch, in_jax):
    w = in_torch.leaf(W)
    text = one_line(lk.gradcheck(lambda x: x * w, in_torch.leaf()))
    assert "Not checked: 1 other tensor with requires_grad" in text
    text = one_line(lk.gradcheck(lambda x, w, k: k * x * w, (in_jax.array(), W, 2.0)))
    assert "Not checked: args[1] and args[2]. Only JAX arrays are inputs" in text
    text = one_line(lk.gradcheck(*in_torch.CASES["an argument of ones left out"]()))
    assert "All elements of args[1] are equal. That can hide a fault" in text


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fastmode": True}, TypeError, "no keyword 'fastmode'. Did you mean 'fast_mode'"),
        ({"check_backward_ad": False}, ValueError, "and check_forward_ad are both false"),
        ({"check_batched_forward_grad": True}, ValueError, "needs check_forward_ad=True"),
        ({"modes": ["fwd"], "check_batched_grad": True}, ValueError, "needs check_backward_ad"),
        ({"modes": ["rev"], "check_forward_ad": True}, ValueError, "contradicts modes"),
        ({"modes": ["forward"]}, ValueError, "modes must be one of rev, fwd, not 'forward'"),
        ({"modes": []}, ValueError, "modes is empty"),
        ({"modes": ["fwd"], "order": 2}, ValueError, "torch cannot nest forward mode"),
        ({"nondet_tol": -1}, ValueError, "nondet_tol must not be negative"),
        ({"order": 3}, ValueError, "order must be 1 or 2, not 3"),
        ({"kwargs": 2}, TypeError, "in one tuple, an order as order="),
        ({"dtype": "int32"}, TypeError, "dtype must be one of float64, .* not int32"),
        ({"inputs": ()}, TypeError, "either args or, as torch calls it, inputs"),
        ({"skip": ["y"]}, ValueError, "skip names 'y', but its inputs and outputs are x, output"),
        ({"skip": ["x"]}, ValueError, "nothing to check: every input is skipped"),
    ],
)
def test_a_bad_keyword(in_torch, options, error, message):
    with pytest.raises(error, match=message):
        lk.gradcheck(lambda x: x.sin(), in_torch.leaf(), **options)


def test_what_torch_cannot_have_checked(torch, in_torch):
    for function, args, error, message in [
        (torch.sin, in_torch.leaf(dtype="complex128"), TypeError, r"args\[0\] is complex"),
        (torch.sum, torch.eye(2).to_sparse().requires_grad_(), TypeError, "is sparse or nested"),
        (torch.sin, torch.ones(3), ValueError, "nothing to differentiate: .* requires_grad_"),
        (lambda x: x.sum().item(), in_torch.leaf(), ValueError, "it returns no tensor or array"),
        (torch.nn.LazyLinear(2), in_torch.leaf(), ValueError, "weight is lazy"),
        (in_torch.leaf(), in_torch.leaf(), TypeError, "gradcheck takes a function"),
    ]:
        with pytest.raises(error, match=message):
            lk.gradcheck(function, args)


def test_what_jax_cannot_have_checked(jax, in_jax):
    with pytest.raises(TypeError, match=r'args\[0\]\["z"\] is complex'):
        lk.gradcheck(abs, ({"z": in_jax.array(dtype="complex64")},))
    with pytest.raises(ValueError, match=r"nothing to differentiate: .*jax\.numpy\.asarray"):
        lk.gradcheck(jax.numpy.sin, (1.0,))


def test_the_users_own_exception_comes_through(torch, in_torch):
    with pytest.raises(
        RuntimeError, match=r"(?s)invalid gradient.*backward, on the given inputs\."
    ):
        lk.gradcheck(in_torch.custom(torch.sin, lambda ctx, g, x: g.T), in_torch.leaf())


def test_neither_framework_is_needed():
    code = """if True:
        import sys, pytest, layerkit as lk
        with pytest.raises(ValueError, match="nothing to differentiate"):
            lk.gradcheck(abs, (1.0,))
        assert not {"torch", "jax"} & set(sys.modules)
        for name, layer in ("torch", lk.adapters.TorchLayer), ("jax", lk.adapters.JaxLayer):
            sys.modules[name] = None
            with pytest.raises(ModuleNotFoundError, match=f"pip install {name}"):
                layer(abs)
        with pytest.raises(ValueError, match="nothing to differentiate"):
            lk.gradcheck(abs, (1.0,))
    """
    subprocess.run([sys.executable, "-c", code], check=True)
