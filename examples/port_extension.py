"""The C++ layer of port_cpp.py as a torch CUDA extension, checked and proved equal with no GPU."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from port_cpp import BOTTOM, FOLDER, mended, show

import layerkit as lk


def main():
    with lk.emulate_cuda(Path(__file__).with_name("extension")), TemporaryDirectory() as copy:
        from channel_gate import channel_gate

        x = torch.randn(BOTTOM[0], dtype=torch.float64, device="cuda", requires_grad=True)
        gate = torch.randn(3, dtype=torch.float64, device="cuda", requires_grad=True)
        show("1. Check the extension", lk.gradcheck(channel_gate, (x, gate)))

        port = lk.adapters.TorchLayer(channel_gate)
        original = lk.cpp.load(FOLDER / "channel_gate_layer.cpp")
        report = lk.compare(original, port, BOTTOM, device="cuda-emulated", raise_exception=False)
        show("2. Beside the Caffe layer as it is, whose kernel has a race", report)

        fixed = mended(copy)
        for dtype in "float64", "float32":
            report = lk.compare(fixed, port, BOTTOM, device="cuda-emulated", dtype=dtype)
            show(f"3. Beside the mended layer, kernel against kernel, in {dtype}", report)


if __name__ == "__main__":
    main()
