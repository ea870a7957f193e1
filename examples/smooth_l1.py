"""old_smooth_l1.py, fixed and ported to numba."""

import numba

import layerkit as lk


@lk.register("SmoothL1Loss")
class SmoothL1Loss(lk.LossLayer):
    num_bottoms = 2

    def reshape(self, bottom, top):
        if bottom[0].shape != bottom[1].shape:  # numba does not check bounds
            raise ValueError("the prediction and the target need the same shape")

    def forward_cpu(self, bottom, top):
        top[0].data[...] = (
            total_loss(bottom[0].data.ravel(), bottom[1].data.ravel()) / bottom[0].num
        )

    def backward_cpu(self, top, propagate_down, bottom):
        a, b = bottom[0].data.ravel(), bottom[1].data.ravel()
        for blob, wanted, sign in zip(bottom, propagate_down, (1, -1), strict=True):
            if wanted:
                gradient(a, b, sign * float(top[0].diff) / blob.num, blob.diff.ravel())


@numba.njit
def total_loss(a, b):
    total = 0.0
    for i in range(len(a)):
        size = abs(a[i] - b[i])
        total += size * size / 2 if size < 1 else size - 0.5
    return total


@numba.njit
def gradient(a, b, scale, diff):
    for i in range(len(a)):
        diff[i] = scale * min(max(a[i] - b[i], -1), 1)
