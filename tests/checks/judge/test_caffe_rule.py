"""The exhaustive check against a literal, slow statement of Caffe's rule."""

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import blobs, new_tops

BUGS = [None, "ignores top diff", "scale", "accumulates", "one entry", "nan"]


class Mixer(lk.Layer):
    """top[t] = mask * |A[t] z| with z all parameters and bottoms, end to end, and a random mask."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.bug = BUGS[seed % len(BUGS)]
        self.inputs = [rng.normal(size=rng.integers(1, 4, 2)) for _ in range(rng.integers(1, 4))]
        self.blobs = blobs(*(rng.normal(size=rng.integers(1, 4)) for _ in range(rng.integers(3))))
        size = sum(x.size for x in self.inputs) + sum(blob.count for blob in self.blobs)
        self.maps = [rng.normal(size=(rng.integers(1, 4), size)) for _ in range(rng.integers(1, 4))]

    def reshape(self, bottom, top):
        for blob, matrix in zip(top, self.maps, strict=True):
            blob.reshape(len(matrix))

    def forward_cpu(self, bottom, top):
        z = np.concatenate([blob.data.ravel() for blob in (*self.blobs, *bottom)])
        self.slopes = []
        for blob, matrix in zip(top, self.maps, strict=True):
            mask = np.random.uniform(0.5, 2, len(matrix))
            blob.data = mask * np.abs(matrix @ z)
            self.slopes.append(mask * np.sign(matrix @ z))

    def backward_cpu(self, top, propagate_down, bottom):
        diffs = [1 if self.bug == "ignores top diff" else blob.diff for blob in top]
        gradient = sum((d * self.slopes.pop(0)) @ m for d, m in zip(diffs, self.maps, strict=True))
        gradient *= 1.02 if self.bug == "scale" else 1
        gradient[-1] += {"one entry": 0.5, "nan": np.nan}.get(self.bug, 0)
        wanted = [True] * len(self.blobs) + propagate_down
        for blob, flag in zip((*self.blobs, *bottom), wanted, strict=True):
            part, gradient = gradient[: blob.count].reshape(blob.shape), gradient[blob.count :]
            if flag:
                adds = blob in self.blobs or self.bug == "accumulates"
                blob.diff = blob.diff + part if adds else part


def literal_check(checker, layer, bottom, top, check_bottom):
    def forward():
        np.random.seed(checker.seed)
        layer.forward(bottom, top)

    layer.setup(bottom, top)
    wanted = [check_bottom in (-1, i) for i in range(len(bottom))]
    checked = layer.blobs + [blob for blob, flag in zip(bottom, wanted, strict=True) if flag]
    for top_id, element in [(t, j) for t, blob in enumerate(top) for j in range(blob.count)]:
        for blob in layer.blobs:
            blob.diff = 0
        forward()
        for blob in top:
            blob.diff = 0
        top[top_id].diff.flat[element] = checker.loss_weight
        layer.backward(top, wanted, bottom)
        gradients = [blob.diff.copy() for blob in checked]
        for blob_id, blob in enumerate(checked):
            for feat_id, feature in enumerate(blob.data.flatten()):
                objectives = []
                for step in (checker.stepsize, -checker.stepsize):
                    blob.data.flat[feat_id] = feature + step
                    forward()
                    objectives.append(top[top_id].data.flat[element] * checker.loss_weight)
                blob.data.flat[feat_id] = feature
                computed = gradients[blob_id].flat[feat_id]
                estimated = (objectives[0] - objectives[1]) / checker.stepsize / 2
                if abs(abs(feature) - checker.kink) <= checker.kink_range:
                    continue
                scale = max(abs(computed), abs(estimated), 1)
                if not abs(computed - estimated) <= checker.threshold * scale:
                    yield top_id, element, blob_id, feat_id, computed, estimated, *objectives


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_same_mismatches_in_the_same_order(dtype):
    verdicts = []
    for seed in range(90):
        rng = np.random.default_rng([seed, 1])
        checker = lk.GradientChecker(
            stepsize=float(rng.choice([1e-2, 0.2])),
            threshold=1e-2,
            seed=seed,
            kink=0.5,
            kink_range=float(rng.choice([-1, 0.01])),
            loss_weight=float(rng.choice([1, 2, -3.7])),
        )
        layer = Mixer(seed)
        check_bottom = int(rng.integers(-2 if layer.blobs else -1, len(layer.inputs)))

        def arguments(seed=seed, check_bottom=check_bottom):
            layer = Mixer(seed)
            return layer, blobs(*layer.inputs, dtype=dtype), new_tops(len(layer.maps)), check_bottom

        expected = list(literal_check(checker, *arguments()))
        report = checker.check_gradient_exhaustive(*arguments(), raise_exception=False)
        assert [entry[:4] for entry in report.mismatches] == [entry[:4] for entry in expected]
        np.testing.assert_allclose(report.mismatches, expected, rtol=1e-6, equal_nan=True)
        verdicts.append(report.verdict)
    assert verdicts.count("pass") >= 5 and verdicts.count("fail") >= 50
