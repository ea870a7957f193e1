"""The C++ layers of these tests. Few files, with many options, since each must be compiled."""

from pathlib import Path

import layerkit as lk

LOOSE, FORK = (Path(__file__).with_name(name) for name in ("loose", "fork"))
PLANTED, TOOL = LOOSE / "planted_layer.cpp", LOOSE / "tool_layer.cpp"
LAYERS = FORK / "src/caffe/layers"


def planted(bug="NONE", **options):
    return lk.cpp.load(PLANTED, bug=bug, weight_filler={"value": 2}, **options)


def tool(job, **options):
    return lk.cpp.load(TOOL, job=job, **options)


def line_of(word, path=PLANTED):
    """The place of the line that ends with `word` in a comment, or else of the last that has it."""
    lines = list(enumerate(path.read_text().splitlines(), 1))
    marked = [number for number, line in lines if word in line.partition("//")[2].split()]
    return f"{path}:{(marked or [number for number, line in lines if word in line])[-1]}"


def write_layer(path, forward="", before=""):
    """A layer whose Forward_cpu is on line 6."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""{before}
#include "caffe/layers/neuron_layer.hpp"
namespace caffe {{
template <class T> struct SmallLayer : NeuronLayer<T> {{
  using NeuronLayer<T>::NeuronLayer; typedef const vector<Blob<T>*>& Blobs;
  void Forward_cpu(Blobs bottom, Blobs top) {{ {forward} }}
  void Backward_cpu(Blobs, const vector<bool>&, Blobs) {{ NOT_IMPLEMENTED; }}
}};
}}
""")
    return path
