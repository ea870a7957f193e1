"""A function is called in the ways that training calls it, by gradcheck and by the layers."""

import numpy as np
import pytest

import layerkit as lk
from layerkit.adapters import JaxLayer, TorchLayer
from tests.adapters.formulas import W, X
from tests.adapters.reports import only_finding, report_on
from tests.helpers import blobs, codes, new_tops, one_line, verdict_on

MESSAGES = {
    "needs_input_grad swapped": "When the gradient of only {x} is asked for, the gradient of {x}",
    "an input read as contiguous": "When {x} is not contiguous, as after a transpose or a slice",
    "grad_output read as contiguous": "When grad_output is not contiguous",
    "an input overwritten": "forward overwrites {x} without autograd's knowledge",
    "grad_output overwritten": "backward overwrites the grad_output of {y}",
    "a saved value overwritten": "In a second backward, after retain_graph=True",
    "a Module's weight of ones left out": "The gradient of {x} is wrong",
    "grad_output ignored": "Whatever the incoming gradient of {y}, backward gives the same",
}


@pytest.mark.parametrize("name", MESSAGES)
def test_a_fault_is_named_by_gradcheck_and_through_the_layer(name, in_torch):
    function, args = in_torch.CASES[name]()
    report = report_on(function, args)
    x = "args[0]" if "args[0]" in str(report) else "x"
    assert not report and MESSAGES[name].format(x=x, y="output") in only_finding(report)
    report = verdict_on(TorchLayer(function), [x.detach().numpy() for x in args])
    assert report.verdict == "fail"
    assert MESSAGES[name].format(x="bottom[0]", y="top[0]") in only_finding(report)


def test_a_parameter_that_is_overwritten(torch, in_torch):
    class Scale(torch.nn.PReLU):
        def forward(self, x):
            return in_torch.custom(torch.mul, backward)(x, self.weight)

    def backward(ctx, g, x, w):
        return g * w, torch.sum(g * x, 0, out=w.data).clone()

    module = Scale(4).double()
    report = report_on(module, in_torch.leaf())
    assert "error modifies-input: backward overwrites weight without" in one_line(report)
    assert module.weight.tolist() == [0.25] * 4


def test_the_given_strides_reach_the_function(in_torch):
    function = in_torch.CASES["an input read as contiguous"]()[0]
    x = in_torch.leaf().t()
    for report in report_on(function, x), verdict_on(TorchLayer(function), [x.detach()]):
        assert "made contiguous, and wrong with the strides that were given" in one_line(report)


def test_a_backward_that_refuses_strides_is_loud_and_only_a_warning(torch, in_torch):
    flatten = in_torch.custom(torch.clone, lambda ctx, g, x: g.view(-1).view(x.shape))
    assert only_finding(lk.gradcheck(flatten, in_torch.leaf())).startswith(
        "warning assumes-contiguous: When grad_output is not contiguous, as when a transpose or a "
        "sum comes next, backward raises RuntimeError: view size"
    )


def test_a_fault_of_torchs_own_at_other_strides_is_a_warning(torch, in_torch):
    """Its CPU kernel reads a batch norm's weight as contiguous, as its gradcheck confirms."""
    args = in_torch.leaf(), None, None, in_torch.leaf(W[0]), None, True
    text = only_finding(lk.gradcheck(torch.nn.functional.batch_norm, args))
    assert text.startswith("warning assumes-contiguous: When weight is not contiguous")
    assert "the gradient of input is wrong. All of backward is torch's own." in text
    assert lk.gradcheck(torch.nn.functional.batch_norm, args, order=2)
    args = *args[:3], in_torch.leaf(W.ravel())[::3], *args[4:]
    assert not torch.autograd.gradcheck(torch.nn.functional.batch_norm, args, raise_exception=False)
    assert not report_on(torch.nn.functional.batch_norm, args)


def test_an_output_that_the_loss_does_not_use(torch, in_torch):
    class Both(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return 2 * x, 3 * x

        @staticmethod
        def backward(ctx, first, second):
            return None if first is None or second is None else 2 * first + 3 * second

    assert "uses only one of the outputs" in only_finding(report_on(Both, in_torch.leaf()))


def test_skip_switches_requires_grad_off(torch, in_torch):
    report = verdict_on(TorchLayer(in_torch.product(1, 0)), [X, W], skip=["bottom[0]"])
    assert "the wrong index into ctx.needs_input_grad" in only_finding(report)
    statistics, skip = [np.zeros(4), np.ones(4)], ["bottom[1]", "bottom[2]"]
    lk.check(TorchLayer(torch.nn.functional.batch_norm), [X, *statistics], skip=skip)


def test_right_work_in_place_passes(torch, in_torch):
    for function in in_torch.ExpInPlace, torch.exp_, torch.exp, torch.tanh_, torch.relu_:
        assert lk.check(TorchLayer(function), [X], in_place=True).findings == []
        assert lk.gradcheck(function, x := in_torch.leaf()).findings == []
        assert np.array_equal(x.detach(), X)


def test_a_gain_of_ones_is_drawn_for_compare_in_either_order(torch, in_torch):
    layers = TorchLayer(in_torch.Gain()), lk.layers.Scale()
    for pair in layers, layers[::-1]:
        assert codes(lk.compare(*pair, [(3, 4)], raise_exception=False)) == ["backward-mismatch"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(torch, in_torch, reentrant, dtype):
    from torch.utils.checkpoint import checkpoint

    class Checkpointed(torch.nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=reentrant)

    right = Checkpointed(torch.nn.LayerNorm(4), torch.nn.Dropout(0.2), torch.nn.Linear(4, 2))
    assert lk.check(TorchLayer(right.to(getattr(torch, dtype))), [X]).findings == []
    assert lk.gradcheck(right, x := in_torch.leaf(dtype=dtype)).findings == []
    assert "The gradient of x is wrong" in only_finding(report_on(Checkpointed(in_torch.Gain()), x))


def test_what_has_no_gradient_is_left_out(torch, in_torch):
    class Centre(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_non_differentiable(mean := x.mean())
            return x - mean, mean

        @staticmethod
        def backward(ctx, g, _):
            return g - g.mean()

    assert "Skipped top[1] (not differentiable)." in str(lk.check(TorchLayer(Centre), [X]))
    assert "Skipped output[1] (not differentiable)." in str(lk.gradcheck(Centre, in_torch.leaf()))
    frozen = in_torch.Gain().requires_grad_(False)  # and so still ones, at which it is right
    assert "Skipped param[0] (frozen)." in str(lk.check(TorchLayer(frozen), [X]))
    assert "Skipped weight (frozen)." in str(lk.gradcheck(frozen, in_torch.leaf()))


def test_a_function_that_leaves_autograd_altogether_fails(torch, in_torch):
    report = report_on(lambda x: torch.from_numpy(np.sin(x.detach().numpy())), in_torch.leaf())
    assert "or a detach, .data or .item() on the way" in only_finding(report)


def test_the_layer_takes_what_torch_gives(torch):
    for function, bottom in [
        (torch.nn.Embedding(4, 2, sparse=True), np.array([3, 0, 3])),
        (torch.nn.Linear(4, 2).bfloat16(), X),
        (lambda x: (x.sin(), None), X),
        (lambda x: {"sine": x.sin()}, X),
    ]:
        assert lk.check(TorchLayer(function), [bottom]).findings == []


def test_integers_keep_their_dtype(torch):
    def function(x, index):
        assert index.dtype == torch.int16
        return x[index.long()]

    lk.check(TorchLayer(function), [X, np.array([2, 0], np.int16)])


def test_eval_mode(torch, in_torch):
    dropout = torch.nn.Dropout()
    lk.compare(TorchLayer(dropout, phase="TEST"), lk.layers.Dropout(phase="TEST"), [X])
    assert dropout.training
    modes = set()
    dropout.register_forward_hook(lambda module, *_: modes.add(module.training))
    assert lk.gradcheck(dropout.eval(), in_torch.leaf()) and modes == {False}


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_the_callers_grad_mode_does_not_matter(torch, in_torch, mode):
    x = in_torch.leaf()
    with getattr(torch, mode)():
        assert lk.check(TorchLayer(torch.tanh), [X]).findings == []
        assert lk.gradcheck(torch.add, (x, torch.ones(4))).findings == []


def test_two_backwards_after_one_forward(torch):
    layer, bottom, top = TorchLayer(torch.exp), blobs(X), new_tops()
    layer.setup(bottom, top)
    layer.forward(bottom, top)
    for weight in 1, 3:
        top[0].diff = weight
        layer.backward(top, [True], bottom)
        np.testing.assert_allclose(bottom[0].diff, weight * np.exp(X))


def test_only_torchs_own_operations_share_a_forward(torch, in_torch):
    own, custom = (
        lk.gradcheck(f, in_torch.leaf(), mode="exhaustive") for f in (torch.exp, in_torch.Exp)
    )
    assert own.forward_calls <= custom.forward_calls - X.size  # one for each row of the Jacobian


def test_even_a_tiny_call_is_sketched_first(torch, in_torch):
    quick, full = (lk.gradcheck(torch.exp, in_torch.leaf(), mode=m) for m in ("auto", "exhaustive"))
    assert "(sketch," in str(quick) and quick.forward_calls < full.forward_calls / 2


def test_a_mask_must_be_the_same_in_both_passes(torch, in_torch):
    dropout = torch.nn.functional.dropout
    assert lk.gradcheck(dropout, in_torch.leaf()).findings == []
    anew = in_torch.custom(dropout, lambda ctx, g, x: dropout(g))
    assert "The gradient of args[0] is wrong" in only_finding(report_on(anew, in_torch.leaf()))


def test_the_forward_rule_of_a_custom_vjp(in_jax):
    function, args = in_jax.CASES["a forward rule with another value"]()
    for report in report_on(function, args), verdict_on(JaxLayer(function), [X]):
        assert only_finding(report).startswith("error forward-mismatch: Under jax.grad or jax.vjp")


def test_jax_is_asked_for_each_gradient_alone(jax, in_jax):
    product = jax.custom_vjp(lambda x, w: x * w)
    product.defvjp(
        lambda x, w: (x.value * w.value, (x.value * w.perturbed, w.value * x.perturbed)[::-1]),
        lambda saved, g: (g * saved[0], g * saved[1]),
        symbolic_zeros=True,
    )
    assert lk.gradcheck(product, args := (in_jax.array(), in_jax.array(W)))
    product.fwd = lambda x, w: (x.value * w.value, (w.value * w.perturbed, x.value * x.perturbed))
    assert "the gradient of only x is asked for" in only_finding(report_on(product, args))


def test_a_raw_key_is_an_input_of_the_layer(jax):
    noisy = JaxLayer(jax.jit(lambda x, key: x * jax.random.normal(key, x.shape)))
    assert "Skipped bottom[1] (integers)." in str(lk.check(noisy, [X, jax.random.PRNGKey(0)]))
