# ruff: noqa: F821
"""A pycaffe layer as one was written in 2016. layerkit runs it as it is."""

import caffe
import numpy as np


class SmoothL1Loss(caffe.Layer):
    """Quadratic for errors below 1 and linear beyond, averaged over the batch."""

    def setup(self, bottom, top):
        if len(bottom) != 2:
            raise Exception("Need a prediction and a target.")

    def reshape(self, bottom, top):
        self.error = np.zeros(bottom[0].data.shape, dtype=np.float)
        top[0].reshape(1)

    def forward(self, bottom, top):
        self.error[...] = bottom[0].data - bottom[1].data
        size = np.abs(self.error)
        top[0].data[...] = np.where(size < 1, size**2 / 2.0, size - 0.5).sum() / bottom[0].num

    def backward(self, top, propagate_down, bottom):
        for i in xrange(2):
            if propagate_down[i]:
                sign = 1 if i == 0 else -1
                bottom[i].diff[...] = sign * np.clip(self.error, -1, 1) / bottom[i].num
