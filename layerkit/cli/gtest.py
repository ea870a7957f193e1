"""What `layerkit test` does: run a gtest file's tests, and print as gtest does."""

import shlex
import sys
import time
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

from ..blob import DEVICES
from ..checks import GradientChecker, amended
from ..cpp.fork import Fork
from ..cpp.gtest import GradientRequest, Suite, Test
from ..cuda.backend import backend_of
from ..support.attempt import Refusal, attempt
from ..support.recorder import Crash
from ..support.wording import counted, suggestion
from .console import BAD_INPUT, explain_failure, short_warnings

_MOST_FAILURES = 10  # shown for one test, which may have one for each element


def run(
    path: Path,
    pattern: str,
    only_list: bool,
    device: str,
    caffe_root: Path | None,
    proto: Path | None,
) -> int:
    """Run or list the tests that `pattern` chooses, and give the exit status."""
    try:
        if device not in DEVICES:
            raise ValueError(f"unknown device {device!r}: choose from {', '.join(DEVICES)}")
        with short_warnings():
            if device != "cpu":
                backend_of(device)
            suite = Suite(Fork(path, caffe_root, proto), device)
            tests = _chosen(suite.tests, pattern, device)
            if only_list:
                print(*(test.name for test in tests), sep="\n")
                return 0
            return _run_all(suite, tests, path)
    except Exception as error:  # uncaught, its status of 1 would look like a failed test
        explain_failure(error)
        return BAD_INPUT


def _chosen(tests: list[Test], pattern: str, device: str) -> list[Test]:
    """Apply a --gtest_filter, say what else is left out, and group the rest by test case."""
    wanted, _, unwanted = pattern.partition("-")

    def matches(test: Test, patterns: str) -> bool:
        return any(fnmatchcase(test.name, each) for each in patterns.split(":"))

    chosen = [t for t in tests if matches(t, wanted or "*") and not matches(t, unwanted)]
    left_out = {
        "disabled": [test for test in chosen if matches(test, "DISABLED_*:*[./]DISABLED_*")],
        "for the GPU": [t for t in chosen if device == "cpu" and "GPU" in t.name + t.type],
    }
    for reason, group in left_out.items():
        if group:
            print(f"Left out: {counted(len(group), 'test')} {reason}.")
        chosen = [test for test in chosen if test not in group]
    if not chosen:
        hint = suggestion(pattern, (test.name for test in tests))
        raise ValueError(f"of {counted(len(tests), 'test')}, {pattern!r} leaves none to run.{hint}")
    return sorted(chosen, key=lambda test: next(t.number for t in tests if _case(t) == _case(test)))


def _run_all(suite: Suite, tests: list[Test], path: Path) -> int:
    """Run the tests between gtest's headings, and give the exit status."""
    cases = [list(group) for _, group in groupby(tests, _case)]
    total = f"{counted(len(tests), 'test')} from {counted(len(cases), 'test case')}"
    _say("=" * 10, f"Running {total}.")
    start, failed = time.monotonic(), []
    for case in cases:
        _say("-" * 10, f"{counted(len(case), 'test')} from {_case(case[0])}{_where(case[0])}")
        failed += [test for test in case if not _Run(test, path).passes(suite, test == case[-1])]
        print()
    _say("=" * 10, f"{total} ran. ({_since(start)} total)")
    _say("  PASSED  ", f"{counted(len(tests) - len(failed), 'test')}.")
    if failed:
        _say("  FAILED  ", f"{counted(len(failed), 'test')}, listed below:")
    for test in failed:
        _say("  FAILED  ", test.name + _where(test))
    return int(bool(failed))


class _Run:
    """One run of one test, which counts and prints its failures."""

    def __init__(self, test: Test, path: Path) -> None:
        self._test, self._path, self._failures = test, path, 0

    def passes(self, suite: Suite, is_last: bool) -> bool:
        _say(" RUN      ", self._test.name)
        start = time.monotonic()
        try:
            suite.run(self._test, is_last, self._fail, self._check)
        except (Crash, ValueError) as error:
            self._fail(str(self._path), str(error))
        if self._failures > _MOST_FAILURES:
            print(f"... and {counted(self._failures - _MOST_FAILURES, 'more failure')}")
        label, where = ("  FAILED  ", _where(self._test)) if self._failures else ("       OK ", "")
        _say(label, f"{self._test.name}{where} ({_since(start)})")
        return not self._failures

    def _fail(self, place: str, text: str) -> None:
        self._failures += 1
        if self._failures <= _MOST_FAILURES:
            print(f"{place}: Failure\n{text}", flush=True)

    def _check(self, request: GradientRequest) -> None:
        """Do what the test asks of GradientChecker. Any verdict but a pass is a failure."""

        def check() -> str:
            method = getattr(GradientChecker(*request.settings), request.method)
            report = method(request.layer, request.bottom, request.top, *request.numbers, False)
            command = ["layerkit", *sys.argv[1:], f"--gtest_filter={self._test.name}"]
            report = amended(report, replay=shlex.join(command))
            return "" if report.verdict == "pass" else str(report)

        if outcome := attempt(check):
            self._fail(
                request.place, str(outcome.error if isinstance(outcome, Refusal) else outcome)
            )


def _case(test: Test) -> str:
    return test.name.partition(".")[0]


def _where(test: Test) -> str:
    return f", where TypeParam = {test.type}" if test.type else ""


def _since(start: float) -> str:
    return f"{(time.monotonic() - start) * 1000:.0f} ms"


def _say(label: str, text: str) -> None:
    print(f"[{label}] {text}", flush=True)  # the tests' own output comes from another process
