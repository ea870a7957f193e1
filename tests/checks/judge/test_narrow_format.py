"""Half formats at real sizes: right layers pass with a bound that means something."""

import pytest

import layerkit as lk
from tests.helpers import codes, one_line


def check(torch, function, *shapes, dtype="bfloat16"):
    generator = torch.Generator().manual_seed(0)
    args = [torch.randn(shape, generator=generator).to(getattr(torch, dtype)) for shape in shapes]
    return lk.gradcheck(function, [x.requires_grad_() for x in args], raise_exception=False)


def bias(torch, rows):
    class Bias(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, b):
            return x + b

        @staticmethod
        def backward(ctx, g):
            return g, (g if g.dtype == torch.float64 else g[:rows]).sum(0)

    return Bias.apply


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_long_sum_is_tested_in_parts(torch, dtype):
    right = check(torch, bias(torch, 1025), (1025, 8), (8,), dtype=dtype)
    assert right.verdict == "pass" and right._details.bound.resolution <= 1 / 4
    wrong = check(torch, bias(torch, 1024), (1025, 8), (8,), dtype=dtype)
    assert codes(wrong) == ["missing-gradient"] and "output[1024, " in one_line(wrong)


def test_a_sum_that_is_too_long_is_undecided(torch, monkeypatch):
    monkeypatch.setattr("layerkit.checks.judge.groups.MOST_GROUPS", 4)
    text = one_line(check(torch, bias(torch, 1025), (1025, 8), (8,)))
    assert text.startswith("INCONCLUSIVE") and "In bfloat16, its rounding could hide" in text


def rms_norm(x, w):
    h = x.float()
    return (h * (h.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * w.float()).to(x.dtype)


SMOOTH = {
    "rms norm": (rms_norm, (16, 1024), (1024,)),
    "softmax": (lambda x: (3 * x.float()).softmax(-1).to(x.dtype), (16, 512)),
    "attention": (lambda q, k, v: (q @ k.mT / 8).softmax(-1) @ v, *[(2, 64, 64)] * 3),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_layer_passes_with_no_kink(torch, name):
    report = check(torch, *SMOOTH[name])
    assert (report.verdict, report.findings) == ("pass", []), report
