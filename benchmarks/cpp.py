"""What it costs to run a C++ layer: the first build, a call, large blobs and the matrix product."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import best_times, print_table

import layerkit as lk

EXAMPLE = Path(__file__).parents[1] / "examples" / "cpp"
# With one bottom it writes one element, and so costs only what layerkit adds.
PROBE = """
#include "caffe/layer.hpp"
namespace caffe {
template <class T> struct ProbeLayer : Layer<T> {
  using Layer<T>::Layer;
  typedef const vector<Blob<T>*>& Blobs;
  void Reshape(Blobs bottom, Blobs top) { top[0]->ReshapeLike(*bottom[0]); }
  void Backward_cpu(Blobs, const vector<bool>&, Blobs) {}
  void Forward_cpu(Blobs bottom, Blobs top) {
    const T *a = bottom[0]->cpu_data(), *b = bottom.back()->cpu_data();
    T* y = top[0]->mutable_cpu_data();
    int n = bottom[0]->shape(0);
    if (bottom.size() == 1) *y = *a;
    else caffe_cpu_gemm<T>(CblasNoTrans, CblasNoTrans, n, n, n, 1, a, b, 0, y);
  }
};
}
"""


def builds(folder: Path) -> None:
    def seconds(*options: str) -> float:
        command = [sys.executable, "-m", "layerkit", "check", source, "-b", "2x3x4x5", *options]
        environment = os.environ | {"LAYERKIT_CACHE_DIR": str(folder / "cache")}
        start = time.perf_counter()
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.stdout.startswith("FAIL"), result.stderr  # it has bugs on purpose
        return time.perf_counter() - start

    rows = []
    source = shutil.copytree(EXAMPLE, folder / "layer") / "channel_gate_layer.cpp"
    for device in ("cpu", "cuda-emulated"):
        first = seconds("--device", device)
        with source.with_suffix(".hpp").open("a") as header:
            header.write("void edited();\n")
        rows.append((device, first, seconds("--device", device), seconds("--device", device)))
    print_table(("device", "first use, s", "a new or edited layer, s", "a repeat, s"), *rows)


def calls(probe: Path) -> None:
    def forward(*arrays: np.ndarray):
        layer = lk.cpp.load(probe)
        bottom, top = [lk.Blob.from_array(array) for array in arrays], [lk.Blob()]
        layer.setup(bottom, top)
        return lambda: layer.forward(bottom, top)

    rng = np.random.default_rng(0)
    small, large = np.ones(100, np.float32), np.ones(1_000_000, np.float32)
    there, back, a = large.copy(), large.copy(), rng.standard_normal((512, 512), np.float32)

    def copy_there_and_back() -> None:
        there[...], back[...] = large, there

    work = [
        ("100 elements", forward(small), "numpy's copy", small.copy),
        ("1,000,000 elements", forward(large), "a copy in and one out", copy_there_and_back),
        ("a product of 512x512", forward(a, a), "numpy, on all cores", lambda: a @ a),
    ]
    rows = []
    for name, ours, peer, theirs in work:
        times = [1000 * milliseconds for milliseconds in best_times(ours, theirs)]
        rows.append((name, times[0], peer, times[1]))
    print_table(("a forward in float32", "layerkit, µs", "peer", "peer, µs"), *rows)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        builds(Path(name))
        Path(name, "probe_layer.cpp").write_text(PROBE)
        calls(Path(name, "probe_layer.cpp"))
