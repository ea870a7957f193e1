import numpy as np
import pytest

import layerkit as lk
from layerkit.inputs.drawing import draw
from layerkit.inputs.patterns import Pattern
from tests.zoo.kit import Formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Nx3", lambda rng: rng.standard_normal((2, 3))),
        ("scalar", lambda rng: rng.standard_normal(())),
        ("Nx3:1..4", lambda rng: rng.uniform(1, 4, (2, 3))),
        ("9:labels=C", lambda rng: rng.integers(5, size=9)),
    ],
)
def test_a_seed_keeps_its_numbers_so_that_a_replay_does(text, expected):
    drawn = draw(Pattern.parse(text, "bottom"), np.random.default_rng(0), {"N": 2, "C": 5})
    np.testing.assert_array_equal(drawn, expected(np.random.default_rng(0)), strict=True)


def test_boxes_lie_within_the_first_bottom():
    boxes = draw(Pattern.parse("40x5:rois", "bottom"), np.random.default_rng(0), first=(2, 3, 4, 9))
    assert boxes.dtype.kind == "i" and boxes.min() == 0
    assert boxes.max(axis=0)[[0, 3, 4]].tolist() == [1, 8, 3]
    assert (boxes[:, 1:3] < boxes[:, 3:]).all()
    with pytest.raises(ValueError, match="must come before them and have 4 axes"):
        draw(Pattern.parse("4x5:rois", "bottom"), np.random.default_rng(0), first=(2, 3))


def test_probabilities_add_up_along_axis_one():
    values = draw(Pattern.parse("2x3x4:probabilities", "bottom"), np.random.default_rng(0))
    assert values.min() > 0 and np.allclose(values.sum(axis=1), 1)


@pytest.mark.parametrize("text", ["4x4:rois", "Rx5x2:rois", "4:probabilities"])
def test_a_kind_needs_its_axes(text):
    with pytest.raises(ValueError, match=r"rows of 5|no axis 1"):
        Pattern.parse(text, "bottom")


def test_a_sweep_draws_the_kinds_too():
    def forward(x, boxes, weights):
        assert boxes[:, 0].max() < len(x) and boxes[:, 3].max() < x.shape[3]
        assert np.allclose(weights.sum(axis=1), 1)
        return 2 * x

    layer = Formula(forward, lambda dy, *_: (2 * dy, None, None), no_gradient=["bottom[2]"])
    lk.sweep(layer, ["Nx1x2xW", "Rx5:rois", "2xC:probabilities"], cases=6)
