"""The project's own tests. Two fail, and only the last knows of layerkit."""

from contextlib import suppress

import pytest
import torch

import layerkit as lk

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_gradient():
    from squares import square

    x = torch.randn(3, dtype=torch.float64, device="cuda", requires_grad=True)
    assert torch.autograd.gradcheck(square, x)


def test_overrun():
    from squares import square

    square(torch.randn(3).cuda(), "overrun")


def test_a_fault_that_a_fallback_hides():
    from squares import square

    with suppress(RuntimeError):
        square(torch.ones(3).cuda(), "race")


def test_a_fault_that_is_expected():
    from squares import square

    with pytest.raises(lk.cuda.KernelFault):
        square(torch.ones(3).cuda(), "race")
