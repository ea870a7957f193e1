"""The project's own tests, which know nothing of layerkit. One fails."""

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_gradient():
    from squares import square

    x = torch.randn(3, dtype=torch.float64, device="cuda", requires_grad=True)
    assert torch.autograd.gradcheck(square, x)


def test_overrun():
    from squares import square

    square(torch.randn(3).cuda(), "overrun")
