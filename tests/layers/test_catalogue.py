import numpy as np
import pytest

import layerkit as lk
from tests.helpers import DTYPES, blobs, codes, normal, run_forward, verdict_on
from tests.layers.catalogue import IN_PLACE, WITH_BACKWARD, WITHOUT_BACKWARD


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.type)


def test_every_layer_is_in_the_table():
    listed = {case.type for case in (*WITH_BACKWARD, *WITHOUT_BACKWARD)}
    assert listed == set(lk.layers.__all__) and len(listed) == 56


@each(WITH_BACKWARD)
@pytest.mark.parametrize("dtype", DTYPES)
def test_gradients(case, dtype):
    arrays = case.bottom(np.random.default_rng(0))
    options = {"tops": case.tops, "dtype": dtype, "seed": 0, "in_place": case in IN_PLACE}
    report = verdict_on(case.layer(), arrays, **options)
    assert report.verdict == "pass", (case, report)
    assert set(codes(report, "warning")) <= {"zero-gradient"}, (case, report)
    checker = (
        lk.GradientChecker(1e-5, 1e-6) if dtype == np.float64 else lk.GradientChecker(2e-3, 1e-2)
    )
    top = [lk.Blob(dtype=dtype) for _ in range(case.tops)]
    checker.check_gradient_exhaustive(case.layer(), blobs(*arrays, dtype=dtype), top)


@each(WITHOUT_BACKWARD)
def test_the_rest_have_no_backward_and_keep_the_contract(case):
    with pytest.raises(lk.InconclusiveError, match="It has no backward") as raised:
        lk.check(case.layer(), case.bottom(np.random.default_rng(0)), tops=case.tops)
    assert raised.value.report.findings == []


@each(WITH_BACKWARD)
def test_backward_survives_a_later_layer_overwriting_the_top(case):
    gradients = []
    for overwritten in (False, True):
        np.random.seed(0)
        layer, bottom = case.layer(), blobs(*case.bottom(np.random.default_rng(0)))
        top = [lk.Blob() for _ in range(case.tops)]
        layer.setup(bottom, top)
        layer.forward(bottom, top)
        for blob in top:
            blob.diff = np.cos(np.arange(blob.count)).reshape(blob.shape)
            blob.data += overwritten
        layer.backward(
            top, [f"bottom[{i}]" not in layer.no_gradient for i in range(len(bottom))], bottom
        )
        gradients.append([blob.diff.tolist() for blob in (*bottom, *layer.blobs)])
    assert gradients[0] == gradients[1]


@each([*WITH_BACKWARD, *WITHOUT_BACKWARD])
def test_any_shapes_give_a_result_or_an_error_that_names_the_layer(case):
    rng = np.random.default_rng(0)
    for _ in range(25):
        arrays = case.bottom(rng)
        for i in rng.permutation(len(arrays))[: rng.integers(1, 3)]:
            arrays[i] = np.resize(arrays[i], rng.integers(0, 4, size=rng.integers(0, 6)))
        layer, bottom, top = case.layer(), blobs(*arrays), [lk.Blob() for _ in range(case.tops)]
        try:
            with np.errstate(all="ignore"):
                layer.setup(bottom, top)
                layer.forward(bottom, top)
                flags = [f"bottom[{i}]" not in layer.no_gradient for i in range(len(bottom))]
                layer.backward(top, flags, bottom)
        except ValueError as error:
            assert str(error).startswith(f"{case.type}: "), [blob.shape for blob in bottom]


@pytest.mark.parametrize(
    "layer",
    [lk.layers.Softmax(), lk.layers.LRN(), lk.layers.BatchNorm(), lk.layers.Pooling(kernel_size=2)],
    ids=lambda layer: type(layer).__name__,
)
def test_a_reshape_between_the_passes_keeps_what_forward_saved(layer):
    gradients = []
    for between in (lambda *_: None), layer.reshape:
        bottom, top = run_forward(layer, normal(2, 3, 5, 5))
        between(bottom, top)
        top[0].diff = normal(*top[0].shape, seed=1)
        layer.backward(top, [True], bottom)
        gradients.append(bottom[0].diff.tolist())
    assert gradients[0] == gradients[1]


def test_a_refused_option_is_not_set():
    clip = lk.layers.Clip(min=0, max=1)
    with pytest.raises(ValueError, match="min"):
        clip.min = 5
    assert clip.min == 0


def test_a_reshape_for_other_bottoms_is_undone_by_the_next_forward():
    layer = lk.layers.SoftmaxWithLoss()  # whose top has the same shape for all
    bottom, top = run_forward(layer, normal(4, 3), [0, 1, 2, 0])
    loss = float(top[0].data)
    layer.reshape(blobs(normal(2, 6), [0, 1]), top)
    assert layer.forward(bottom, top) == loss
