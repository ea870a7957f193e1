"""A right layer was taken for a GPU bug, because its differences were taken in float32."""

import numpy as np

import layerkit as lk


class Classifier(lk.LossLayer):
    """InnerProduct, then the softmax loss summed over the batch. `error` spoils the gradient."""

    num_bottoms = 2
    no_gradient = ("bottom[1]",)

    def __init__(self, error=0.0):
        self.error = error
        self.product = lk.layers.InnerProduct(num_output=10, weight_filler={"type": "xavier"})
        self.loss = lk.layers.SoftmaxWithLoss(normalization="NONE")

    def layer_setup(self, bottom, top):
        self.scores = lk.Blob()
        self.product.setup(bottom[:1], [self.scores])
        self.loss.setup([self.scores, bottom[1]], top)
        self.blobs = self.product.blobs

    def forward_cpu(self, bottom, top):
        self.product.forward(bottom[:1], [self.scores])
        self.loss.forward([self.scores, bottom[1]], top)

    def backward_cpu(self, top, propagate_down, bottom):
        self.loss.backward(top, [True, False], [self.scores, bottom[1]])
        self.scores.diff *= 1 + self.error
        self.product.param_propagate_down = self.param_propagate_down
        self.product.backward([self.scores], propagate_down[:1], bottom[:1])


def batch(seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((5, 10), np.float32), rng.integers(10, size=5)]


if __name__ == "__main__":
    bottom = [lk.Blob.from_array(array, dtype=np.float32) for array in batch()]
    caffe = lk.GradientChecker(stepsize=1e-4, threshold=1e-3)
    print(caffe.check_gradient_exhaustive(Classifier(), bottom, [lk.Blob()], -1, False), end="\n\n")
    print(lk.check(Classifier(), batch()), end="\n\n")
    print(lk.check(Classifier(error=0.01), batch(), raise_exception=False))
