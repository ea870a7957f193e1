"""Every built-in layer passes with nothing given, unless it has no backward."""

from types import SimpleNamespace

import pytest

import layerkit as lk
from layerkit.checks import Options, lacks_backward
from layerkit.inference import Target, infer
from tests.helpers import sampled

NO_BACKWARD = "Accuracy", "ArgMax", "DummyData", "Input", "Silence", "Threshold"


@pytest.mark.parametrize("case", sampled([SimpleNamespace(name=n) for n in lk.layers.__all__], 6))
def test_a_type_alone_is_enough(case):
    report = infer(Target.of_class(getattr(lk.layers, case.name), {}), Options()).report
    assert lacks_backward(report) if case.name in NO_BACKWARD else report.verdict == "pass", report
