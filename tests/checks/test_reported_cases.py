"""Three gradient checks that were reported as failing, and their answers."""

import pytest
from earth_mover_noise import CASES, RAMP, Float32Inside
from float32_inner_product import Classifier, batch
from reported_chamfer import ReportedChamfer, clouds

import layerkit as lk
from tests.helpers import DTYPES, blobs, codes, new_tops, one_line, verdict_on


def caffe_verdict_on(layer, arrays, step=1e-2, threshold=1e-2, dtype=None):
    bottom = blobs(*arrays, dtype=dtype)
    return lk.GradientChecker(step, threshold).check_gradient_exhaustive(
        layer, bottom, new_tops(), -1, False
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_chamfer(dtype):
    report = verdict_on(ReportedChamfer(), clouds(), dtype=dtype)
    assert codes(report) == ["accumulates-bottom-diff", "ignores-top-diff"]
    assert "loss_weight has no effect on training" in one_line(report)
    assert "bottom[0].diff[...] = top[0].diff * gradient" in one_line(report)
    assert "With a top diff of 1 it is right" in one_line(report)
    assert lk.check(lk.layers.ChamferDistanceLoss(), clouds(), dtype=dtype).findings == []


def test_caffes_checker_explains_both_chamfer_failures():
    report = caffe_verdict_on(ReportedChamfer(), clouds())
    assert codes(report) == ["accumulates-bottom-diff", "ignores-top-diff"]
    report = caffe_verdict_on(lk.layers.ChamferDistanceLoss(), clouds())
    assert (report.verdict, codes(report), codes(report, "note")) == ("fail", [], ["kink"])
    assert "The layer is right, and the step of 0.01 is at fault" in one_line(report)


def test_earth_mover_with_float32_inside(seeds):
    for seed in seeds:
        report = verdict_on(Float32Inside(fixed_match=True), RAMP, seed=seed)
        assert (codes(report), codes(report, "warning")) == (["wrong-gradient"], ["low-precision"])
        first_cloud = [entry for entry in report.mismatches if entry.blob_id == 0]
        assert sorted(entry.feat_id for entry in first_cloud) == [18, 19, 20]
        assert first_cloud[0][4:6] == pytest.approx((2 * -3.8558, 2 * -3.7877), abs=5e-3)
        for case in CASES:
            report = lk.check(Float32Inside(), case["bottom"], seed=seed)
            assert codes(report, "warning") == ["low-precision"]


def test_a_right_layer_in_float32(seeds):
    for seed in seeds:
        assert lk.check(Classifier(), batch(seed), seed=seed).findings == []
        report = verdict_on(Classifier(error=0.01), batch(seed), seed=seed)
        assert codes(report) == ["wrong-scale"] and "1.01 times the true one" in one_line(report)
    report = caffe_verdict_on(Classifier(), batch(), 1e-4, 1e-3, "float32")
    assert "rounding error swamps" in one_line(report) and codes(report) == []
