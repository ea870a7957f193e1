import numpy as np
import pytest
from reported_chamfer import CASE, ReportedChamfer, clouds

import layerkit as lk
from tests.helpers import DTYPES, blobs, new_tops, normal, run_forward

Chamfer = lk.layers.ChamferDistanceLoss


def mismatches(layer, loss_weight, step, dtype=np.float64):
    checker = lk.GradientChecker(step, 1e-2, loss_weight=loss_weight)
    bottom = blobs(*clouds(), dtype=dtype)
    return checker.check_gradient_exhaustive(layer, bottom, new_tops(), -1, False).mismatches


def loss_and_gradients(layer, *arrays, dtype=None):
    bottom, top = run_forward(layer, *arrays, dtype=dtype)
    layer.backward(top, [True, True], bottom)
    return top[0].data, bottom[0].diff, bottom[1].diff


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("cls", "loss_weight", "step", "count"),
    [
        (ReportedChamfer, 2, 1e-2, 85),
        (ReportedChamfer, 1, 1e-2, 0),
        (Chamfer, 2, 1e-2, 1),
        (Chamfer, 4, 1e-2, 3),
        (Chamfer, 2, 1e-3, 0),
    ],
)
def test_the_table(cls, loss_weight, step, count, dtype):
    assert len(mismatches(cls(), loss_weight, step, dtype)) == count


def test_the_85_logged_entries():
    logged = CASE["mismatches_when_top_diff_is_ignored"]
    for entry, expected in zip(mismatches(ReportedChamfer(), 2, 1e-2), logged, strict=True):
        assert {key: getattr(entry, key) for key in expected} == pytest.approx(expected, abs=1e-8)


def test_the_survivor():
    (entry,) = mismatches(Chamfer(), 2, 1e-2)
    assert entry[:6] == pytest.approx((0, 0, 0, 0, -0.03464, -0.0228545), abs=1e-9)


@pytest.mark.parametrize("trailing", [(), (1,)])
def test_the_reported_loss_and_gradient(trailing):
    arrays = [cloud.reshape(*cloud.shape, *trailing) for cloud in clouds()]
    loss, *gradients = loss_and_gradients(Chamfer(), *arrays)
    assert loss == pytest.approx(0.2732165665, abs=1e-10)
    np.testing.assert_allclose(np.squeeze(gradients), CASE["gradient"], atol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("batch", "n", "m"), [(3, 1, 7), (2, 300, 11), (1, 1100, 900)])
def test_clouds_of_different_sizes_equal_brute_force(batch, n, m, dtype):
    # Points on a coarse grid are exact in float32, and have many ties.
    arrays = np.round(normal(batch, n, 3) * 4), np.round(normal(batch, m, 3, seed=1) * 4)
    expected = loss_and_gradients(ReportedChamfer(), *arrays)
    for ours, theirs in zip(
        loss_and_gradients(Chamfer(), *arrays, dtype=dtype), expected, strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("points", [4, 700])
def test_a_nan_is_not_hidden(side, points):
    arrays = [normal(1, points, 3), normal(1, points, 3, seed=1)]
    arrays[side][0, 2, 1] = np.nan
    assert np.isnan(loss_and_gradients(Chamfer(), *arrays)[0])


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2, 5, 2), r"bottom\[1\] has shape \(2, 5, 2\).*\(batch, points, 3\)"),
        ((2, 5, 3, 2), r"\(batch, points, 3\)"),
        ((1, 5, 3), "same batch size"),
        ((2, 0, 3), "at least one cloud of one point"),
    ],
)
def test_bad_clouds(shape, message):
    with pytest.raises(ValueError, match=f"ChamferDistanceLoss: .*{message}"):
        run_forward(Chamfer(), np.zeros((2, 4, 3)), np.zeros(shape))
