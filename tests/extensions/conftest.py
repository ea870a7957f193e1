import pytest

import layerkit as lk
from tests.extensions.kit import PROJECT


@pytest.fixture
def block(torch, emulator):
    with lk.emulate_cuda():
        yield


@pytest.fixture
def squares(torch, emulator):
    """The project's package, within its block."""
    with lk.emulate_cuda(PROJECT):
        import squares

        yield squares


@pytest.fixture
def x(torch, block):
    values = torch.linspace(-2, 3, 6, dtype=torch.float64).reshape(2, 3)
    return values.sin().cuda().requires_grad_()
