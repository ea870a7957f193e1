"""Layers for pycaffe whose top has the shape of their bottom. ../README.md lists their bugs."""

import json

import caffe
import numpy as np


class SameShape(caffe.Layer):
    def setup(self, bottom, top):
        pass

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].data.shape)


class WeightedSum(SameShape):
    """bottom[0] + 2 bottom[1] + 3 bottom[2] + ..."""

    def forward(self, bottom, top):
        top[0].data[...] = sum((i + 1) * bottom[i].data for i in range(len(bottom)))

    def backward(self, top, propagate_down, bottom):
        for i in range(len(bottom)):
            if propagate_down[i]:
                bottom[i].diff[...] = top[0].diff  # lacks the weight


class ChannelRoll(SameShape):
    """Moves each channel on by `shift` places."""

    def setup(self, bottom, top):
        self.shift = json.loads(self.param_str or "{}").get("shift", 0)

    def forward(self, bottom, top):
        top[0].data[...] = np.roll(bottom[0].data, self.shift, axis=1)

    def backward(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = np.roll(top[0].diff, self.shift, axis=1)  # should roll back


class CachedMean(SameShape):
    """Subtracts the mean over the batch."""

    def setup(self, bottom, top):
        self.num = len(bottom[0].data)  # belongs in reshape

    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data - bottom[0].data.sum(axis=0) / self.num

    def backward(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = top[0].diff - top[0].diff.sum(axis=0) / self.num


class Square(SameShape):
    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data ** 2

    def backward(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] += 2 * bottom[0].data * top[0].diff  # should overwrite


class Step(SameShape):
    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data > 0

    def backward(self, top, propagate_down, bottom):
        pass
