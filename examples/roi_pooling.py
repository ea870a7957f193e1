"""ROI pooling with a CUDA kernel, checked with no GPU. Pass `cuda` to run on a real one."""

import sys
from pathlib import Path

import numpy as np

import layerkit as lk

KERNELS = lk.cuda.Kernels(Path(__file__).with_suffix(".cu"))


@lk.register("ROIPooling")
class ROIPooling(lk.Layer):
    """The bins' maxima. Bottoms: images (N, C, H, W), regions (R, 5). Top: (R, C, size, size)."""

    num_bottoms, num_tops = 2, 1
    no_gradient = ("bottom[1]",)

    def __init__(self, size=2, backward_kernel="unpool"):
        self.size, self.backward_kernel = size, backward_kernel

    def reshape(self, bottom, top):
        batch, channels, height, width = bottom[0].shape
        regions = bottom[1].data
        inside = (regions >= 0) & (regions < [batch, width, height, width, height])
        if not (inside.all() and (regions[:, 1:3] <= regions[:, 3:]).all()):
            raise ValueError("every region must lie inside its image")
        top[0].reshape(len(regions), channels, self.size, self.size)
        self.chosen = lk.Blob(top[0].shape, dtype=np.int32)

    def forward_cpu(self, bottom, top):
        x, regions = bottom[0].data, bottom[1].data.astype(int)
        positions = np.arange(x.size).reshape(x.shape)
        for r, c, p, q in np.ndindex(top[0].shape):
            image, left, upper, right, lower = regions[r]
            window = image, c, self.bin(p, upper, lower), self.bin(q, left, right)
            self.chosen.data[r, c, p, q] = positions[window].flat[x[window].argmax()]
        top[0].data = x.flat[self.chosen.data]

    def bin(self, number, first, last):
        length = last - first + 1
        return slice(
            first + number * length // self.size, first - (-(number + 1) * length // self.size)
        )

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff = 0
            np.add.at(bottom[0].diff.ravel(), self.chosen.data, top[0].diff)

    def forward_gpu(self, bottom, top):
        count, sizes = top[0].count, (*bottom[0].shape[1:], self.size)
        arrays = bottom[0].gpu_data, bottom[1].gpu_data, top[0].gpu_data, self.chosen.gpu_data
        KERNELS.launch("pool", count, *sizes, *arrays, threads=count)

    def backward_gpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].gpu_diff.fill(0)
            arrays = top[0].gpu_diff, self.chosen.gpu_data, bottom[0].gpu_diff
            KERNELS.launch(self.backward_kernel, top[0].count, *arrays, threads=top[0].count)


if __name__ == "__main__":
    bottom = [(2, 2, 6, 7), np.array([[0, 0, 0, 4, 4], [1, 2, 1, 6, 5], [0, 1, 1, 3, 5]])]
    print(lk.check(ROIPooling(), bottom, device=["cpu", *(sys.argv[1:] or ["cuda-emulated"])]))
    print()
    racy = ROIPooling(backward_kernel="unpool_without_atomics")
    print(lk.check(racy, bottom, device="cuda-emulated", raise_exception=False))
