"""What an audit costs on a generated fork: at first, on a repeat, and with ten times the layers.

The shared parts are built beforehand, in a cache of its own. The peer is what a user would do
without an audit: one `layerkit check` after another, with all that they compile cached.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import print_table

HEADER = """
#include "caffe/layer.hpp"
namespace caffe {
template <typename Dtype>
class NAMELayer : public Layer<Dtype> {
 public:
  typedef const vector<Blob<Dtype>*>& Blobs;
  explicit NAMELayer(const LayerParameter& param) : Layer<Dtype>(param) {}
  virtual void Reshape(Blobs bottom, Blobs top);
  virtual inline int ExactNumBottomBlobs() const { return 1; }

 protected:
  virtual void Forward_cpu(Blobs bottom, Blobs top);
  virtual void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom);
  GPU_PASSES
};
}
"""
GPU_PASSES = """virtual void Forward_gpu(Blobs bottom, Blobs top);
  virtual void Backward_gpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom);"""
SOURCE = """
#include "caffe/layers/STEM_layer.hpp"
namespace caffe {
template <typename Dtype>
void NAMELayer<Dtype>::Reshape(Blobs bottom, Blobs top) {
  CHECK_GT(this->layer_param_.STEM_param().rate(), 0) << "rate must be set";
  top[0]->ReshapeLike(*bottom[0]);
}
template <typename Dtype>
void NAMELayer<Dtype>::Forward_cpu(Blobs bottom, Blobs top) {
  const Dtype rate = this->layer_param_.STEM_param().rate(), *x = bottom[0]->cpu_data();
  Dtype* y = top[0]->mutable_cpu_data();
  for (int i = 0; i < top[0]->count(); ++i) y[i] = sin(rate * x[i]);
}
template <typename Dtype>
void NAMELayer<Dtype>::Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
  if (!propagate_down[0]) return;
  const Dtype rate = this->layer_param_.STEM_param().rate(), *x = bottom[0]->cpu_data();
  const Dtype* dy = top[0]->cpu_diff();
  Dtype* dx = bottom[0]->mutable_cpu_diff();
  for (int i = 0; i < top[0]->count(); ++i) dx[i] = dy[i] * FACTOR * cos(rate * x[i]);
}
INSTANTIATE_CLASS(NAMELayer);
REGISTER_LAYER_CLASS(NAME);
}
"""
KERNELS = """
#include "caffe/layers/STEM_layer.hpp"
namespace caffe {
template <typename Dtype>
__global__ void Wave(int n, Dtype rate, const Dtype* x, const Dtype* dy, Dtype* out) {
  CUDA_KERNEL_LOOP(i, n) { out[i] = dy ? dy[i] * rate * cos(rate * x[i]) : sin(rate * x[i]); }
}
template <typename Dtype>
void NAMELayer<Dtype>::Forward_gpu(Blobs bottom, Blobs top) {
  const int n = top[0]->count();
  Wave<Dtype><<<CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS>>>(n,
      this->layer_param_.STEM_param().rate(), bottom[0]->gpu_data(), 0, top[0]->mutable_gpu_data());
}
template <typename Dtype>
void NAMELayer<Dtype>::Backward_gpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
  const int n = top[0]->count();
  if (!propagate_down[0]) return;
  Wave<Dtype><<<CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS>>>(n,
      this->layer_param_.STEM_param().rate(), bottom[0]->gpu_data(), top[0]->gpu_diff(),
      bottom[0]->mutable_gpu_diff());
}
INSTANTIATE_LAYER_GPU_FUNCS(NAMELayer);
}
"""
WITH_KERNELS, WRONG = 2, 5  # every second layer, and every fifth
PEER_LAYERS = 4  # enough for a mean
# Runs a command, and prints the peak memory of the largest of its processes, in KiB. It adopts
# those that outlive their parents (PR_SET_CHILD_SUBREAPER), so that their CPU time counts too.
MEASURED = """
import contextlib, ctypes, os, resource, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)
subprocess.run(sys.argv[1:], stderr=subprocess.DEVNULL)
with contextlib.suppress(ChildProcessError):
    while os.wait():
        pass
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def generate(root: Path, count: int) -> Path:
    """Write a fork whose layers each need an option. Their names start with the folder's."""
    sources, headers = root / "src/caffe/layers", root / "include/caffe/layers"
    for folder in (sources, headers, root / "src/caffe/proto"):
        folder.mkdir(parents=True)
    fields, messages = [], []
    for i in range(count):
        stem, has_kernels = f"{root.name}{i}", i % WITH_KERNELS == 0
        files = {headers / f"{stem}_layer.hpp": HEADER, sources / f"{stem}_layer.cpp": SOURCE}
        if has_kernels:
            files[sources / f"{stem}_layer.cu"] = KERNELS
        for path, text in files.items():
            text = text.replace("GPU_PASSES", GPU_PASSES if has_kernels else "")
            text = text.replace("FACTOR", "1" if i % WRONG == 0 else "rate")
            path.write_text(text.replace("NAME", stem.title()).replace("STEM", stem))
        fields.append(f"optional {stem.title()}Parameter {stem}_param = {200 + i};")
        messages.append(f"message {stem.title()}Parameter {{ optional float rate = 1; }}")
    proto = ["message LayerParameter {", *fields, "}", *messages]
    (root / "src/caffe/proto/caffe.proto").write_text("\n".join(proto))
    return root


def run(*arguments: str) -> tuple[dict, float, float, float]:
    """Give a command's JSON, its seconds by the clock and of CPU, and its peak memory in MiB."""
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", "layerkit", *arguments]
    start, cpu = time.perf_counter(), sum(os.times()[2:4])
    result = subprocess.run([*command, "--json"], capture_output=True, text=True)
    seconds = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
    return json.loads(result.stdout), *seconds, int(result.stderr) / 1024


def audit(fork: Path, count: int, jobs: int) -> tuple[dict, float, float, float]:
    report, *costs = run("audit", str(fork), "--jobs", str(jobs))
    wrong = len(range(0, count, WRONG))
    found = report["counts"]
    assert (found["fail"], found["pass"]) == (wrong, count - wrong), report["layers"]
    return report, *costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=40)
    parser.add_argument("--times", type=int, default=10, help="for the larger fork; 0 for none")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--usual-cache", action="store_true", help="and not a new one")
    given = parser.parse_args()
    with TemporaryDirectory() as name:
        folder, rows = Path(name), []
        if not given.usual_cache:
            os.environ["LAYERKIT_CACHE_DIR"] = str(folder / "cache")
        audit(generate(folder / "warm", 1), 1, given.jobs)

        def measure(label: str, fork: Path, count: int) -> dict:
            report, seconds, cpu, memory = audit(fork, count, given.jobs)
            rows.append((label, count, seconds, seconds / count, cpu / count, memory))
            return report

        small = generate(folder / "small", given.layers)
        measure("audit, first", small, given.layers)
        layers = measure("audit, repeat", small, given.layers)["layers"][:PEER_LAYERS]
        peers = []
        for each in layers:
            has_kernels = Path(each["source"]).with_suffix(".cu").exists()
            devices = ["--device", "cpu", "--device", "cuda-emulated"] if has_kernels else []
            peers.append(run("check", each["source"], *devices)[1:])
        seconds, cpu, memory = zip(*peers, strict=True)
        means = sum(seconds) / len(peers), sum(cpu) / len(peers)
        rows.append(("check for each, repeat", len(peers), sum(seconds), *means, max(memory)))
        if count := given.layers * given.times:
            large = generate(folder / "large", count)
            measure("audit, first", large, count)
    heads = "s", "s for each", "CPU s for each", "largest process, MiB"
    print_table(("run", "layers", *heads), *rows)


if __name__ == "__main__":
    main()
