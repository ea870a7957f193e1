"""One table of cases for every built-in layer."""

from dataclasses import dataclass, field

import numpy as np

import layerkit as lk

GAUSSIAN = {"type": "gaussian", "std": 0.5}
FILLED = {"weight_filler": GAUSSIAN, "bias_filler": GAUSSIAN}
IMAGE = (2, 2, 5, 4)


def apart(*shape):
    """Values well away from each other and from 0, ±0.5 and ±1, where layers have kinks."""

    def draw(rng):
        count = int(np.prod(shape))
        return ((rng.permutation(count) - count // 2 + rng.uniform(0.3, 0.7, count)) / 10).reshape(
            shape
        )

    return draw


def positive(*shape):
    return lambda rng: rng.uniform(0.5, 2, shape)


def labels(limit, *shape):
    return lambda rng: rng.permutation(np.arange(np.prod(shape)) % limit).reshape(shape)


@dataclass
class Case:
    type: str
    draws: tuple  # for each bottom: a shape, or a function of an rng
    options: dict = field(default_factory=dict)
    tops: int = 1

    def layer(self):
        return getattr(lk.layers, self.type)(**self.options)

    def bottom(self, rng):
        return [draw(rng) if callable(draw) else rng.normal(size=draw) for draw in self.draws]


def case(type, *draws, tops=1, **options):
    return Case(type, draws, options, tops)


def recurrent_cases(name, memories):
    sequence, cont, state = (3, 2, 3), labels(2, 3, 2), [(1, 2, 2)] * memories
    options = {"num_output": 2, **FILLED}
    return [
        case(name, sequence, cont, **options),
        case(name, sequence, cont, (2, 2, 2), **options),
        case(name, sequence, cont, *state, tops=1 + memories, expose_hidden=True, **options),
        case(
            name, sequence, cont, (2, 1), *state, tops=1 + memories, expose_hidden=True, **options
        ),
    ]


def convolution_cases(name):
    return [
        case(name, IMAGE, num_output=3, kernel_size=3, stride=2, pad=1, **FILLED),
        case(name, IMAGE, num_output=4, kernel_size=2, group=2, dilation=[2, 1], **FILLED),
        case(name, (1, 2, 3, 3, 2), num_output=2, kernel_size=[2, 1, 2], **FILLED),
        case(
            name, (2, 1, 2, 4), (2, 1, 2, 4), tops=2, num_output=1, kernel_size=2, axis=2, **FILLED
        ),
        case(name, (2, 3), num_output=2, bias_term=False, **FILLED),
    ]


NEURONS = [
    case("AbsVal", apart(2, 7)),
    case("BNLL", (2, 7)),
    case("Clip", apart(4, 7), min=-0.5, max=1),
    case("Dropout", (4, 7), dropout_ratio=0.3),
    case("Dropout", (2, 7), phase="TEST"),
    case("ELU", apart(2, 7), alpha=0.5),
    case("Exp", (2, 7), base=2, scale=0.7, shift=1),
    case("Log", positive(2, 7), base=2, scale=3, shift=1),
    case("Power", positive(2, 7), power=0.37, scale=0.8, shift=1),
    case("Power", (2, 7), power=2, scale=0.5, shift=-1),
    case("Power", (2, 7), scale=-3),
    case("ReLU", apart(2, 7)),
    case("ReLU", apart(2, 7), negative_slope=-0.3),
    case("Sigmoid", (2, 7)),
    case("Swish", (2, 7), beta=1.5),
    case("TanH", (2, 7)),
]
IN_PLACE = [
    *NEURONS,
    case("BatchNorm", (3, 2, 2, 2)),
    case("BatchNorm", (7,), eps=0.1),
    case("BatchNorm", (3, 2, 2), phase="TEST", eps=0.5),
    case("Bias", (2, 3, 2), filler=GAUSSIAN),
    case("Bias", (2, 3, 2), (2, 3), axis=0),
    case("MVN", (2, 2, 3, 2), eps=0.1),
    case("MVN", (2, 2, 3, 2), across_channels=True, normalize_variance=False),
    case("PReLU", apart(2, 3, 2)),
    case("PReLU", apart(2, 3), channel_shared=True),
    case("Scale", (2, 3, 2), num_axes=-1, bias_term=True, filler=GAUSSIAN),
    case("Scale", (2, 3, 2), (3,), bias_term=True),
    case("Scale", (2, 3), ()),
    case("Softmax", (2, 4, 3)),
    case("Softmax", (3, 5)),
]
WITH_BACKWARD = [
    *IN_PLACE,
    case("BatchReindex", (3, 2), labels(2, 5)),
    case("ChamferDistanceLoss", apart(2, 4, 3), apart(2, 3, 3)),
    case("Concat", (2, 1, 3), (2, 2, 3), (2, 1, 3)),
    case("ContrastiveLoss", (6, 2), (6, 2), labels(2, 6), margin=9),
    case("ContrastiveLoss", (6, 2), (6, 2), labels(2, 6), margin=50, legacy_version=True),
    *convolution_cases("Convolution"),
    case("Crop", (2, 3, 4), (1, 2, 2), axis=1, offset=[1, 2]),
    *convolution_cases("Deconvolution"),
    case("EarthMoverDistance", positive(2, 3, 3), positive(2, 4, 3)),
    case("Eltwise", (2, 3), (2, 3), (2, 3), coeff=[1, -0.5, 2]),
    case("Eltwise", (2, 3), (2, 3), (2, 3), operation="PROD"),
    case("Eltwise", apart(2, 3), lambda rng: apart(2, 3)(rng) + 0.05, operation="MAX"),
    case("Embed", labels(3, 2, 3), num_output=2, input_dim=4, **FILLED),
    case("EuclideanLoss", (3, 2, 2), (3, 4)),
    case("Filter", (4, 2), (4, 3), labels(2, 4), tops=2),
    case("Flatten", (2, 3, 2)),
    case("HingeLoss", apart(7, 4), labels(4, 7)),
    case("HingeLoss", apart(7, 4), labels(4, 7), norm="L2"),
    case("Im2col", (1, 2, 3, 4), kernel_size=2, stride=[2, 1], pad=1),
    case("InfogainLoss", (2, 3, 2), labels(3, 2, 2), positive(3, 3), tops=2, ignore_label=1),
    case("InnerProduct", (2, 3, 2), num_output=3, **FILLED),
    case("InnerProduct", (2, 3, 2), num_output=3, axis=2, transpose=True, **FILLED),
    case("LRN", (2, 6, 2, 1), k=2),
    case("LRN", (1, 2, 4, 3), local_size=3, norm_region="WITHIN_CHANNEL"),
    *recurrent_cases("LSTM", 2),
    case("LSTMUnit", (1, 3, 2), (1, 3, 8), lambda rng: np.array([[0, 1, 0.5]]), tops=2),
    case("MultinomialLogisticLoss", positive(4, 3), labels(3, 4)),
    case("Parameter", shape=(2, 3)),
    case("Pooling", apart(*IMAGE), tops=2, kernel_size=3, stride=2, pad=1),
    case("Pooling", IMAGE, pool="AVE", kernel_h=3, kernel_w=2, stride=2, pad=1),
    case("Pooling", positive(1, 2, 4, 3), pool="STOCHASTIC", kernel_size=2),
    case("Pooling", positive(*IMAGE), pool="STOCHASTIC", kernel_size=2, phase="TEST"),
    *recurrent_cases("RNN", 1),
    *(
        case("Reduction", apart(2, 3, 2), operation=op, axis=1, coeff=1.5)
        for op in ("SUM", "ASUM", "SUMSQ", "MEAN")
    ),
    case("Reshape", (2, 3, 2), shape=(0, -1, 3)),
    case("SPP", apart(1, 2, 5, 4), pyramid_height=2),
    case("SPP", (2, 2, 4, 4), pyramid_height=3, pool="AVE"),
    case("SigmoidCrossEntropyLoss", (3, 4), labels(3, 3, 4), ignore_label=2, normalization="VALID"),
    case("Slice", (2, 5, 2), tops=3, slice_point=[1, 3]),
    case("SoftmaxWithLoss", (3, 4, 2), labels(4, 3, 2), tops=2, ignore_label=1),
    case("Split", (2, 3), tops=3),
    case("Tile", (2, 2, 2), tiles=3),
]
# Nothing to check: no gradient, no bottom and no parameter, or no top.
WITHOUT_BACKWARD = [
    case("Accuracy", (3, 4, 2), labels(4, 3, 2), tops=2, top_k=2, ignore_label=1),
    case("ArgMax", (2, 5), top_k=2),
    case("DummyData", shape=(2, 3)),
    case("Input", shape=(2, 3)),
    case("Silence", (2, 3), tops=0),
    case("Threshold", (2, 7), threshold=0.3),
]
