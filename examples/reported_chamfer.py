"""The Chamfer loss of BVLC/caffe issue 6814: its point clouds, and a layer with its two bugs."""

import json
from pathlib import Path

import numpy as np

import layerkit as lk

CASE = json.loads((Path(__file__).parent / "data" / "chamfer.json").read_text())


def clouds() -> list[np.ndarray]:
    return [np.array(cloud) for cloud in CASE["bottom"]]


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.square(a[:, :, None] - b[:, None]).sum(axis=-1)


class ReportedChamfer(lk.LossLayer):
    """Its gradients equal PyTorch's, as long as the top diff is 1 and the bottom diffs are 0."""

    num_bottoms = 2

    def forward_cpu(self, bottom, top):
        distances = squared_distances(bottom[0].data, bottom[1].data)
        self.nearest = distances.argmin(axis=2), distances.argmin(axis=1)
        top[0].data[...] = distances.min(axis=2).mean() + distances.min(axis=1).mean()

    def backward_cpu(self, top, propagate_down, bottom):
        for own, other in (0, 1), (1, 0):
            nearest = self.nearest[own]
            partner = np.arange(len(nearest))[:, None], nearest
            # The first bug: top[0].diff is missing from this product.
            pull = 2 * (bottom[own].data - bottom[other].data[partner]) / nearest.size
            # The second: nothing clears the diffs that these lines add to.
            if propagate_down[own]:
                bottom[own].diff[...] += pull
            if propagate_down[other]:
                np.subtract.at(bottom[other].diff, partner, pull)
