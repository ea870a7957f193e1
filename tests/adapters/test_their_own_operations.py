"""The frameworks' own operations are right, so any finding here is a false alarm."""

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import normal

# Each takes torch, and gives a function and the shapes of its inputs.
TORCH = {
    "LSTM": lambda t: (t.nn.LSTM(2, 2, 2, dropout=0.2), (3, 2, 2)),
    "attention": lambda t: (t.nn.MultiheadAttention(4, 2, bias=False), *[(3, 1, 4)] * 3),
    "batch norm": lambda t: (t.nn.BatchNorm2d(2, momentum=None), (3, 2, 2, 2)),
    "embedding": lambda t: (lambda w: t.embedding(w, t.tensor([1, 0, 1]), sparse=True), (3, 2)),
    "sort": lambda t: (t.sort, (3, 4)),
    "svd": lambda t: (lambda a: t.linalg.svd(a, full_matrices=False), (3, 2)),
    "cholesky": lambda t: (lambda a: t.linalg.cholesky(a @ a.T), (3, 5)),
    "fft": lambda t: (t.fft.rfft, (6,)),
    "identity": lambda t: (t.nn.Identity(), (3,)),
    "as_strided": lambda t: (lambda x: x.as_strided((2, 2), (1, 1)), (3,)),
    "vmap": lambda t: (t.vmap(t.dot), (2, 3), (2, 3)),
    "a gradient": lambda t: (t.func.grad(lambda x: x.sin().prod()), (3,)),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", TORCH)
def test_torch(name, dtype, torch, in_torch):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        function, *shapes = TORCH[name](torch)
    args = [in_torch.leaf(normal(*shape, seed=i)) for i, shape in enumerate(shapes)]
    assert lk.gradcheck(function, args, dtype=dtype).findings == []


def test_a_bias_that_cancels_is_only_said_to_be_untested(torch, in_torch):
    nn = torch.nn
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        block = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(True))
    for seed in range(4):
        report = lk.gradcheck(block, in_torch.leaf(normal(2, 2, 6, 6, seed=seed), "float32"))
        assert [(f.code, f.blob) for f in report.findings] == [("zero-gradient", "0.bias")]


def test_a_gradient_that_is_one_rounding_at_one_grad_output_alone(in_torch):
    args = [in_torch.leaf(normal(n), "float32") for n in (3, 1)]
    report = lk.gradcheck(lambda x, b: (x + b) - (x + b).mean(), args)
    assert [(f.code, f.blob) for f in report.findings] == [("zero-gradient", "b")]


def test_jax(jax, in_jax):
    def recur(w, xs):
        step = jax.checkpoint(lambda h, x: (jax.numpy.tanh(w @ h + x), jax.numpy.sort(h + x)))
        return jax.lax.scan(step, np.zeros(3, xs.dtype), xs)

    args = [in_jax.array(normal(n, 3, seed=n), "float32") for n in (3, 4)]
    assert lk.gradcheck(jax.jit(recur), args).findings == []
