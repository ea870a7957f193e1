"""Awkward right layers must pass, and planted bugs must be named. `--seeds 20` is the full run."""

import numpy as np
import pytest

from tests.helpers import DTYPES, codes, one_line, verdict_on
from tests.zoo import right, wrong_contract, wrong_values

CASES = [*right.CASES, *wrong_values.CASES, *wrong_contract.CASES]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@every_case
@pytest.mark.parametrize("dtype", DTYPES)
def test_verdict_and_cause(case, dtype, seeds):
    for seed in seeds:
        layer, bottom = case.build(np.random.default_rng(seed), dtype)
        report = verdict_on(layer, bottom, seed=seed, **case.options)
        assert report.verdict == ("fail" if case.errors else "pass"), report
        assert set(codes(report)) == case.errors, report
        in_float32 = np.dtype(case.options.get("dtype", dtype)) == np.float32
        also = case.also - {"low-precision"} if in_float32 else case.also
        assert also <= {finding.code for finding in report.findings}, report
        assert case.errors or set(codes(report, "warning")) <= also, report
        assert all(words in one_line(report) for words in case.says), report


@every_case
def test_projected_mode_gives_the_same_verdict(case, seeds):
    for seed in seeds:
        layer, bottom = case.build(np.random.default_rng(seed), DTYPES[seed % 2])
        report = verdict_on(layer, bottom, seed=seed, **{**case.options, "mode": "projected"})
        if report.verdict != ("fail" if case.errors else "pass"):
            assert report.verdict == "pass", report
            # Then the error must lie below what the pass says it could see.
            full = verdict_on(layer, bottom, seed=seed, **case.options)
            errors = [abs(entry.computed - entry.estimated) for entry in full.mismatches]
            layer_input = max(np.abs(x).max() for x in bottom)
            assert case.name == "wrong-beside-huge-inputs", report
            assert max(errors) < report._details.resolution * layer_input


def test_the_zoo_covers_every_code():
    assert set().union(*(case.errors | case.also for case in CASES)) == {
        *("ignores-top-diff", "nonlinear-in-top-diff", "wrong-scale", "missing-gradient"),
        *("misplaced-gradient", "wrong-gradient", "non-finite", "accumulates-bottom-diff"),
        *("overwrites-param-diff", "modifies-input", "stateful-forward", "stale-shape"),
        *("unsafe-in-place", "propagate-down", "low-precision", "zero-gradient", "kink"),
        "scratch-diff",
    }
