"""A sweep's report."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..checks import (
    Bound,
    Details,
    Failure,
    Observation,
    Report,
    Swept,
    build_report,
    details_of,
    lacks_backward,
    names_a_cause,
)
from ..support.wording import counted, few, listed
from .bugs import Bug
from .line_coverage import LineCoverage
from .space import ANY_SIZE, Axis, Point, as_choices
from .trials import Trial, Trials, TrialStatus

Replay = Callable[[Mapping[str, Any]], str]  # writes the call that runs a case again

_ENOUGH = 0.25  # of the cases: a layer may well refuse half, for a sign or a size of 1
_TELLING = 128  # elements: a case of this size has enough entries to confirm a cause
_EXPLAINED_CODES = "wrong-gradient", "wrong-scale", "missing-gradient", "ignores-top-diff"
_NUMBERS_SHOWN = 12  # inputs that are no more than these are printed


@dataclass
class Summary:
    """The cases that ran, counted and put into words."""

    trials: Trials
    points: Sequence[Point]  # those of the plan that ran
    is_capped: bool

    def __post_init__(self) -> None:
        self._space = self.trials.space
        self._ran = {point: self.trials.run(point) for point in self.points}
        self._decided = [point for point, trial in self._ran.items() if trial.is_decided]
        self._reports = [t.report for t in self._ran.values() if t.report is not None]
        self._passes = [report for report in self._reports if report.verdict == "pass"]

    def report(
        self,
        plain: Details,
        bugs: list[Bug],
        lines: LineCoverage,
        replay: Replay,
        calls: list[tuple[int, int]],
    ) -> Report:
        """Build the report: that of the smallest failure, if any, with the sweep's own findings.

        `plain` has the layer's name and remarks, its placement and the whole sweep's replay.
        """
        counts = Counter(trial.status for trial in self._ran.values())
        failures = [self._failure(bug, replay) for bug in bugs]
        smallest = self.trials.run(bugs[0].point).report if bugs else None
        model = next(iter(self._passes), None) if smallest is None else smallest
        details = replace(
            plain if smallest is None else details_of(smallest),
            method=f"sweep of {counted(len(self.points), 'case')}, {plain.method}",
            replay=failures[0].replay if failures else plain.replay,
            skipped={} if model is None else details_of(model).skipped,
            remarks=[*self._counts(counts), *self._bounds(bugs), *lines.remarks, *plain.remarks],
            observations=[
                *(each.finding for each in failures),
                *self._warnings(),
                *self._overflows(),
                *lines.findings,
            ],
            doubts=self._no_backward()
            or ([] if bugs else [*map(Observation.saying, self._doubts())]),
            bound=Bound() if bugs else self._bound(),
            swept=Swept(
                {each.name.lower(): counts[each] for each in TrialStatus}, failures, lines.unreached
            ),
        )
        if smallest is None:
            return build_report(details, calls)
        return build_report(details, calls, smallest.mismatches, smallest.mismatch_count)

    def _failure(self, bug: Bug, replay: Replay) -> Failure:
        """Describe a bug: its finding, its conditions, its smallest case and how to replay that."""
        only = bug.only
        report = self.trials.run(bug.point).report
        finding, parts = self._explained(bug), []
        for seen in () if report is None else details_of(report).observations:
            if seen.code == "device-mismatch" and seen != bug.finding:
                finding = finding.preceded_by(seen)
        has_exception = any(each.has_rare_exception for each in (bug, *bug.other_ways))
        if only and has_exception:
            parts.append(f"It shows, but for a rare draw, {listed(only)}.")
        elif only:
            parts.append(f"It shows {listed(only)}.")
        if not bug.evidence.is_reproducible:
            parts.append("Few draws of the inputs show it.")
        parts.append(f"The smallest case: {self._described(bug.point)}{self._inputs(bug.point)}.")
        case = self._space.case_at(bug.point)
        alone = case | {"options": {k: as_choices(x) for k, x in case["options"].items()}}
        alone["cases"] = None if bug.point.at(self._space.values) else 1  # plain values come first
        finding = finding.followed_by(*map(Observation.saying, parts))
        return Failure(finding, case, only, replay(alone))

    def _explained(self, bug: Bug) -> Observation:
        """Give a bug's finding with its cause, which the cases that were tried went without.

        The smallest case often has too few entries to confirm one. Then a larger one may.
        """
        if bug.finding.code not in _EXPLAINED_CODES:
            return bug.finding
        finding = self.trials.explained(bug.point, bug.symptom) or bug.finding
        elements = self._space.elements
        alike = (at for at, trial in self._ran.items() if bug.symptom in trial.symptoms)
        failing = [*bug.evidence.failing, *filter(bug.explains, alike)]
        larger = min(failing, key=lambda at: abs(elements(at) - _TELLING))
        if elements(bug.point) < min(elements(larger), _TELLING / 2):
            other = self.trials.explained(larger, bug.symptom)
            if other and other != finding and names_a_cause(other):
                where = Observation.saying(f"In a larger case, {self._described(larger)}:")
                return finding.followed_by(other.preceded_by(where))
        return finding

    def _bound(self) -> Bound:
        uncovered = sum(details_of(report).bound.uncovered for report in self._passes)
        return Bound(max(self._resolutions, default=None), uncovered)

    def _described(self, point: Point) -> str:
        space = self._space
        parts = [f"{axis.name}={point.of(axis)!r}" for axis in (*space.letters, *space.options)]
        if point.at(space.values):
            parts.append(str(point.of(space.values)))
        return ", ".join(parts) or "the plain inputs"

    def _inputs(self, point: Point) -> str:
        """Write a case's bottoms out, if they are few numbers."""
        arrays = self.trials.subject(point)[1].arrays
        if not 0 < sum(x.size for x in arrays) <= _NUMBERS_SHOWN:
            return ""
        texts = (
            np.array2string(x, separator=", ", formatter={"all": "{:.3g}".format}) for x in arrays
        )
        return "; " + listed(f"bottom[{i}] is {' '.join(x.split())}" for i, x in enumerate(texts))

    def _warnings(self) -> list[Observation]:
        """Give each warning once. A zero gradient counts only if every case that passed had it."""
        reports = [r for r in self._reports if r.verdict != "inconclusive" or lacks_backward(r)]
        groups: dict[tuple[str, str | None], list[Observation]] = {}
        for report in reports:
            for seen in details_of(report).observations:
                if seen.severity == "warning":
                    groups.setdefault((seen.code, seen.blob), []).append(seen)

        def chances(blob: str | None) -> int:
            checked = (details_of(report).tested.inputs for report in self._passes)
            return sum(each.name == blob for inputs in checked for each in inputs)

        return [
            each[0]
            for (code, blob), each in groups.items()
            if code != "zero-gradient" or len(each) >= max(chances(blob), 1)
        ]

    def _overflows(self) -> list[Observation]:
        """Give the warning of the smallest case at which forward overflows, if it does at any."""
        for point in sorted(self._ran, key=self._space.rank):
            if warning := self._ran[point].warning:
                where = f"The smallest case: {self._described(point)}{self._inputs(point)}."
                return [warning.followed_by(Observation.saying(where))]
        return []

    def _no_backward(self) -> Sequence[Observation]:
        """Give the doubt of a layer that has no backward, if it had none in any case."""
        if self._reports and all(map(lacks_backward, self._reports)):
            return details_of(self._reports[0]).doubts
        return []

    def _counts(self, counts: Counter[TrialStatus]) -> Iterator[str]:
        parts = listed(f"{counts[each]:,} {each}" for each in TrialStatus if counts[each])
        axes = (*self._space.letters, *self._space.options)
        spans = [span for axis in axes if (span := self._span(axis))]
        yield f"Cases: {parts}." + (
            f" Those that passed or failed had {'; '.join(spans)}." if spans else ""
        )
        for status in (TrialStatus.REFUSED, TrialStatus.OUTSIDE):
            yield from self._examples(status)
        if not self._no_backward():
            yield from self._examples(TrialStatus.UNDECIDED)
        if self._decided and (missed := list(self._missed())):
            yield f"No case was decided with {few(missed)}."
        if self.is_capped:
            yield "The limit on cases cut the sweep short. Raise `cases` to run the rest."

    def _span(self, axis: Axis) -> str:
        """Say which choices on an axis were decided, or nothing if fewer than two were."""
        met = [axis.choices[k] for k in sorted({point.at(axis) for point in self._decided})]
        if len(met) < 2:
            return ""
        if axis in self._space.letters:
            return f"{axis.name} from {met[0]} to {met[-1]}"
        return f"{axis.name}={', '.join(map(repr, met))}"

    def _examples(self, status: TrialStatus) -> Iterator[str]:
        """Give a case for each type of exception, since a slip in forward looks like a refusal."""
        first: dict[object, tuple[Point, Trial]] = {}
        for point, trial in self._ran.items():
            if trial.status is status:
                first.setdefault(type(trial.error), (point, trial))
        for point, trial in first.values():
            yield f"{status.capitalize()}, for one, at {self._described(point)}: {trial.reason}."

    def _missed(self) -> Iterator[str]:
        """Name the choices that no decided case had. Of a free size, only 1 is asked for."""
        space = self._space
        for axis in (*space.options, *space.letters, space.values):
            wanted = [0] if axis.choices is ANY_SIZE else range(len(axis.choices))
            for k in sorted({*wanted} - {point.at(axis) for point in self._decided}):
                choice = axis.choices[k]
                yield str(choice) if axis is space.values else f"{axis.name}={choice!r}"

    @property
    def _resolutions(self) -> list[float]:
        bounds = (details_of(report).bound for report in self._passes)
        return [bound.resolution for bound in bounds if bound.resolution]

    def _bounds(self, bugs: list[Bug]) -> Iterator[str]:
        """Give the median bound, if the report's own, which is the loosest, is far from it."""
        median = statistics.median(self._resolutions or [0])
        if not bugs and median < max(self._resolutions, default=0) / 2:
            yield f"Half of the passes would have caught an error as small as {median:.0e}."

    def _doubts(self) -> Iterator[str]:
        """Make the sweep inconclusive if too few of its cases were decided."""
        if len(self._decided) < _ENOUGH * len(self.points):
            statuses = Counter(t.status for t in self._ran.values() if not t.is_decided)
            ((status, count),) = statuses.most_common(1)
            reason = next(t.reason for t in self._ran.values() if t.status is status)
            yield (
                f"{len(self._decided)} of {counted(len(self.points), 'case')} could be decided, "
                f"which is too few. {count:,} were {status}, such as this: {reason}. Keep to the "
                "layer's domain with a range in a pattern (NxC:0..1), or with sizes and options."
            )
