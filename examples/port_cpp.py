"""A C++ layer with kernels: checked as it is, fixed, ported, and held against its port."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import layerkit as lk

FOLDER = Path(__file__).with_name("cpp")
BOTTOM, DEVICES = [(2, 3, 2, 2)], ["cpu", "cuda-emulated"]
FIXES = {
    "channel_gate_layer.cpp": ("x[i] * open", "x[i] * sharpness_ * open"),
    "channel_gate_layer.cu": ("gate_diff[c] += term", "caffe_gpu_atomic_add(term, gate_diff + c)"),
}


class ChannelGate(lk.Layer):
    num_bottoms = num_tops = 1

    def __init__(self, sharpness=4, **general):
        super().__init__(**general)
        self.sharpness = sharpness

    def layer_setup(self, bottom, top):
        self.blobs = [lk.Blob(bottom[0].channels)]

    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom, top):
        self.open = 1 / (1 + np.exp(-self.sharpness * self.blobs[0].data[:, None, None]))
        top[0].data = bottom[0].data * self.open

    def backward_cpu(self, top, propagate_down, bottom):
        if self.param_propagate_down[0]:
            slope = self.sharpness * self.open * (1 - self.open)
            self.blobs[0].diff += np.sum(top[0].diff * bottom[0].data * slope, axis=(0, 2, 3))
        if propagate_down[0]:
            bottom[0].diff = top[0].diff * self.open


def mended(copy):
    """Copy the layer into the folder `copy`, fix both bugs there, and load it."""
    shutil.copytree(FOLDER, copy, dirs_exist_ok=True)
    for name, (wrong, right) in FIXES.items():
        Path(copy, name).write_text((FOLDER / name).read_text().replace(wrong, right))
    return lk.cpp.load(Path(copy, "channel_gate_layer.cpp"))


def show(title, report):
    print(f"--- {title}\n{report}\n")


def main():
    original = lk.cpp.load(FOLDER / "channel_gate_layer.cpp")
    for step, device in enumerate(DEVICES, 1):
        report = lk.check(original, BOTTOM, device=device, raise_exception=False)
        show(f"{step}. Check the files as they are, on {device}", report)

    with TemporaryDirectory() as copy:
        fixed = mended(copy)
        report = lk.check(fixed, BOTTOM, device=DEVICES)
        show("3. Multiply by the sharpness, and add atomically", report)

        port = ChannelGate()
        show("4. Port it to numpy", lk.check(port, BOTTOM))
        show("5. The port equals both", lk.compare(fixed, port, BOTTOM, device=DEVICES))


if __name__ == "__main__":
    main()
