"""Ports that hide their values or hold them in another order, and layers that inputs leave idle."""

import numpy as np
import pytest

import layerkit as lk
from layerkit.models import pool
from layerkit.models.values import Value
from tests.helpers import normal, one_line
from tests.models.test_model import blamed, column, compared, module, small
from tests.net.text import dense, layer

IMAGE = "input: 'x' input_shape { dim: [2, 3, 4, 5] }"
LRN = layer("n", "LRN", "x", "y", "lrn_param { local_size: 1 alpha: 1e-7 beta: 1 }")


def pointwise(name, bottom):
    options = "num_output: 4 kernel_size: 1 bias_term: false weight_filler { type: 'gaussian' }"
    return layer(name, "Convolution", bottom, name, f"convolution_param {{ {options} }}")


def two_layers():
    net = small(dense("a", "x"), layer("r", "ReLU", "a", "a"), dense("b", "a"))
    return net, *(net.params[name][0].data.T for name in "ab")


def test_a_function_is_proved_by_its_outputs():
    net, a, b = two_layers()

    def runtime(x):
        x *= 2  # which must not reach the net
        return {"scores": [np.maximum(x @ a, 0) @ b / 2], "name": "b"}

    report = lk.compare(net, runtime, {})
    assert "against runtime (compare, float32" in str(report) and "only forward" in one_line(report)
    assert column(report, "top") == {"input": "agrees", "a": "fused", "r": "fused", "b": "agrees"}


@pytest.mark.parametrize("factors", [(1.01, 1), (1, 1.01)])
def test_where_values_are_hidden_the_span_is_given(factors):
    net, a, b = two_layers()
    report = compared(net, lambda x: np.maximum(x @ a * factors[0], 0) @ b * factors[1])
    assert blamed(report) == [("forward-mismatch", None)]
    assert "in the 3 layers from a (InnerProduct) to b (InnerProduct)" in one_line(report)
    assert list(column(report, "top").values()) == ["agrees", "SUSPECT", "SUSPECT", "SUSPECT"]


def test_a_hidden_value_is_not_taken_for_the_layer_before(torch):
    net, a, b = two_layers()

    def port(x, b):  # its ReLU stops at 1, and the net's would do nothing to the result
        return torch.from_numpy(np.clip(x.detach().numpy() @ a, 0, 1)) @ b

    report = compared(net, module(torch, port, b))
    assert "in the 2 layers from a (InnerProduct) to r (ReLU)" in one_line(report)


def test_a_hidden_span_takes_in_a_layer_that_only_copies():
    net = small(layer("d", "Dropout", "x", "x"), layer("t", "TanH", "x", "y"), phase="TEST")
    assert "from d (Dropout) to t (TanH)" in one_line(compared(net, lambda x: np.tanh(x / 2)))


def test_a_later_value_is_not_taken_for_a_hidden_top(torch):
    def port(x):  # the last result is near the first layer's top, by chance
        return 1.01 * torch.from_numpy(np.tanh(x.detach().numpy() / 64))

    shrink = layer("p", "Power", "x", "p", "power_param { scale: 0.015625 }")
    net = small(shrink, layer("t", "TanH", "p", "t"), layer("s", "Sigmoid", "t", "s"))
    assert blamed(compared(net, module(torch, port))) == [("forward-mismatch", "s/top[0]")]


def test_a_difference_that_fades_is_not_blamed_on_a_later_gradient(torch):
    net = small(dense("a", "x"), layer("t", "TanH", "a", "t"), dense("b", "t"))
    net.params["b"][0].data[:, 0] = 0  # so the first unit reaches no output

    def port(x, a, shift, b):
        return (x @ a.T + shift).tanh() @ b.T

    a, b = (net.params[name][0] for name in "ab")
    net.params["a"][1].data = 1
    model = module(torch, port, a, np.array([2.0, 1, 1, 1]), b)
    assert blamed(compared(net, model)) == [("forward-mismatch", "a/top[0]")]
    net.params["b"][0].data[:, :3] = 0  # and now most units differ, so that no value is near
    model = module(torch, port, a, np.array([3.0, 3, 3, 1]), b)
    assert blamed(compared(net, model)) == [("forward-mismatch", "a/top[0]")]


def test_a_function_that_shows_nothing_proves_nothing():
    net = small(layer("a", "InnerProduct", "x", "a", "inner_product_param { num_output: 4 }"))
    report = compared(net, np.zeros_like)
    assert report.verdict == "inconclusive" and "one value all over" in one_line(report)
    with pytest.raises(TypeError, match="must return arrays, not NoneType"):
        compared(net, lambda x: None)


@pytest.mark.parametrize("as_array", [lambda x: x.numpy(), lambda x: x.detach().numpy()])
def test_a_module_with_no_gradients_is_proved_forward(torch, as_array):
    model = module(torch, lambda x: torch.from_numpy(np.tanh(as_array(x))))
    assert "only forward" in one_line(lk.compare(small(layer("t", "TanH", "x", "y")), model, {}))


def test_values_match_in_any_order_of_axes_but_outputs_do_not(torch):
    np.random.seed(0)
    net = lk.Net(IMAGE + pointwise("a", "x") + layer("r", "ReLU", "a", "a") + pointwise("b", "a"))
    a, b = (net.params[name][0].data[..., 0, 0].T for name in "ab")

    def port(a, b, order=(0, 3, 1, 2)):
        def forward(x, a, b):
            return ((x.permute(0, 2, 3, 1) @ a).relu() @ b).permute(order)

        return module(torch, forward, a, b)

    right = lk.compare(net, port(a, b), {})
    assert column(right, "port")["r"] == "relu, axes (0, 2, 3, 1)"
    assert column(right, "gradient")["a"] == "agrees"
    assert blamed(compared(net, port(a * 1.1, b))) == [("forward-mismatch", "a/top[0]")]
    assert blamed(compared(net, port(a, b * 1.1))) == [("forward-mismatch", "b/top[0]")]
    last = compared(net, port(a, b, (0, 1, 2, 3)))
    assert last.verdict == "fail" and "its axes in the order (0, 2, 3, 1)" in one_line(last)


def test_a_layer_that_needs_large_inputs_gets_them():
    net = lk.Net(IMAGE + LRN)
    assert column(lk.compare(net, lambda x: x / (1 + 1e-7 * x * x), {}), "top")["n"] == "agrees"
    report = compared(net, lambda x: x)
    assert blamed(report) == [("forward-mismatch", "n/top[0]")]
    assert "standard deviation of 64" in one_line(report)


def test_an_idle_layer_is_untested():
    given = compared(lk.Net(IMAGE + LRN), lambda x: x, {"x": normal(2, 3, 4, 5)})
    assert given.verdict == "inconclusive" and "too small for n to do anything" in one_line(given)
    twice = small(layer("a", "ReLU", "x", "a"), layer("b", "ReLU", "a", "b"))
    report = lk.compare(twice, lambda x: np.maximum(x, 0), {})
    assert column(report, "top") == {"input": "agrees", "a": "agrees", "b": "untested"}
    assert "On all inputs b did nothing" in one_line(report)


def test_a_scale_that_a_side_cannot_take_is_left_out():
    def picky(x):
        assert np.abs(x).max() > 0.5, "too faint"
        return np.exp(x * 4)

    report = one_line(
        lk.compare(small(layer("e", "Exp", "x", "y", "exp_param { scale: 4 }")), picky, {})
    )
    assert "0.015625 were left out: AssertionError: too faint" in report


def test_a_tiny_result_may_be_rounded_as_one_is():
    net = small(layer("e", "ELU", "x", "y"))
    lk.compare(net, lambda x: np.where(x > 0, x, np.exp(x) - 1), {"x": 1e-3 * normal(2, 4)})


def test_the_port_keeps_its_attributes(torch):
    class Counting(torch.nn.Tanh):
        def forward(self, x):
            self.calls += 1
            self.seen.append(x.shape)
            self.total += 1
            return super().forward(x)

    model = Counting()
    model.calls, model.seen, model.total = 0, [], torch.zeros(())
    lk.compare(small(layer("t", "TanH", "x", "y")), model, {})
    assert (model.calls, model.seen, model.total) == (0, [], 0)


def test_a_search_reads_only_the_values_near_it(monkeypatch):
    values = [Value(str(seed), normal(2, 3, seed=seed)) for seed in range(300)]
    searched, reads, agree = pool.Pool(values), [], pool.agree
    monkeypatch.setattr(pool, "agree", lambda *arguments: reads.append(1) or agree(*arguments))
    (match,) = searched.equal_to(values[7].array.T + 1e-7, 1e-6)
    assert (match.value, match.axes) == (values[7], (1, 0)) and len(reads) == 2
