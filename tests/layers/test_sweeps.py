"""Each built-in layer with a backward is swept. `--whole-sweeps` runs more than the first cases."""

import pytest

from tests.helpers import DTYPES, codes
from tests.layers.catalogue import WITH_BACKWARD
from tests.layers.sweeps import SWEEPS


def test_none_is_left_out():
    assert {each.type for each in SWEEPS} == {case.type for case in WITH_BACKWARD}


def assert_passes(each, seed, **keywords):
    report = each.run(seed=seed, dtype=DTYPES[seed % 2], **keywords)
    assert report.verdict == "pass", report
    assert set(codes(report, "warning")) <= {"unreached-code", "cpu-fallback", "zero-gradient"}


@pytest.mark.parametrize("each", SWEEPS, ids=lambda each: each.type)
def test_on_the_cpu(each, seeds, cap):
    for seed in seeds:
        assert_passes(each, seed, cases=cap(2))


@pytest.mark.parametrize("each", SWEEPS, ids=lambda each: each.type)
def test_on_a_gpu(each, gpu_device, cap):
    assert_passes(each, 0, device=gpu_device, cases=cap(2))
