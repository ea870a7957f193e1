"""gradcheck of a Triton kernel, in Triton's own interpreter."""

import pytest

import layerkit as lk


@pytest.fixture
def softplus(torch, triton):

    global tl  # where the interpreter looks for it
    tl = triton.language

    @triton.jit
    def kernel(x, grad, out, n, factor, IS_BACKWARD: tl.constexpr, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        e = tl.exp(tl.load(x + i, mask=i < n))
        if IS_BACKWARD:
            tl.store(out + i, factor * tl.load(grad + i, mask=i < n) * e / (1 + e), mask=i < n)
        else:
            tl.store(out + i, tl.log(1 + e), mask=i < n)

    def launch(x, grad, factor, is_backward):
        out = x.new_empty(x.shape)
        grid = (triton.cdiv(x.numel(), 4),)
        kernel[grid](x.contiguous(), grad.contiguous(), out, x.numel(), factor, is_backward, 4)
        return out

    class Softplus(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.save_for_backward(x)
            ctx.factor = factor
            return launch(x, x, 1, False)

        @staticmethod
        def backward(ctx, grad):
            return launch(*ctx.saved_tensors, grad, ctx.factor, True), None

    return Softplus.apply


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_right_kernel_passes_and_a_wrong_one_fails(torch, softplus, dtype):
    x = torch.linspace(-2, 3, 6).reshape(2, 3).requires_grad_()
    assert lk.gradcheck(softplus, (x, 1), dtype=dtype).findings == []
    with pytest.raises(lk.GradientError, match="wrong-scale"):
        lk.gradcheck(softplus, (x, 2), dtype=dtype)
