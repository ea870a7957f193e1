"""Losses for pycaffe. ../README.md says what is odd about each."""

import caffe
import numpy as np


class Entropy(caffe.Layer):
    """-sum(p log p), for positive p."""

    def setup(self, bottom, top):
        pass

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        p = np.maximum(bottom[0].data, 1e-12)
        top[0].data[0] = -np.sum(p * np.log(p))

    def backward(self, top, propagate_down, bottom):
        if propagate_down[0]:
            p = np.maximum(bottom[0].data, 1e-12)
            bottom[0].diff[...] = -top[0].diff[0] * (np.log(p) + 1)


class PairDistance(caffe.Layer):
    """Half the squared distance of two bottoms. The second is learnt too, whatever its name."""

    def setup(self, bottom, top):
        if len(bottom) != 2:
            raise ValueError("it takes two bottoms")

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        label = bottom[1].data
        self.gap = bottom[0].data - label.reshape(bottom[0].data.shape)
        top[0].data[0] = np.sum(self.gap**2) / 2

    def backward(self, top, propagate_down, bottom):
        for i in range(2):
            if propagate_down[i]:  # the second needs a minus sign
                bottom[i].diff[...] = top[0].diff[0] * self.gap.reshape(bottom[i].data.shape)


class CentreLoss(caffe.Layer):
    """Half the squared distance to a centre, which moves by a mean and not by its gradient."""

    def setup(self, bottom, top):
        self.blobs.add_blob(*bottom[0].data.shape[1:])

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        self.gap = bottom[0].data - self.blobs[0].data
        top[0].data[0] = np.sum(self.gap**2) / 2

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] -= top[0].diff[0] * self.gap.sum(axis=0) / (len(self.gap) + 1)
        if propagate_down[0]:
            bottom[0].diff[...] = top[0].diff[0] * self.gap
