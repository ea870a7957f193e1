"""Forward and backward in float32, beside torch and scipy, and at ten times the batch."""

from functools import partial

import numpy as np
import timing
import torch_peers
from scipy.spatial import cKDTree
from torch.nn import functional

import layerkit as lk

JOBS = {
    "Convolution 8x64x56x56 to 64": (
        partial(
            lk.layers.Convolution,
            num_output=64,
            kernel_size=3,
            pad=1,
            weight_filler={"type": "xavier"},
        ),
        partial(functional.conv2d, padding=1),
        [(8, 64, 56, 56)],
    ),
    "max Pooling 8x64x112x112": (
        partial(lk.layers.Pooling, kernel_size=3, stride=2),
        partial(functional.max_pool2d, kernel_size=3, stride=2, ceil_mode=True),
        [(8, 64, 112, 112)],
    ),
    "LRN 8x96x55x55": (
        lk.layers.LRN,
        partial(functional.local_response_norm, size=5, alpha=1.0),
        [(8, 96, 55, 55)],
    ),
    "BatchNorm 8x64x56x56": (
        lk.layers.BatchNorm,
        lambda x, *_: functional.batch_norm(x, None, None, training=True),
        [(8, 64, 56, 56)],
    ),
    "Softmax 256x1000": (lk.layers.Softmax, partial(functional.softmax, dim=1), [(256, 1000)]),
    "Chamfer 32x2048x3": (lk.layers.ChamferDistanceLoss, torch_peers.chamfer, [(32, 2048, 3)] * 2),
}


def draw(shapes: list[tuple[int, ...]], axis: int = 0, times: int = 1) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    larger = ((*s[:axis], s[axis] * times, *s[axis + 1 :]) for s in shapes)
    return [rng.standard_normal(shape, np.float32) for shape in larger]


def chamfer_by_trees(a: np.ndarray, b: np.ndarray) -> None:
    for clouds in zip(a, b, strict=True):
        gradients = [np.zeros_like(cloud) for cloud in clouds]
        for own, other in (0, 1), (1, 0):
            _, nearest = cKDTree(clouds[other]).query(clouds[own], workers=-1)
            pull = clouds[own] - clouds[other][nearest]
            gradients[own] += pull
            np.subtract.at(gradients[other], nearest, pull)


def beside_peers(name: str) -> list[tuple[object, ...]]:
    make, function, shapes = JOBS[name]
    arrays, layer = draw(shapes), make()
    ours = timing.both_passes(layer, arrays)
    learnt = [] if layer.no_gradient else [blob.data for blob in layer.blobs]
    peers = {"torch": torch_peers.both_passes(function, [*arrays, *learnt])}
    if name.startswith("Chamfer"):
        peers["cKDTree"] = partial(chamfer_by_trees, *arrays)
    own, *others = timing.best_times(ours, *peers.values())
    return [(name, own, peer, time, own / time) for peer, time in zip(peers, others, strict=True)]


def growth(name: str, axis: int = 0) -> tuple[object, ...]:
    make, _, shapes = JOBS[name]
    sizes = [draw(shapes, axis, times) for times in (1, 10)]
    small, large = timing.best_times(
        *(timing.both_passes(make(), arrays) for arrays in sizes), rounds=3
    )
    less, more = (timing.peak_megabytes(lambda a=a: timing.both_passes(make(), a)()) for a in sizes)
    return name, ("batch", "points")[axis], large / small, less, more / less


if __name__ == "__main__":
    rows = [row for name in JOBS for row in beside_peers(name)]
    timing.print_table(("work", "layerkit, ms", "peer", "peer, ms", "share of its time"), *rows)
    rows = [*map(growth, JOBS), growth("Chamfer 32x2048x3", axis=1)]
    timing.print_table(("work", "ten times the", "time grows", "peak, MB", "peak grows"), *rows)
