"""The kernels of the built-in layers. The emulator also fails any race or stray access."""

import numpy as np
import pytest

import layerkit as lk
from layerkit.cuda.backend import backend_of
from tests.helpers import DTYPES, blobs, codes, new_tops, verdict_on
from tests.layers.catalogue import (
    FILLED,
    IN_PLACE,
    WITH_BACKWARD,
    WITHOUT_BACKWARD,
    case,
    labels,
    positive,
)
from tests.recorded import assert_close

CPU_ONLY_IN_CAFFE = {
    "ArgMax",
    "DummyData",
    "HingeLoss",
    "InfogainLoss",
    "MultinomialLogisticLoss",
    "SPP",
}

# Sizes that span several blocks and tiles, and do not fill the last.
BIG = (3, 5, 7, 11)
SEVERAL_BLOCKS = [
    *(case(name, BIG) for name in ("AbsVal", "BNLL", "Dropout", "ELU", "Exp", "Flatten", "ReLU")),
    *(case(name, BIG) for name in ("Sigmoid", "Swish", "TanH", "Threshold", "LRN", "PReLU")),
    case("Accuracy", (30, 7, 11), labels(7, 30, 11), tops=2, top_k=2, ignore_label=1),
    case("BatchNorm", (5, 3, 67)),
    case("BatchNorm", (3, 300)),
    case("BatchReindex", BIG, labels(3, 7)),
    case("Bias", (3, 2, 3000)),
    case("ChamferDistanceLoss", (2, 300, 3), (2, 270, 3)),
    case("Clip", BIG, min=-1, max=1),
    case("Concat", BIG, (3, 2, 7, 11)),
    case("ContrastiveLoss", (3, 300), (3, 300), labels(2, 3), margin=30),
    case("Convolution", (2, 16, 9, 8), num_output=134, group=2, kernel_size=3, pad=1, **FILLED),
    case("Crop", BIG, (3, 5, 5, 6), offset=[1, 4]),
    case("Deconvolution", (2, 18, 9, 8), num_output=8, kernel_size=3, stride=2, **FILLED),
    case("EarthMoverDistance", positive(3, 30, 3), positive(3, 25, 3)),
    *(case("Eltwise", BIG, BIG, BIG, operation=name) for name in ("SUM", "PROD", "MAX")),
    case("Embed", labels(5, 70), num_output=37, input_dim=6, **FILLED),
    case("EuclideanLoss", (3, 3000), (3, 3000)),
    case("Filter", (7, 100), labels(2, 7)),
    case("Im2col", BIG, kernel_size=2, dilation=2),
    case("InnerProduct", (67, 70), num_output=69, **FILLED),
    case("InnerProduct", (67, 70), num_output=69, transpose=True, **FILLED),
    case("LRN", BIG, local_size=3, norm_region="WITHIN_CHANNEL"),
    case("LSTM", (2, 9, 5), labels(2, 2, 9), (9, 2), num_output=33, **FILLED),
    case("LSTMUnit", (1, 9, 33), (1, 9, 132), labels(2, 1, 9), tops=2),
    case("Log", positive(*BIG)),
    case("MVN", BIG, across_channels=True),
    *(case("Pooling", positive(*BIG), pool=m, kernel_size=3) for m in ("MAX", "AVE", "STOCHASTIC")),
    case("Power", positive(*BIG), power=1.5),
    case("RNN", (2, 9, 5), labels(2, 2, 9), num_output=33, **FILLED),
    case("Reduction", (3, 9000), axis=1, operation="ASUM"),
    case("Scale", (300, 40), bias_term=True),
    case("SigmoidCrossEntropyLoss", BIG, labels(3, *BIG), ignore_label=2, normalization="VALID"),
    case("Slice", BIG, tops=2, slice_point=2),
    case("Softmax", (3, 300, 2)),
    case("Softmax", (3, 5, 110)),
    case("SoftmaxWithLoss", (30, 7, 11), labels(7, 30, 11), tops=2, ignore_label=1),
    case("Split", BIG, tops=3),
    case("Tile", BIG, tiles=3),
]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.type)


def test_only_what_caffe_runs_on_the_cpu_falls_back():
    classes = {name: getattr(lk.layers, name) for name in lk.layers.__all__}
    for hook in ("forward_gpu", "backward_gpu"):
        missing = {
            name for name, cls in classes.items() if getattr(cls, hook) is getattr(lk.Layer, hook)
        }
        assert missing <= CPU_ONLY_IN_CAFFE


@each(WITH_BACKWARD)
@pytest.mark.parametrize("dtype", DTYPES)
def test_gradients(case, dtype, gpu_device):
    options = {"tops": case.tops, "dtype": dtype, "in_place": case in IN_PLACE}
    bottom = case.bottom(np.random.default_rng(0))
    report = verdict_on(case.layer(), bottom, device=["cpu", gpu_device], **options)
    assert report.verdict == "pass", report
    assert ("cpu-fallback" in codes(report, "warning")) == (case.type in CPU_ONLY_IN_CAFFE), report


def both_passes(case, dtype, device):
    np.random.seed(0)
    rng, layer = np.random.default_rng(0), case.layer()
    bottom = blobs(*case.bottom(rng), dtype=dtype, device=device)
    top = [lk.Blob(dtype=dtype, device=device) for _ in range(case.tops)]
    layer.setup(bottom, top)
    layer.forward(bottom, top)
    for blob in top:
        blob.diff = rng.normal(size=blob.shape)
    layer.backward(
        top, [f"bottom[{i}]" not in layer.no_gradient for i in range(len(bottom))], bottom
    )
    return [blob.data for blob in (*top, *layer.blobs)] + [b.diff for b in (*bottom, *layer.blobs)]


@each([*SEVERAL_BLOCKS, *WITHOUT_BACKWARD])
@pytest.mark.parametrize("dtype", DTYPES)
def test_it_equals_the_cpu(case, dtype, gpu_device):
    results = both_passes(case, dtype, gpu_device), both_passes(case, dtype, "cpu")
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, 1e-9 if dtype == np.float64 else 1e-5)


def test_a_chain_of_layers_copies_nothing_back(gpu_device, monkeypatch):
    downloads = []
    monkeypatch.setattr(
        type(backend_of(gpu_device)), "download", lambda *call: downloads.append(call)
    )
    chain = [
        lk.layers.Convolution(num_output=2, kernel_size=2, **FILLED),
        lk.layers.BatchNorm(),
        lk.layers.ReLU(),
        lk.layers.Pooling(kernel_size=2),
        lk.layers.Flatten(),
        lk.layers.InnerProduct(num_output=3, **FILLED),
        lk.layers.Softmax(),
    ]
    between = [blobs(np.ones((2, 1, 5, 5)), device=gpu_device), *(new_tops() for _ in chain)]
    steps = list(zip(chain, between, between[1:], strict=False))
    for layer, bottom, top in steps:
        layer.setup(bottom, top)
        layer.forward(bottom, top)
    for layer, bottom, top in steps[::-1]:
        layer.backward(top, [True], bottom)
    assert downloads == []
    assert between[0][0].diff.shape == (2, 1, 5, 5) and len(downloads) == 1
