"""A small net, and ONNX graphs of it that are written node by node, with changes on request."""

import numpy as np

from tests.models.resnet import FACTOR, convolution, trained
from tests.net.text import layer

TEXT = (
    "input: 'data' input_shape { dim: [1, 3, 8, 8] }\n"
    + convolution("conv", "data", 6)
    + layer("relu", "ReLU", "conv", "conv")
    + layer("norm", "LRN", "conv", "norm", "lrn_param { local_size: 3 alpha: 1e-6 }")
    + layer("pool", "Pooling", "norm", "pool", "pooling_param { kernel_size: 3 stride: 2 }")
    + layer("fc", "InnerProduct", "pool", "fc", "inner_product_param { num_output: 5 }")
    + layer("drop", "Dropout", "fc", "fc")
    + layer("prob", "Softmax", "fc", "prob")
)


def net():
    return trained(text=TEXT)


def saved(onnx, path, nodes=None, weights=None, shape=(1, 3, 8, 8)):
    """`nodes` replaces nodes by name, with a list of them. `weights` maps names to changes."""
    own = {name: [blob.data for blob in blobs] for name, blobs in net().params.items()}
    arrays = dict(zip(("mean", "variance"), (x / FACTOR for x in own["conv/bn"]), strict=False))
    arrays |= dict(zip(("gain", "shift"), own["conv/scale"], strict=True))
    arrays |= {"kernel": own["conv"][0], "matrix": own["fc"][0], "bias": own["fc"][1]}
    arrays |= {"zero": 0, "six": 6}
    arrays |= {name: change(arrays[name]) for name, change in (weights or {}).items()}
    chain = {
        "start": [],
        "conv": [("Conv", "kernel", {"pads": [1, 1, 1, 1]})],
        "bn": [("BatchNormalization", "gain shift mean variance", {})],
        "relu": [("Relu", "", {})],
        "norm": [("LRN", "", {"size": 3, "alpha": 1e-6})],
        "pool": [("MaxPool", "", {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1})],
        "flat": [("Flatten", "", {})],
        "fc": [("Gemm", "matrix bias", {"transB": 1})],
        "prob": [("Softmax", "", {})],
    } | (nodes or {})
    helper, made, last = onnx.helper, [], "image"
    for name, parts in chain.items():
        for k, (kind, others, options) in enumerate(parts):
            inputs, last = [last, *others.split()], f"{name}{k or ''}"
            made.append(helper.make_node(kind, inputs, [last], **options))
    graph = helper.make_graph(
        made,
        "graph",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(last, onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(np.array(x, "f"), name) for name, x in arrays.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path
