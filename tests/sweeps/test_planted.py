"""Each planted bug passes one check, and a sweep finds it, shrinks it and says what it needs."""

import json

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import sampled
from tests.sweeps.planted import BUGS

USUAL = {"NxC": (2, 3), "N:labels=C": np.array([2, 0]), "K:labels=N": np.array([1, 0])}


def unusual(case, options):
    """Give the part of a case that is not the smallest and plainest."""
    plain = {name: choices[0] for name, choices in options.items()} | {
        "scale": 1,
        "values": "normal",
    }
    flat = case["sizes"] | case["options"] | {"scale": case["scale"], "values": case["values"]}
    return {name: value for name, value in flat.items() if value != plain.get(name, 1)}


@pytest.mark.parametrize("bug", sampled(BUGS, 11))
def test_a_check_misses_it_and_a_sweep_shrinks_it(bug, request):
    if "device" in bug.keywords:
        request.getfixturevalue("emulator")
    arrays = [USUAL.get(pattern, (2, 3, 4, 5)) for pattern in bug.bottom]
    lk.check(bug.make(), arrays, **bug.keywords)

    keywords = {
        "options": bug.options,
        "raise_exception": False,
        **bug.keywords,
    }
    report = lk.sweep(bug.make, bug.bottom, **keywords)
    assert report.verdict == "fail", report
    assert unusual(report.case, bug.options) == bug.smallest, report
    (failure,) = json.loads(report.to_json())["failures"]
    assert failure["conditions"] == bug.only, report

    names = {"lk": lk, "make_layer": bug.make, getattr(bug.make, "__name__", ""): bug.make}
    # An exception in backward is replayed with its traceback.
    with pytest.raises(ValueError if failure["code"] == "crash" else lk.GradientError) as again:
        eval(failure["replay"], names)
    assert failure["code"] == "crash" or again.value.report.case == report.case


def test_there_are_enough():
    assert len({bug.name for bug in BUGS}) >= 25
