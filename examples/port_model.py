"""A Caffe model is ported to torch. Each comparison names the next mistake, until none is left."""

from pathlib import Path

import torch
from torch import nn

import layerkit as lk

DATA = Path(__file__).with_name("data")
NET = lk.Net.from_file(DATA / "tiny.prototxt", weights=DATA / "tiny.caffemodel", phase="TEST")


def port(evaluates=True, divides=True, ceil_mode=True):
    """By default, the right one."""
    model = nn.Sequential(
        conv := nn.Conv2d(3, 4, 3, padding=1, bias=False),
        norm := nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, ceil_mode=ceil_mode),
        nn.Flatten(),
        fc := nn.Linear(64, 5),
        nn.Softmax(1),
    )
    values = {
        name: [torch.tensor(b.data).float() for b in blobs] for name, blobs in NET.params.items()
    }
    mean, variance, factor = values["bn"]
    factor = factor if divides else 1
    norm.running_mean, norm.running_var = mean / factor, variance / factor
    (conv.weight.data,) = values["conv"]
    norm.weight.data, norm.bias.data = values["scale"]
    fc.weight.data, fc.bias.data = values["fc"]
    return model.train(not evaluates)


if __name__ == "__main__":
    mistakes = {"evaluates": False, "divides": False, "ceil_mode": False}
    for name in list(mistakes):
        report = lk.compare(NET, port(**mistakes), {}, raise_exception=False)
        print(f"{report.findings[0].message}\n")
        del mistakes[name]
    print(lk.compare(NET, port(), {}))
