import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cpp.building.prebuilt import runtime_folder
from tests.conftest import open_or_skip
from tests.helpers import normal
from tests.models.test_model import small
from tests.net.text import dense

GATE = Path(__file__).parents[2] / "examples/cpp/channel_gate_layer.cpp"


def wrapped(layer, **options):
    return lk.adapters.LayerModule(layer, **options)


def leaf(torch, *shape, seed=0):
    return torch.tensor(normal(*shape, seed=seed), requires_grad=True)


def test_several_calls_in_one_graph_keep_their_own_contexts(torch):
    module, x, y = wrapped(lk.layers.PReLU()), leaf(torch, 2, 3), leaf(torch, 5, 3, seed=1)

    def gradients(prelu):
        loss = prelu(prelu(x) - 0.5).square().sum() + prelu(y).sum()
        return torch.autograd.grad(loss, [x, y, module.param0])

    ours = gradients(module)
    torch.testing.assert_close(ours, gradients(lambda x: torch.prelu(x, module.param0)))
    assert module.layer.blobs == []


def test_a_cpp_layer_may_be_called_twice(torch):
    open_or_skip("cuda-emulated", runtime_folder)
    module = wrapped(lk.cpp.load(GATE))
    inputs = [leaf(torch, count, 3, 2, 2, seed=count) for count in (1, 2)]
    apart = [torch.autograd.grad(module(x).square().sum(), x)[0] for x in inputs]
    together = torch.autograd.grad(sum(module(x).square().sum() for x in inputs), inputs)
    torch.testing.assert_close(list(together), apart)
    assert together[0].any()


def test_a_nets_own_layer_serves_in_its_port(torch):
    net = small(dense("a", "x"))
    module = wrapped(net.layers["a"])
    lk.compare(net, module, {}, dtype="float32")
    module(torch.ones(3, 4)).sum().backward()
    torch.optim.SGD(module.parameters(), 1).step()
    assert module.param1.tolist() == [-3] * 4 and not net.params["a"][1].data.any()


def test_the_phase_and_the_seed_are_torchs(torch):
    module, x = wrapped(lk.layers.Dropout()), torch.ones(64, requires_grad=True)
    torch.manual_seed(0)
    first, second = module(x), module(x)
    torch.manual_seed(0)
    assert torch.equal(module(x), first) and not torch.equal(first, second)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    assert torch.equal(module.eval()(x), x)


def test_statistics_are_buffers_that_training_updates(torch):
    module, x = wrapped(lk.layers.BatchNorm()), leaf(torch, 8, 3)
    module(x).sum().backward()
    assert not list(module.parameters())
    torch.testing.assert_close(module.param0, x.mean(0))


def test_labels_and_several_tops(torch):
    x, labels = leaf(torch, 2, 4), torch.tensor([1, 3])
    losses = wrapped(lk.layers.SoftmaxWithLoss()), torch.nn.CrossEntropyLoss()
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss(x, labels), x) for loss in losses))
    _, right = wrapped(lk.layers.Slice(), tops=2)(x)
    np.testing.assert_array_equal(torch.autograd.grad(right.sum(), x)[0], [[0, 0, 1, 1]] * 2)
    with pytest.raises(TypeError, match="takes tensors, not list"):
        losses[0](x, [1, 3])


def test_torch_is_not_needed_until_it_is_used():
    script = (
        "import sys, layerkit as lk; lk.adapters.TorchLayer, lk.copy_weights;"
        "assert 'torch' not in sys.modules; sys.modules['torch'] = None;"
        "from layerkit.adapters import *; LayerModule(None)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: LayerModule needs torch" in ran.stderr
