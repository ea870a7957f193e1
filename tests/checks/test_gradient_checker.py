import json
import pickle
import random

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import Square, blobs, new_tops, normal, one_line

CHECKER = lk.GradientChecker(1e-2, 1e-3)
METHODS = ["check_gradient", "check_gradient_exhaustive", "check_gradient_eltwise"]


@pytest.mark.parametrize("method", METHODS)
def test_a_right_layer_passes_and_a_wrong_one_raises(method):
    check = getattr(CHECKER, method)
    assert check(Square(), blobs(normal(2, 3)), new_tops()).verdict == "pass"
    with pytest.raises(lk.GradientError, match="FAIL: Square") as raised:
        check(Square(factor=1.5), blobs(normal(2, 3)), new_tops())
    assert isinstance(raised.value, AssertionError) and raised.value.report.mismatches
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_the_objectives():
    arguments = Square(factor=2), blobs([3.0, 5.0]), new_tops()
    (entry,) = CHECKER.check_gradient_single(*arguments, -1, 0, 1, False).mismatches
    assert entry == pytest.approx((0, 1, 0, 1, 40, 20, 2 * 5.01**2, 2 * 4.99**2))
    entry = CHECKER.check_gradient(*arguments, raise_exception=False).mismatches[0]
    assert entry[:5] == (-1, -1, 0, 0, 108)
    assert entry.objective_plus == pytest.approx((3.01**4 + 5**4) / 2)


def test_eltwise_refuses_what_lies_off_the_diagonal():
    class Reverse(Square):
        def forward_cpu(self, bottom, top):
            top[0].data = bottom[0].data[::-1]

        def backward_cpu(self, top, propagate_down, bottom):
            bottom[0].diff = top[0].diff[::-1]

    CHECKER.check_gradient_exhaustive(Reverse(), blobs([1, 2]), new_tops())
    report = CHECKER.check_gradient_eltwise(Reverse(), blobs([1, 2]), new_tops(), -1, False)
    assert report.mismatches == [(0, 0, 0, 1, 2, 0, 0, 0), (0, 1, 0, 0, 2, 0, 0, 0)]


def test_it_takes_about_2n_plus_m_forwards():
    layer = lk.layers.InnerProduct(num_output=5, weight_filler=lk.fillers.Gaussian())
    report = CHECKER.check_gradient_exhaustive(layer, blobs(normal(2, 4)), new_tops())
    assert (report.forward_calls, report.backward_calls) == (2 * (8 + 20 + 5) + 10 + 1, 10)


def test_an_infinite_gradient_fails():
    report = CHECKER.check_gradient_exhaustive(Square(np.inf), blobs([1]), new_tops(), -1, False)
    assert report.mismatch_count == 1


def test_no_gradient_blobs_are_skipped_and_keep_their_ids():
    class SecondIsWrong(lk.layers.EuclideanLoss):
        no_gradient = ("bottom[0]",)

        def backward_cpu(self, top, propagate_down, bottom):
            assert propagate_down == [False, True]

    bottom = blobs([[1.0]], [[3.0]])
    report = CHECKER.check_gradient_exhaustive(SecondIsWrong(), bottom, new_tops(), -1, False)
    assert [entry.blob_id for entry in report.mismatches] == [1]
    assert "Skipped bottom[0] (no_gradient)" in one_line(report)


def test_the_report_is_short():
    bottom = blobs(normal(10, 30))
    report = CHECKER.check_gradient_exhaustive(Square(-1), bottom, new_tops(), -1, False)
    text = one_line(report)
    assert len(str(report).splitlines()) < 20
    assert f"{len(report.mismatches)} mismatches in 90,000 entries" in text
    worst = [int(i) for i in np.unravel_index(np.abs(bottom[0].data).argmax(), (10, 30))]
    assert f"top[0]{worst} bottom[0]{worst}" in text
    assert "Replay: lk.GradientChecker(0.01, 0.001).check_gradient_exhaustive(" in text


class Unruly(Square):
    """Draws from every random stream, carries state, and scribbles on all that it is given."""

    explode_at = None

    def layer_setup(self, bottom, top):
        self.blobs = [lk.Blob(1)]

    def reset(self):
        self.carried = 0

    def forward_cpu(self, bottom, top):
        if bottom[0].data[1] == self.explode_at:
            raise ZeroDivisionError("boom")
        self.slope = self.rng.random() + np.random.rand() + random.random()
        top[0].data = self.slope * bottom[0].data + self.carried
        bottom[0].data, self.blobs[0].data, self.carried = -1, -1, 100

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = self.slope * top[0].diff


@pytest.mark.parametrize("explode_at", [None, 2.01])
def test_everything_is_restored(explode_at):
    layer, bottom, top = Unruly(loss_weight=3), blobs([1, 2]), new_tops()
    layer.setup(bottom, top)
    layer.explode_at, layer.param_propagate_down = explode_at, [False]
    layer.blobs[0].data, layer.blobs[0].diff, bottom[0].diff = 7, 8, 9

    def state():
        arrays = [(b.data.tolist(), b.diff.tolist()) for b in (*bottom, *top, *layer.blobs)]
        own = layer.rng.bit_generator.state  # first, since it takes its seed from numpy.random
        streams = np.random.get_state()[1].tolist(), random.getstate()
        return arrays, streams, own, layer.param_propagate_down

    before = state()
    if explode_at:
        where = r"boom\n.*Unruly's forward, on bottom\[0\]\[1\] moved from 2 to 2.01"
        with pytest.raises(ZeroDivisionError, match=where):
            CHECKER.check_gradient_exhaustive(layer, bottom, top)
    else:
        CHECKER.check_gradient_exhaustive(layer, bottom, top)
    assert state() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stepsize": 0}, "stepsize must be positive"),
        ({"stepsize": np.inf}, "stepsize must be finite"),
        ({"threshold": -1}, "threshold must not be negative"),
        ({"threshold": np.nan}, "threshold must be a number"),
        ({"loss_weight": 0}, "loss_weight must not be 0"),
        ({"seed": -1}, "seed must be from 0"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        lk.GradientChecker(**{"stepsize": 1e-2, "threshold": 1e-2, **options})


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("exhaustive", (Square(), blobs([1]), new_tops(), -2), "Square: nothing to check"),
        ("exhaustive", (Square(), blobs([]), new_tops()), "Square: nothing to check"),
        ("exhaustive", (lk.Layer(), blobs([1]), []), "needs at least one top"),
        ("exhaustive", (Square(), blobs([1]), new_tops(), 1), "check_bottom is 1"),
        ("exhaustive", (Square(), [lk.Blob(12_000)], new_tops()), r"limit of 2\^27.*projected"),
        ("exhaustive", (lk.layers.EuclideanLoss(), blobs([1]) * 2, new_tops()), "two bottoms"),
        ("single", (Square(), blobs([1]), new_tops(), -1, 1, 0), r"no top\[1\]"),
        ("single", (Square(), blobs([1]), new_tops(), -1, 0, 1), r"top\[0\] has 1 element"),
        ("eltwise", (Unruly(), blobs([1, 2]), new_tops()), "without parameters"),
        ("eltwise", (lk.layers.EuclideanLoss(), blobs([1, 2], [1, 2]), new_tops()), "equal counts"),
    ],
)
def test_misuse(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(CHECKER, f"check_gradient_{method}")(*arguments)


def test_a_kink_range_that_covers_every_input_is_an_error():
    with pytest.raises(ValueError, match="every input is within kink_range"):
        lk.GradientChecker(1e-2, 1e-2, kink_range=9).check_gradient(
            Square(), blobs([1]), new_tops()
        )


def test_a_pass_gives_its_values():
    class Forgetful(lk.LossLayer):
        def forward_cpu(self, bottom, top):
            top[0].data = np.sum(bottom[0].data ** 2) / 2

        def backward_cpu(self, top, propagate_down, bottom):
            bottom[0].diff = bottom[0].data

    checker, x = lk.GradientChecker(1e-2, 1e-2, kink_range=0), [1e-3, 0, -4e-3]
    report = checker.check_gradient_exhaustive(Forgetful(), [lk.Blob.from_array(x)], [lk.Blob()])
    np.testing.assert_allclose(report.computed, [[1e-3, np.nan, -4e-3]])
    np.testing.assert_allclose(report.estimated, 2 * report.computed)
    assert str(report).splitlines()[3].split() == [
        "top[0]",
        "bottom[0][2]",
        "-0.004",
        "-0.008",
        "2",
    ]
    nearest = json.loads(report.to_json())["nearest"]
    assert [entry["computed"] for entry in nearest] == [-4e-3, 1e-3]
    assert lk.check(lk.layers.TanH(), [(2,)]).computed is None


def test_the_values_of_a_large_jacobian_lie_in_place():
    x = np.linspace(0.1, 1, 300)  # more than one block
    checker, layer = lk.GradientChecker(1e-2, 1e-2), lk.layers.Power(power=3)
    report = checker.check_gradient_exhaustive(layer, [lk.Blob.from_array(x)], [lk.Blob()])
    np.testing.assert_allclose(report.computed, np.diag(6 * x**2))
    np.testing.assert_allclose(report.estimated, np.diag(6 * x**2 + 2e-4))
    nearest = json.loads(report.to_json())["nearest"]
    assert len(nearest) == 5
    assert all(entry["estimated"] - entry["computed"] == pytest.approx(2e-4) for entry in nearest)
