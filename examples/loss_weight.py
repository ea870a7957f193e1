"""The two things called loss_weight. The results in docs/loss_weight.md come from here.

With a file name as its argument, it also draws that page's picture.
"""

import sys

import numpy as np

import layerkit as lk

NET = """
force_backward: true
input: "x" input_shape { dim: 2 }
layer { name: "loss" type: "%s" bottom: "x" top: "loss" loss_weight: %g }
"""


@lk.register("HalfSquare")
class HalfSquare(lk.LossLayer):
    """sum(x^2) / 2."""

    def forward_cpu(self, bottom, top):
        top[0].data[...] = np.sum(bottom[0].data ** 2) / 2

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = top[0].diff * bottom[0].data


@lk.register("Forgetful")
class Forgetful(HalfSquare):
    """The same, but its backward never reads the top diff."""

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = bottom[0].data


def by_caffes_rule(
    layer: lk.Layer, x: list[float], weight: float, threshold: float = 1e-2
) -> lk.Report:
    checker = lk.GradientChecker(1e-2, threshold, loss_weight=weight)
    bottom = [lk.Blob.from_array(x)]
    return checker.check_gradient_exhaustive(layer, bottom, [lk.Blob()], raise_exception=False)


def how_a_weight_travels() -> None:
    print("1. A layer's loss_weight travels as its top diff.")
    layer, bottom, top = HalfSquare(loss_weight=0.25), [lk.Blob.from_array([1, 2])], [lk.Blob()]
    layer.setup(bottom, top)
    print(f"   top[0].diff after setup: {top[0].diff}")
    loss = layer.forward(bottom, top)
    layer.backward(top, [True], bottom)
    print(f"   top[0].data {top[0].data}, loss {loss}, gradient {bottom[0].diff}")


def a_weight_that_does_nothing() -> None:
    print("\n2. If backward ignores the top diff, the weight changes the loss alone.")
    for kind in ("HalfSquare", "Forgetful"):
        for weight in (1, 0.25):
            net = lk.Net(NET % (kind, weight))
            net.blobs["x"].data = [1, 2]
            loss = net.forward()
            net.backward()
            print(f"   {kind}, loss_weight {weight}: loss {loss}, gradient {net.blobs['x'].diff}")


def why_two() -> None:
    print("\n3. The checker sends in its own loss_weight. For Forgetful(loss_weight=0.25):")
    for weight in (1, 2):
        report = by_caffes_rule(Forgetful(loss_weight=0.25), [1.0, 2.0], weight)
        print(f"   checker's loss_weight {weight}: {report.verdict}")


def the_floor() -> None:
    print("\n4. Below 1, Caffe's threshold is absolute, so the weight can change a verdict.")
    for layer, x, weights in (
        (Forgetful(), [0.004], (2, 10)),  # wrong, with a small gradient
        (lk.layers.ReLU(), [-0.00984, 1], (1, 2)),  # right, with its kink just within the step
    ):
        for weight in weights:
            entry = by_caffes_rule(layer, x, weight, threshold=0).mismatches[0]
            print(
                f"   {type(layer).__name__}, weight {weight}: computed {entry.computed:g}, "
                f"estimated {entry.estimated:g}: {by_caffes_rule(layer, x, weight).verdict}"
            )
        report = lk.check(layer, [np.array(x)], raise_exception=False)
        print(f"   lk.check, which has no floor: {report.verdict}")


def main() -> None:
    how_a_weight_travels()
    a_weight_that_does_nothing()
    why_two()
    the_floor()
    if len(sys.argv) > 1:
        report = by_caffes_rule(Forgetful(), np.linspace(-0.03, 0.03, 20).tolist(), 2)
        report.plot().savefig(sys.argv[1], dpi=80)


if __name__ == "__main__":
    main()
