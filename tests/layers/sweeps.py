"""What each built-in layer with a backward is swept over. Its booleans and enums come for free."""

from dataclasses import dataclass

import numpy as np

import layerkit as lk
from tests.layers.catalogue import GAUSSIAN

IMAGE = "NxCxHxW"
AXES = [1, 0, -1, 2]
LOSS = {"axis": 1, "ignore_label": [None, 0]}
LOGARITHMS = {"base": [-1, 2], "scale": [1, 0.7], "shift": [0, 1]}


@dataclass
class Sweep:
    type: str
    bottom: tuple
    keywords: dict

    def run(self, **more):
        layer = getattr(lk.layers, self.type)
        return lk.sweep(layer, self.bottom, raise_exception=False, **self.keywords | more)


def sweep(type, *bottom, tops=None, in_place=False, sizes=None, **options):
    keywords = {"options": options, "sizes": sizes, "tops": tops, "in_place": in_place}
    return Sweep(type, bottom, keywords)


def neuron(type, **options):
    return sweep(type, "NxC", in_place=True, **options)


def gates(rng, sizes):
    return rng.normal(size=(1, sizes["N"], 4 * sizes["D"]))


def first_row_kept(rng, sizes):
    return np.append(1, rng.integers(2, size=sizes["N"] - 1))


def windows(type, **more):
    return [
        sweep(
            type,
            IMAGE,
            kernel_size=[2, 1, [3, 2]],
            stride=[1, 2],
            pad=[0, 1],
            dilation=[1, 2],
            **more,
        ),
        sweep(type, "NxCxW", "NxCxW", tops=2, kernel_size=2, **more) if more else None,
        sweep(type, "Nx2xDxHx3", kernel_size=[[2, 1, 2]], stride=[1, 2], axis=[1], **more),
    ]


def recurrent(type, memories):
    sequence, state = ("TxNxD", "TxN:labels=2"), ["1xNx2"] * memories
    return [
        sweep(type, *sequence, num_output=[1, 2], expose_hidden=False),
        sweep(type, *sequence, "Nx2", *state, tops=1 + memories, num_output=2, expose_hidden=True),
    ]


SWEEPS = [
    *map(neuron, ("AbsVal", "BNLL", "Sigmoid", "TanH")),
    neuron("Clip", min=[-1, 0], max=[0.5, 6]),
    neuron("Dropout", dropout_ratio=[0.5, 0, 0.1], phase=["TRAIN", "TEST"]),
    neuron("ELU", alpha=[1, 0.5, 0]),
    neuron("Exp", **LOGARITHMS),
    neuron("Log", **LOGARITHMS),
    neuron("Power", power=[1, 2, 0.37, -1], scale=[1, -0.5], shift=[0, 1]),
    neuron("ReLU", negative_slope=[0, 0.1, -0.3]),
    neuron("Swish", beta=[1, 1.5, 0]),
    sweep("PReLU", "NxCxH", in_place=True),
    *filter(None, windows("Convolution", num_output=[2, 4], group=[1, 2])),
    *filter(None, windows("Deconvolution", num_output=[2, 4], group=[1, 2])),
    *filter(None, windows("Im2col")),
    sweep("Pooling", IMAGE, kernel_size=[2, 3], stride=[1, 2], pad=[0, 1], pool=["MAX", "AVE"]),
    sweep("Pooling", IMAGE, tops=2, kernel_h=3, kernel_w=1, stride_h=1, stride_w=2, pool="MAX"),
    sweep("Pooling", f"{IMAGE}:0..9", kernel_size=2, pool="STOCHASTIC", phase=["TRAIN", "TEST"]),
    sweep("Pooling", IMAGE, global_pooling=True, pool=["MAX", "AVE"], round_mode="CEIL"),
    sweep("SPP", IMAGE, pyramid_height=[1, 2], pool=["MAX", "AVE"]),
    sweep("Crop", "NxHxW", "1x2x2", axis=[1, 2], offset=[0, 1]),
    sweep("BatchNorm", "NxCxH", in_place=True, eps=[1e-5, 0.1]),
    sweep("LRN", IMAGE, local_size=[3, 1, 5], beta=[0.75, 1], k=[1, 2]),
    sweep("MVN", IMAGE, in_place=True, eps=[1e-9, 0.1]),
    sweep("Softmax", "NxCxH", in_place=True, axis=AXES),
    sweep("InnerProduct", "NxCxH", num_output=[1, 3], axis=AXES),
    sweep("Embed", "NxT:labels=4", num_output=[1, 3], input_dim=4),
    sweep("Scale", "NxCxH", in_place=True, axis=AXES, num_axes=[1, 0, -1], filler=GAUSSIAN),
    sweep("Scale", "NxCxH", "CxH", in_place=True),
    sweep("Bias", "NxCxH", in_place=True, axis=AXES, num_axes=[1, 0, -1]),
    sweep("Bias", "NxCxH", "NxC", in_place=True, axis=0),
    sweep("Eltwise", "NxC", "NxC", "NxC", coeff=[[], [1, -0.5, 2]]),
    sweep("Reduction", "NxCxH", axis=AXES, coeff=[1, -1.5]),
    *recurrent("RNN", 1),
    *recurrent("LSTM", 2),
    sweep("LSTMUnit", "1xNxD", gates, "1xN:labels=2", tops=2),
    sweep("BatchReindex", "NxC", "K:labels=N"),
    sweep("Concat", "NxCxH", "NxKxH", "NxCxH", axis=AXES),
    sweep("Filter", "NxC", "NxK", first_row_kept, tops=2),
    sweep("Flatten", "NxCxH", axis=AXES),
    sweep("Reshape", "NxCxH", shape=[[0, -1], [-1], [1, -1, 0]]),
    sweep("Slice", "NxCxH", tops=2, axis=AXES, slice_point=[1, []]),
    sweep("Split", "NxC", tops=3),
    sweep("Tile", "NxCxH", axis=AXES, tiles=[1, 3]),
    sweep("Parameter", shape=[[2, 3], [1]]),
    sweep("ContrastiveLoss", "NxC", "NxC", "N:labels=2", margin=[1, 9]),
    sweep("EuclideanLoss", "NxC", "NxC"),
    sweep("HingeLoss", "NxC", "N:labels=C"),
    sweep("InfogainLoss", "NxCxH", "NxH:labels=C", "CxC:0..2", tops=2, **LOSS),
    sweep("MultinomialLogisticLoss", "NxC", "N:labels=C"),
    sweep("SigmoidCrossEntropyLoss", "NxC", "NxC:labels=2", ignore_label=[None, 0]),
    sweep("SigmoidCrossEntropyLoss", "NxC", "NxC:0..1", normalization="FULL"),
    sweep("SoftmaxWithLoss", "NxCxH", "NxH:labels=C", tops=2, **LOSS),
    sweep("ChamferDistanceLoss", "NxPx3", "NxQx3"),
    sweep(
        "EarthMoverDistance",
        "NxPx3",
        "NxQx3",
        fixed_match=False,
        sizes={"P": [1, 3, 4], "Q": [1, 3, 6]},
    ),
]
