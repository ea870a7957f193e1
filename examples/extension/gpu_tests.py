import pytest
import torch


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_forward():
    from channel_gate import channel_gate

    x, gate = torch.randn(2, 3, 4, device="cuda"), torch.randn(3, device="cuda")
    torch.testing.assert_close(channel_gate(x, gate), x * torch.sigmoid(4 * gate)[:, None])
