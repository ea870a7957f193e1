"""A small residual net with weights as if trained, and its port, with a mistake on request."""

import numpy as np

import layerkit as lk
from tests.net.text import layer


def convolution(name, bottom, width, kernel=3):
    options = f"num_output: {width} kernel_size: {kernel} pad: {kernel // 2} bias_term: false"
    return (
        layer(name, "Convolution", bottom, name, f"convolution_param {{ {options} }}")
        + layer(f"{name}/bn", "BatchNorm", name, name)
        + layer(f"{name}/scale", "Scale", name, name, "scale_param { bias_term: true }")
    )


def block(name, bottom):
    return (
        convolution(f"{name}a", bottom, 6)
        + layer(f"{name}a/relu", "ReLU", f"{name}a", f"{name}a")
        + convolution(f"{name}b", f"{name}a", 6)
        + layer(name, "Eltwise", f"{bottom} {name}b", name)
        + layer(f"{name}/relu", "ReLU", name, name)
    )


TEXT = (
    "name: 'small' input: 'data' input_shape { dim: [2, 3, 12, 12] }\n"
    + convolution("stem", "data", 6)
    + layer("stem/prelu", "PReLU", "stem", "stem")
    + layer("pool", "Pooling", "stem", "pool", "pooling_param { kernel_size: 3 stride: 2 }")
    + block("res1", "pool")
    + block("res2", "res1")
    + layer(
        "mean",
        "Pooling",
        "res2",
        "mean",
        "pooling_param { pool: AVE kernel_size: 4 pad: 1 stride: 2 }",
    )
    + layer("fc1", "InnerProduct", "mean", "fc1", "inner_product_param { num_output: 8 }")
    + layer("drop", "Dropout", "fc1", "fc1")
    + layer("fc2", "InnerProduct", "fc1", "fc2", "inner_product_param { num_output: 8 }")
    + layer("prob", "Softmax", "fc2", "prob")
)
FACTOR = 999.982  # where BatchNorm's third blob settles in training


def trained(dtype=np.float64, phase="TEST", text=TEXT):
    net, rng = lk.Net(text, phase, dtype), np.random.default_rng(0)
    for name, blobs in net.params.items():
        for blob in blobs:
            blob.data = rng.normal(size=blob.shape) / np.sqrt(blob.count_axes(1))
        if name.endswith("/bn"):
            mean, variance, factor = blobs
            variance.data, factor.data = rng.uniform(0.3, 2, variance.shape) * FACTOR, FACTOR
            mean.data = mean.data * FACTOR / 4
    return net


def port(torch, net, mistake="", folded=False):
    """In the net's dtype. With `folded`, BatchNorm and Scale are in the convolutions."""
    nn, functional = torch.nn, torch.nn.functional
    dtype = getattr(torch, net.blobs["data"].dtype.name)

    def filled(module, **arrays):
        state = {key: torch.tensor(np.array(array)) for key, array in arrays.items()}
        assert not module.to(dtype).load_state_dict(state, strict=False).unexpected_keys
        return module

    def values(name):
        return [blob.data for blob in net.params[name]]

    def convolution(name):
        (weights,), (mean, variance, factor) = values(name), values(f"{name}/bn")
        gain, shift = values(f"{name}/scale")
        is_here, eps = name == ("stem" if mistake == "BGR" else "res2a"), 1e-5
        match mistake if is_here else "":
            case "BGR":
                weights = weights[:, ::-1]
            case "flipped":
                weights = weights[..., ::-1, ::-1]
            case "transposed kernel":
                weights = weights.swapaxes(2, 3)
            case "one weight":
                weights = weights + 0.01 * (np.arange(weights.size) == 4).reshape(weights.shape)
            case "one gain":
                gain = gain * [1, 1, 1, 1, 1, 2]
            case "one mean":
                mean = mean * [1, 1, 1, 1, 1, 2]
            case "scale factor":
                factor = 1
            case "eps":
                eps = 1e-3
            case "gain and shift":
                gain, shift = shift, gain
        mean, variance, sizes = mean / factor, variance / factor, weights.shape[1::-1]
        if folded:
            gain = gain / np.sqrt(variance + eps)
            weights, shift = weights * gain[:, None, None, None], shift - mean * gain
            return filled(nn.Conv2d(*sizes, 3, padding=1), weight=weights, bias=shift)
        statistics = {"running_mean": mean, "running_var": variance}
        return nn.Sequential(
            filled(nn.Conv2d(*sizes, 3, padding=1, bias=False), weight=weights),
            filled(nn.BatchNorm2d(6, eps), weight=gain, bias=shift, **statistics),
        )

    def linear(name):
        weights, bias = values(name)
        weights = weights.T if (name, mistake) == ("fc2", "transposed") else weights
        return filled(nn.Linear(*weights.shape[::-1]), weight=weights, bias=bias)

    class Block(nn.Module):
        def __init__(self, name):
            super().__init__()
            self.a, self.b = convolution(f"{name}a"), convolution(f"{name}b")
            self.mistake = mistake if name == "res2" else ""

        def forward(self, x):
            y = self.a(x)
            y = y if self.mistake == "no relu" else functional.relu(y, inplace=True)
            y = self.b(y.detach() if self.mistake == "detach" else y)
            if self.mistake != "no shortcut":
                y += x.detach() if self.mistake == "detached shortcut" else x
            return y.relu_()

    class Port(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = convolution("stem")
            self.prelu = filled(nn.PReLU(6), weight=values("stem/prelu")[0])
            pad, floor = int(mistake == "pool padding"), mistake in ("floor", "pool padding")
            self.pool = nn.MaxPool2d(3, 2, pad, ceil_mode=not floor)
            self.blocks = nn.Sequential(Block("res1"), Block("res2"))
            self.mean = nn.AvgPool2d(4, 2, 1, count_include_pad=mistake != "pad not counted")
            self.fc1, self.drop, self.fc2 = linear("fc1"), nn.Dropout(), linear("fc2")
            self.axes = (0, 2, 3, 1) if mistake == "flatten" else (0, 1, 2, 3)
            self.ends_early = mistake == "logits"

        def forward(self, x):
            x = self.mean(self.blocks(self.pool(self.prelu(self.stem(x)))))
            x = self.fc2(self.drop(self.fc1(x.permute(self.axes).flatten(1))))
            return x if self.ends_early else x.softmax(1)

    model = Port().train(mistake == "training")
    model.drop.train(mistake == "dropout")
    return model
