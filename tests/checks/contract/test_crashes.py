"""A crash in native code is a finding, unless the check's own bottoms were to blame."""

import layerkit as lk
from layerkit.support.recorder import Crash
from tests.helpers import Square, blobs, codes, new_tops, normal, one_line, verdict_on


class Native(Square):
    """Crashes where `is_fatal(shape at setup, shape now)` says so."""

    def __init__(self, is_fatal):
        super().__init__()
        self.is_fatal = is_fatal

    def layer_setup(self, bottom, top):
        self.shape = bottom[0].shape

    def forward_cpu(self, bottom, top):
        if self.is_fatal(self.shape, bottom[0].shape):
            raise Crash("crash", "Forward_cpu", "native.cpp:7", "a segmentation fault")
        super().forward_cpu(bottom, top)


def test_a_crash_after_the_batch_grows_is_an_error():
    report = verdict_on(Native(lambda old, new: new[0] > old[0]), [(2, 3)])
    assert codes(report) == ["crash"] and "In Forward_cpu, at native.cpp:7" in one_line(report)
    assert "had just changed from (2, 3) to (3, 3)" in one_line(report)


def test_a_crash_at_another_size_hides_no_other_error():
    class Doubled(Native):
        def forward_cpu(self, bottom, top):
            super().forward_cpu(bottom, top)
            top[0].data *= 2 if len(bottom[0].data) == self.shape[0] else 3

    report = verdict_on(Doubled(lambda old, new: new[0] > old[0]), [(2, 3)])
    assert sorted(codes(report)) == ["crash", "stale-shape", "wrong-scale"]


def test_a_crash_at_another_size_is_not_the_cause_of_caffes_mismatches():
    layer, bottom = Native(lambda old, new: new[0] > old[0]), blobs(normal(2, 3), dtype="float32")
    report = lk.GradientChecker(1e-6, 1e-6).check_gradient(layer, bottom, new_tops(), -1, False)
    assert [finding.code for finding in report.findings] == ["crash", "low-precision"]
    assert report.mismatches and "right only at the size that it was set up at" in one_line(report)


def test_a_crash_on_shapes_that_the_layer_never_takes_is_not_its_fault():
    assert lk.check(Native(lambda _, new: new[1] != 3), [(2, 3)]).findings == []


def test_a_harmless_fault_is_a_warning_beside_the_gradients_verdict():
    class Careless(Square):
        def forward_cpu(self, bottom, top):
            Crash("uninitialized-read", "kernel k", "", "an unused slot", fatal=False)
            super().forward_cpu(bottom, top)

    report = verdict_on(Careless(2), [(2, 3)])
    assert (codes(report), codes(report, "warning")) == (["wrong-scale"], ["uninitialized-read"])


def test_a_crash_at_a_batch_of_one_is_not_passed_over_in_silence():
    report = lk.check(Native(lambda _, new: new[0] == 1), [(2, 3)])
    assert "at a batch size of 1, it crashes in Forward_cpu, at native.cpp:7" in one_line(report)
