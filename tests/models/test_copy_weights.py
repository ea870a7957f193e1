import numpy as np
import pytest

import layerkit as lk
from tests.models.resnet import convolution, port, trained
from tests.models.test_model import HEAD
from tests.net.text import dense, layer

CUBE = "input: 'x' input_shape { dim: [2, 4, 3, 3] }"


def made(torch, forward, **parts):
    model = type("Port", (torch.nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        model.add_module(name, part)
    return model.eval()


def refused(torch, net, model, says):
    state = {name: x.clone() for name, x in model.state_dict().items()}
    with pytest.raises(ValueError, match=says):
        lk.copy_weights(net, model)
    assert all(torch.equal(x, state[name]) for name, x in model.state_dict().items())


def test_a_residual_net_is_copied_and_the_module_keeps_its_mode(torch):
    net = trained()
    model = port(torch, net, "training").float()
    for x in model.state_dict().values():
        x.zero_()
    pairs = lk.copy_weights(net, model)
    assert pairs["res2b/bn"] == pairs["res2b/scale"] == "blocks.1.b.1" and len(pairs) == 18
    assert model.training and model.stem[1].num_batches_tracked == 0
    lk.compare(net, model.eval(), {})


def test_branches_may_run_in_another_order(torch):
    parts = (
        convolution("short", "x", 4, 1) + convolution("a", "x", 4, 1) + convolution("b", "a", 4, 1)
    )
    net = trained(text=CUBE + parts + layer("y", "Eltwise", "short b", "y"))
    nn = torch.nn
    units = {k: nn.Sequential(nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4)) for k in "pqr"}
    model = made(torch, lambda m, x: m.q(m.p(x)) + m.r(x), **units)
    assert lk.copy_weights(net, model)["short/scale"] == "r.1"
    lk.compare(net, model, {})


def test_twins_are_told_by_the_outputs_or_their_names_and_else_are_ambiguous(torch):
    net = trained(text=HEAD + dense("a", "x") + dense("b", "x") + layer("y", "Concat", "a b", "y"))

    def twins(names, order):
        def forward(model, x):
            return torch.cat([part(x) for part in model.children()][::order], 1)

        return made(torch, forward, **{name: torch.nn.Linear(4, 4) for name in names})

    assert lk.copy_weights(net, twins("pq", 1)) == {"a": "p", "b": "q"}
    assert lk.copy_weights(net, twins("BA", -1)) == {"a": "A", "b": "B"}
    refused(torch, net, twins("pq", -1), "ambiguous: p could be a or b")


def test_what_is_left_over_is_listed(torch):
    net, nn = trained(text=HEAD + dense("a", "x") + dense("b", "a")), torch.nn
    says = (
        r"these layers: b \[\(4, 4\) and \(4,\)\]\. No layer fits these submodules: 1 \[\(4, 4\)\]"
    )
    refused(torch, net, nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4, bias=False)), says)
    parts = {name: nn.Linear(4, 4) for name in "pqr"}
    refused(torch, net, made(torch, lambda m, x: m.q(m.p(x)), **parts), "never called: r")
    refused(torch, net, made(torch, lambda m, x: m.p(m.p(x)), p=parts["p"]), "serves both a and b")


def test_other_forms_of_the_same_weights(torch):
    options = "inner_product_param { num_output: 5 transpose: true }"
    text = (
        CUBE + layer("x/bn", "BatchNorm", "x", "n") + layer("fc", "InnerProduct", "n", "y", options)
    )
    net, nn = trained(text=text), torch.nn
    model = nn.Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 5, 3), nn.Flatten()).eval()
    model[0].weight.data *= 3
    lk.copy_weights(net, model)
    lk.compare(net, model, {})


def test_a_layer_module_gets_its_weights_before_its_first_call(torch):
    net = trained(text=HEAD + layer("p", "PReLU", "x", "p") + dense("a", "p"))
    model = torch.nn.Sequential(lk.adapters.LayerModule(lk.layers.PReLU()), torch.nn.Linear(4, 4))
    lk.copy_weights(net, model)
    np.testing.assert_allclose(model[0].param0.data, net.params["p"][0].data, 1e-6)
    lk.compare(net, model, {})


def test_misuse(torch):
    with pytest.raises(TypeError, match="Net first, not Tanh"):
        lk.copy_weights(torch.nn.Tanh(), trained())
    with pytest.raises(TypeError, match="into a torch Module, not str"):
        lk.copy_weights(trained(), "model.onnx")
