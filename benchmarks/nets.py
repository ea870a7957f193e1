"""The check of a whole net, beside its own passes; and how a comparison grows with depth."""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from timing import best_times, print_table

import layerkit as lk
from layerkit.checks.nets import check_net

# The widths of GoogLeNet's inception modules, and None where it pools.
MODULES = [
    *[(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64), None],
    *[(192, 96, 208, 16, 48, 64), (160, 112, 224, 24, 64, 64), (128, 128, 256, 24, 64, 64)],
    *[(112, 144, 288, 32, 64, 64), (256, 160, 320, 32, 128, 128), None],
    *[(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
]


class Text:
    """Each method adds layers after `bottom`, by default the last, and gives its top."""

    def __init__(self, size):
        self.lines = [
            f"force_backward: true input: 'x' input_shape {{ dim: [1, 3, {size}, {size}] }}"
        ]
        self.last = "x"

    def add(self, kind, options="", bottom=None, in_place=False):
        bottom = bottom or self.last
        self.last = bottom if in_place else f"{kind}{len(self.lines)}"
        blobs = f"bottom: {bottom.split()} top: '{self.last}'"
        self.lines.append(f"layer {{ name: '{len(self.lines)}' type: '{kind}' {blobs} {options} }}")
        return self.last

    def convolve(self, width, kernel, bottom=None, rest=None):
        rest = f"pad: {kernel // 2}" if rest is None else rest
        options = f"num_output: {width} kernel_size: {kernel} {rest}"
        self.add("Convolution", f"convolution_param {{ {options} }}", bottom)
        return self.add("ReLU", in_place=True)

    def pool(self, options="kernel_size: 3 stride: 2", bottom=None):
        return self.add("Pooling", f"pooling_param {{ {options} }}", bottom)

    def normalise(self):
        self.add("LRN", "lrn_param { alpha: 1e-4 }")

    def connect(self, width):
        self.add("InnerProduct", f"inner_product_param {{ num_output: {width} }}")


def googlenet():
    text = Text(224)
    text.convolve(64, 7, rest="pad: 3 stride: 2")
    text.pool()
    text.normalise()
    text.convolve(64, 1)
    text.convolve(192, 3)
    text.normalise()
    for widths in [None, *MODULES]:
        if widths is None:
            text.pool()
            continue
        x = text.last
        branches = [
            text.convolve(widths[0], 1, x),
            text.convolve(widths[2], 3, text.convolve(widths[1], 1, x)),
            text.convolve(widths[4], 5, text.convolve(widths[3], 1, x)),
            text.convolve(widths[5], 1, text.pool("kernel_size: 3 pad: 1", x)),
        ]
        text.add("Concat", bottom=" ".join(branches))
    text.pool("pool: AVE kernel_size: 7")
    text.add("Dropout", in_place=True)
    return text


def alexnet():
    text = Text(227)
    for width, kernel, rest in ((96, 11, "stride: 4"), (256, 5, "pad: 2 group: 2")):
        text.convolve(width, kernel, rest=rest)
        text.normalise()
        text.pool()
    for width, groups in ((384, 1), (384, 2), (256, 2)):
        text.convolve(width, 3, rest=f"pad: 1 group: {groups}")
    text.pool()
    for _ in range(2):
        text.connect(4096)
        text.add("ReLU", in_place=True)
        text.add("Dropout", in_place=True)
    return text


NETS = {"GoogLeNet": googlenet, "AlexNet": alexnet}


def measure(name):
    text = NETS[name]()
    text.connect(1000)
    text.add("Softmax")
    net = lk.Net("\n".join(text.lines))
    check_layer, in_layers = check_net.check_layer, []

    def timed(*arguments):
        start = time.perf_counter()
        report = check_layer(*arguments)
        in_layers.append(time.perf_counter() - start)
        return report

    check_net.check_layer = timed
    start = time.perf_counter()
    lk.check(net)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    blobs = [net.blobs["x"], *(blob for blobs in net.params.values() for blob in blobs)]
    for blob in blobs:
        blob.data = np.random.normal(size=blob.shape) / np.sqrt(blob.count_axes(1))
    (both,) = best_times(lambda: (net.forward(), net.backward()), rounds=5)
    millions = sum(blob.count for blob in blobs[1:]) / 1e6
    print(
        millions, both, seconds, seconds / both * 1e3, sum(in_layers) / seconds, peak * 1024 / 1e9
    )


def deep_pair(layers):
    """A net of small InnerProduct and TanH layers, and its port to torch."""
    import torch

    text, port, rng = Text(1), torch.nn.Sequential(), np.random.default_rng(0)
    for _ in range(layers // 2):
        text.connect(3)
        text.add("TanH")
        port.extend([torch.nn.Linear(3, 3), torch.nn.Tanh()])
    net = lk.Net("\n".join(text.lines), "TEST")
    for weights, bias in net.params.values():
        weights.data = 1.1 * np.linalg.qr(rng.normal(size=(3, 3)))[0]
        bias.data = rng.normal(size=3) / 10
    port.insert(0, torch.nn.Flatten())
    return net, port.eval()


def save_as_onnx(net, path):
    """Write such a net's graph directly, since torch's export would take most of the time."""
    from onnx import TensorProto, helper, numpy_helper, save

    nodes, weights = [helper.make_node("Flatten", ["x"], ["flat"])], []
    for name, blobs in net.params.items():
        names = [f"{name}/weights", f"{name}/bias"]
        weights += map(numpy_helper.from_array, (blob.data.astype("f") for blob in blobs), names)
        nodes.append(helper.make_node("Gemm", [*nodes[-1].output, *names], [name], transB=1))
        nodes.append(helper.make_node("Tanh", [name], [f"{name}/tanh"]))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, net.blobs["x"].shape)
    y = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "deep", [x], [y], weights)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def cpu_seconds(run, *arguments, **options):
    start = time.process_time()
    result = run(*arguments, **options)
    return time.process_time() - start, result


def comparisons(layers, folder):
    """Time each kind of work on a port of this depth."""

    def compared(port, verdict):
        seconds, report = cpu_seconds(lk.compare, net, port, {}, raise_exception=False)
        assert report.verdict == verdict, report
        assert verdict == "pass" or report.findings[0].blob == f"{layers // 2 + 1}/top[0]", report
        return seconds

    net, port = deep_pair(layers)
    times = {"copy_weights": cpu_seconds(lk.copy_weights, net, port)[0]}
    path = f"{folder}/{layers}.onnx"
    save_as_onnx(net, path)
    times["a right torch port"] = compared(port, "pass")
    times["a right ONNX file"] = compared(path, "pass")
    port[layers // 2 + 1].bias.data += 0.1
    times["a torch port with one wrong bias"] = compared(port, "fail")
    return times


def depth():
    with tempfile.TemporaryDirectory() as folder:
        comparisons(4, folder)  # to warm up
        shallow, deep = (comparisons(layers, folder) for layers in (120, 1200))
    rows = ((name, shallow[name], deep[name], deep[name] / shallow[name]) for name in deep)
    print_table(("work", "120 layers, s", "1,200 layers, s", "ratio"), *rows)


if __name__ == "__main__" and sys.argv[1:] == ["depth"]:
    depth()
elif __name__ == "__main__" and sys.argv[1:]:
    measure(sys.argv[1])
elif __name__ == "__main__":  # a process for each net, so that each has its own peak
    results = {name: subprocess.check_output([sys.executable, __file__, name]) for name in NETS}
    header = "net", "parameters, millions", "forward and backward, ms", "check, s", "ratio"
    print_table(
        (*header, "share in the layers' own checks", "peak, GB"),
        *((name, *map(float, output.split())) for name, output in results.items()),
    )
    depth()
