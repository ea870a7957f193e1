import warnings

import pytest

import layerkit as lk
from tests.net.text import layer

HEAD = "input: 'x' input_shape { dim: [2, 3, 2, 2] }"
LEAKY = "ReLU relu_param { negative_slope: 0.1 }"


def chain(first, *in_place):
    text = HEAD
    for i, description in enumerate((first, *in_place)):
        kind, _, rest = description.partition(" ")
        text += layer(f"n{i}", kind, "y" if i else "x", "y", rest)
    return text


@pytest.mark.parametrize(
    ("layers", "unsafe"),
    [
        (["MVN", "ReLU"], ["n1"]),
        (["MVN mvn_param { normalize_variance: false }", "ReLU"], []),
        (["TanH", "Dropout"], ["n1"]),
        (["TanH", "Dropout phase: TEST"], []),
        (["TanH", "ReLU"], []),
        (["TanH", "ReLU", "Dropout", "Dropout"], ["n2"]),
        (["TanH", LEAKY], ["n1"]),
        (["Sigmoid", LEAKY], []),
        (["Softmax", "Scale"], ["n1"]),
        (["LRN", "Scale"], ["n1"]),
        (["Power power_param { power: 3 }", "Scale"], ["n1"]),
        (["Power power_param { scale: 3 }", "Scale"], []),
        (["ReLU", "BatchNorm"], []),
        (["Bias", "ReLU", "BatchNorm"], ["n2"]),
        (["BatchNorm", "Scale", "ReLU", "Dropout"], []),
    ],
    ids=str,
)
def test_only_what_spoils_caffes_backward_is_warned_of(layers, unsafe):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lk.Net(chain(*layers))
    assert [str(each.message).split("'")[1] for each in caught] == unsafe


def test_the_check_passes_and_says_so_too():
    with pytest.warns(UserWarning, match="Caffe's backward of the MVN layer 'n0' reads"):
        net = lk.Net(chain("MVN", "TanH"))
    findings = [(f.severity, f.code, f.blob) for f in lk.check(net).findings]
    assert findings == [("warning", "unsafe-in-place", "n0/top[0]")]
