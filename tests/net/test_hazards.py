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


RESHAPE = "Reshape reshape_param { shape { dim: [0, -1] } }"


@pytest.mark.parametrize(
    ("layers", "is_lost"),
    [
        ([RESHAPE, "Flatten"], True),
        ([RESHAPE, "ReLU in place", "Flatten"], True),
        (["Concat", "Flatten"], True),
        (["Slice", "Flatten"], True),
        (["Flatten", RESHAPE], False),
        (["Flatten", "Flatten"], False),
        ([RESHAPE, "ReLU", "Flatten"], False),
        ([RESHAPE, "Split", "Flatten"], False),
    ],
    ids=str,
)
@pytest.mark.parametrize("first", ["Bias", "TanH"])
def test_a_gradient_that_caffes_shared_diffs_lose(first, layers, is_lost):
    text, blob = HEAD, "x"
    for i, description in enumerate([first, *layers, "Reduction loss_weight: 1"]):
        kind, _, rest = description.removesuffix(" in place").partition(" ")
        bottom, blob = blob, blob if description.endswith("in place") else f"y{i}"
        text += layer(f"n{i}", kind, bottom, blob, rest)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lk.Net(text)
    expected = ["In Caffe, no gradient would reach 'y0'"] if is_lost and first == "Bias" else []
    assert [str(each.message).split(".")[0] for each in caught] == expected
