"""Layers with random shapes and options. Each function draws one case."""

import numpy as np

from tests.layers.catalogue import FILLED, GAUSSIAN, NEURONS, Case, apart, case, labels, positive


def sizes(rng, count, low=1, high=3):
    return tuple(rng.integers(low, high + 1, count).tolist())


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def shape_and_axis(rng):
    shape = sizes(rng, rng.integers(2, 5), 2)
    return shape, int(rng.integers(-len(shape), len(shape)))


def convolution(rng):
    axes, group = int(rng.integers(1, 4)), pick(rng, 1, 2)
    kernel, dilation = sizes(rng, axes, 1, 2), sizes(rng, axes, 1, 2)
    image = np.array(dilation) * (np.array(kernel) - 1) + sizes(rng, axes, 1, 2)
    name = pick(rng, "Convolution", "Deconvolution", "Im2col")
    pad = (0,) if name == "Deconvolution" else sizes(rng, axes, 0, 1)
    options = {"kernel_size": kernel, "dilation": dilation, "stride": pick(rng, 1, 2), "pad": pad}
    options |= {"num_output": group * pick(rng, 1, 2), "group": group, **FILLED}
    return case(name, (pick(rng, 1, 2), group, *image), **options)


def pooling(rng):
    kernel = sizes(rng, 2, 2)
    options = {"kernel_h": kernel[0], "kernel_w": kernel[1], "stride": pick(rng, 1, 2)}
    options |= {"pad": pick(rng, 0, 1), "round_mode": pick(rng, "CEIL", "FLOOR")}
    shape = (*sizes(rng, 2, 1, 2), *sizes(rng, 2, 3, 5))
    return case("Pooling", apart(*shape), pool=pick(rng, "MAX", "AVE"), **options)


def normalisation(rng):
    shape, region = sizes(rng, 4, 2), pick(rng, "ACROSS_CHANNELS", "WITHIN_CHANNEL")
    return pick(
        rng,
        case("LRN", shape, local_size=pick(rng, 1, 3, 5), beta=rng.random(), norm_region=region),
        case("BatchNorm", shape, eps=rng.random()),
        case("MVN", shape, across_channels=pick(rng, True, False), eps=rng.random()),
    )


def along_an_axis(rng):
    shape, axis = shape_and_axis(rng)
    return pick(
        rng,
        case("Softmax", shape, axis=axis),
        case(
            "InnerProduct",
            shape,
            num_output=2,
            axis=axis,
            transpose=pick(rng, True, False),
            **FILLED,
        ),
        case("Reduction", apart(*shape), axis=axis, operation=pick(rng, "ASUM", "MEAN")),
        case(
            "Scale", shape, axis=axis, num_axes=pick(rng, -1, 0, 1), bias_term=True, filler=GAUSSIAN
        ),
        case("Bias", shape, shape[axis:], axis=axis),
    )


def moving_values(rng):
    shape, axis = shape_and_axis(rng)
    return pick(
        rng,
        case("Concat", shape, shape, axis=axis),
        case("Slice", shape, tops=2, axis=axis, slice_point=1),
        case("Tile", shape, axis=axis, tiles=2),
        case("Flatten", shape, axis=axis),
        case("Crop", shape, tuple(size - 1 for size in shape), axis=axis, offset=pick(rng, 0, 1)),
        case("BatchReindex", shape, labels(shape[0], 4)),
    )


def loss(rng):
    shape, axis = shape_and_axis(rng)
    classes, others = shape[axis], tuple(np.delete(shape, axis))
    options = {"normalization": pick(rng, "FULL", "VALID", "BATCH_SIZE", "NONE"), "ignore_label": 1}
    return pick(
        rng,
        case("SoftmaxWithLoss", shape, labels(classes, *others), axis=axis, **options),
        case(
            "InfogainLoss",
            shape,
            labels(classes, *others),
            positive(classes, classes),
            axis=axis,
            **options,
        ),
        case("SigmoidCrossEntropyLoss", shape, labels(2, *shape), **options),
        case("EuclideanLoss", shape, shape),
    )


def recurrent(rng):
    steps, batch, width, hidden = sizes(rng, 4)
    static = [(batch, 2)] * pick(rng, 0, 1)
    inputs = (steps, batch, width), labels(2, steps, batch), *static
    return case(pick(rng, "RNN", "LSTM"), *inputs, num_output=hidden, **FILLED)


def neuron(rng):
    model, shape = pick(rng, *NEURONS), (4, *sizes(rng, rng.integers(1, 4), 2))
    needs_positive = model.type in ("Log", "Power")
    return Case(model.type, ((positive if needs_positive else apart)(*shape),), model.options)


RANDOM_CASES = [
    convolution,
    pooling,
    normalisation,
    along_an_axis,
    moving_values,
    loss,
    recurrent,
    neuron,
]
