"""A check leaves the user's tensors, modules and random state as it found them."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import layerkit as lk
from layerkit.adapters import TorchLayer
from tests.adapters.formulas import X
from tests.helpers import one_line

CHECKS = {
    "a Module": lambda model, x: lk.gradcheck(model, x),
    "a closure": lambda model, x: lk.gradcheck(lambda x: model(x), x),
    "its parameters": lambda m, x: lk.gradcheck(lambda x, *_: m(x), (x, *m.parameters())),
    "another dtype": lambda model, x: lk.gradcheck(model, x, dtype="float64", order=2),
    "forward mode": lambda model, x: lk.gradcheck(model, x, check_forward_ad=True),
    "a layer": lambda model, x: lk.check(TorchLayer(model), [X]),
    "a layer's closure": lambda m, x: lk.check(TorchLayer(lambda x: m(x)), [X], dtype="float32"),
}


@pytest.fixture
def model(torch):
    nn = torch.nn
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.1), nn.Linear(4, 2))
    model[2].weight.grad = torch.full((2, 4), 7.0)
    return model


def snapshot(torch, model, x):
    tensors = [x, *model.parameters(), *model.buffers()]
    return [
        [(id(t), t.data_ptr(), t.dtype, t.requires_grad, t.tolist()) for t in tensors],
        [t.grad if t.grad is None else (id(t.grad), t.grad.tolist()) for t in tensors],
        [module.training for module in model.modules()],
        torch.get_rng_state().tolist(),
    ]


@pytest.mark.parametrize("name", CHECKS)
def test_after_a_pass(name, torch, in_torch, model):
    before = snapshot(torch, model, x := in_torch.leaf(dtype="float32"))
    CHECKS[name](model, x)
    assert snapshot(torch, model, x) == before


def test_after_an_interrupt(torch, in_torch, model):
    def interrupt(*_):
        if next(calls) == 20:
            raise KeyboardInterrupt

    calls = iter(range(100))
    model.register_forward_hook(interrupt)
    before = snapshot(torch, model, x := in_torch.leaf(dtype="float32"))
    with pytest.raises(KeyboardInterrupt):
        lk.gradcheck(model, x)
    assert snapshot(torch, model, x) == before


def test_after_checks_in_two_threads(torch, in_torch, model):
    before = snapshot(torch, model, x := in_torch.leaf(dtype="float32"))
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(lambda _: str(lk.gradcheck(model, x)), range(4)))) == 1
    assert snapshot(torch, model, x) == before


def test_a_graph_from_before_still_runs(torch, in_torch, model):
    twin, x = copy.deepcopy(model.eval()), in_torch.leaf(dtype="float32")
    loss = model(x).sum()
    lk.gradcheck(model, x, check_forward_ad=True)
    loss.backward()
    assert torch.equal(x.grad, torch.autograd.grad(twin(x).sum(), x)[0])


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_hook_on_grad_does_not_run_and_stays(torch, in_torch, reentrant):
    from torch.utils.checkpoint import checkpoint

    def step(parameter):  # as an optimiser in backward does
        steps.append(parameter.grad)
        parameter.grad = None

    linear, x, steps = torch.nn.Linear(4, 2).double(), in_torch.leaf(), []
    linear.weight.register_post_accumulate_grad_hook(step)
    assert lk.gradcheck(lambda net, x: checkpoint(net, x, use_reentrant=reentrant), (linear, x))
    assert steps == []
    linear(x).sum().backward()
    assert len(steps) == 1


def test_constants_that_the_function_writes_to(torch, in_torch):
    mean, variance, out = (torch.ones(shape, dtype=torch.float64) for shape in (4, 4, (3, 4)))
    args, kwargs = (in_torch.leaf(), mean, variance), {"training": True}
    report = lk.gradcheck(torch.nn.functional.batch_norm, args, kwargs)
    assert "It changes args[1] and args[2] in place." in one_line(report)
    assert lk.gradcheck(lambda x: out.copy_(x.sin()), in_torch.leaf()).findings == []
    assert all((t == 1).all() and not t.requires_grad for t in (mean, variance, out))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_script_gets_back_the_buffer_that_it_replaces(torch):
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1, dtype=torch.float64))

        def forward(self, x):
            self.calls = self.calls + 1
            return x * self.calls

    script = torch.jit.script(Counting())
    calls = script.calls
    assert lk.gradcheck(script, torch.tensor(X, requires_grad=True))
    assert script.calls is calls and calls.item() == 0
