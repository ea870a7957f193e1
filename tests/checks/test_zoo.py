"""Awkward right layers must pass, and planted bugs must be named. `--seeds 5` is the full run."""

import numpy as np
import pytest

from layerkit.checks import judgement
from tests.helpers import DTYPES, codes, one_line, verdict_on
from tests.zoo import (
    flags,
    hidden_in_noise,
    masks,
    noisy,
    realistic,
    right,
    wrong_contract,
    wrong_values,
    wrong_where_hidden,
)

GROUPS = (
    hidden_in_noise,
    right,
    noisy,
    wrong_values,
    wrong_contract,
    wrong_where_hidden,
    flags,
    masks,
    realistic,
)
CASES = [case for group in GROUPS for case in group.CASES]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def decided(case, seed, dtype, **options):
    """The report, with the expected verdict; or None where it may be inconclusive, and is."""
    layer, bottom = case.build(np.random.default_rng(seed), dtype)
    report = verdict_on(layer, bottom, seed=seed, **{**case.options, **options})
    if case.undecided and report.verdict == "inconclusive":
        return None
    assert report.verdict == ("fail" if case.errors else "pass"), (seed, report)
    return report


@every_case
@pytest.mark.parametrize("dtype", DTYPES)
def test_verdict_and_cause(case, dtype, seeds, monkeypatch):
    for seed in seeds:
        # Most cases are so small that the default mode would not sketch them. Odd seeds do.
        monkeypatch.setattr(judgement, "_SKETCH_CALLS", 0 if seed % 2 else np.inf)
        if (report := decided(case, seed, dtype)) is not None:
            assert set(codes(report)) == case.errors, report
            in_float32 = np.dtype(case.options.get("dtype", dtype)) == np.float32
            also = case.also - {"low-precision"} if in_float32 else case.also
            assert also <= {finding.code for finding in report.findings}, report
            assert case.errors or set(codes(report, "warning")) <= case.also, report
            assert all(words in one_line(report) for words in case.says), report


@every_case
def test_projected_mode_gives_the_same_verdict(case, seeds):
    for seed in seeds:
        decided(case, seed, DTYPES[seed % 2], mode="projected")


def test_the_zoo_covers_every_code():
    assert set().union(*(case.errors | case.also for case in CASES)) == {
        *("ignores-top-diff", "nonlinear-in-top-diff", "wrong-scale", "missing-gradient"),
        *("misplaced-gradient", "wrong-gradient", "non-finite", "accumulates-bottom-diff"),
        *("overwrites-param-diff", "modifies-input", "stateful-forward", "stale-shape"),
        *("unsafe-in-place", "propagate-down", "low-precision", "zero-gradient", "kink"),
        "scratch-diff",
        "unwritten-top",
    }
