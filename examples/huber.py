"""A Huber loss with two bugs on purpose. One check passes it, and a sweep finds both."""

import numpy as np

import layerkit as lk


class Huber(lk.LossLayer):
    num_bottoms = 2

    def __init__(self, delta=5.0, average=False):
        super().__init__()
        self.delta, self.average = delta, average

    def forward_cpu(self, bottom, top):
        size = np.abs(bottom[0].data - bottom[1].data)
        inner = np.minimum(size, self.delta)
        top[0].data = (inner * (size - inner / 2)).sum() / (bottom[0].num if self.average else 1)

    def backward_cpu(self, top, propagate_down, bottom):
        gap = bottom[0].data - bottom[1].data
        slope = np.where(np.abs(gap) < self.delta, gap, self.delta)  # it forgets the sign
        if self.average:
            slope /= bottom[0].channels  # and forward divides by num
        for blob, wanted, sign in zip(bottom, propagate_down, (1, -1), strict=True):
            if wanted:
                blob.diff = sign * top[0].diff * slope
