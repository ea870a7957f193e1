"""Running one case: whether the layer takes it at all, and what a check then says."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from ..checks import (
    Case,
    Function,
    Observation,
    Options,
    Report,
    Subject,
    as_checked,
    check_layer,
    details_of,
    sentence,
    without_evidence,
)
from ..layer import Layer
from ..running.layer_call import failed_pass
from ..running.state import borrowed
from ..support.attempt import Refusal, attempt
from ..support.recorder import Crash, recording
from ..support.wording import first_line
from .edges import is_on_an_edge
from .making import FATAL_ERRORS, Maker
from .space import Point, Space

_LARGE = 256  # elements: the Jacobians of larger cases take too long to visit, and to keep
# These are diagnoses of one fault, wrong values, and which of them fits changes with the sizes.
_VALUE_CODES = "wrong-gradient", "wrong-scale", "missing-gradient", "misplaced-gradient"


class TrialStatus(StrEnum):
    """How a case ended. The values are the report's words."""

    PASSED = "passed"
    FAILED = "failed"
    REFUSED = "refused"
    OUTSIDE = "outside its domain"
    UNDECIDED = "undecided"


class Symptom(NamedTuple):
    """What makes two failures alike. It is held fixed while a failure shrinks."""

    code: str
    blob: str | None

    @classmethod
    def of(cls, finding: Observation) -> "Symptom":
        """Give a finding's symptom. A broken rule is one symptom, whichever blob shows it."""
        code = _VALUE_CODES[0] if finding.code in _VALUE_CODES else finding.code
        return cls(code, finding.blob if code in (_VALUE_CODES[0], "non-finite") else None)


@dataclass(frozen=True)
class Trial:
    """The result of one case."""

    status: TrialStatus
    reason: str = ""  # why it is neither passed nor failed
    report: Report | None = None
    error: Exception | None = None
    warning: Observation | None = None  # of a case that has no report
    is_misuse: bool = False  # the error is no refusal of the inputs by setup or forward

    @property
    def is_decided(self) -> bool:
        return self.status in (TrialStatus.PASSED, TrialStatus.FAILED)

    @property
    def symptoms(self) -> dict[Symptom, Observation]:
        """Each symptom of a failure with the finding that shows it, in the report's order."""
        if self.status is not TrialStatus.FAILED:
            return {}
        if self.report is None:
            return {
                Symptom("crash", None): Observation.saying(self.reason).graded("error", "crash")
            }
        errors = [seen for seen in details_of(self.report).observations if seen.is_error]
        errors = [f for f in errors if f.code != "device-mismatch"] or errors  # the rest say how
        found = {Symptom.of(finding): finding for finding in errors[::-1]}
        # A finding speaks of all the blobs that one cause spoils, and has the name of the first.
        wrong = {entry.blob_id for entry in self.report.mismatches if np.isfinite(entry.computed)}
        for finding in (finding for finding in errors if finding.code in _VALUE_CODES):
            for blob in (
                blob for blob in details_of(self.report).tested.inputs if blob.id in wrong
            ):
                found.setdefault(Symptom(_VALUE_CODES[0], blob.name), finding)
        return {s: found[s] for s in sorted(found, key=lambda s: errors.index(found[s]))}


class Trials:
    """Runs cases. Each runs once, however often it is asked for."""

    def __init__(self, maker: Maker, space: Space, options: Options) -> None:
        self.space, self._maker, self._options = space, maker, options
        self.run, self._rejection = cache(self._run), cache(self._first_forward)

    def accepts(self, point: Point) -> bool:
        """Say, at the cost of one forward, whether a check would get as far as backward."""
        return self._rejection(point) is None

    def subject(self, point: Point) -> tuple[Layer, Case]:
        """Give what to check at a point that is accepted."""
        layer, space = self._layer(point), self.space
        assert isinstance(layer, Layer)
        options = replace(self._options, seed=space.seed_at(point))
        if options.mode == "auto" and space.elements(point) > _LARGE and not point.at(space.values):
            options = replace(options, mode="projected")
        case = replace(Case.of(space.arrays_at(point), options), explains=False)
        return as_checked(layer, case), case

    def explained(self, point: Point, symptom: Symptom) -> Observation | None:
        """Check a case that failed again, with the experiments that name a cause."""
        layer, case = self.subject(point)
        report = attempt(check_layer, layer, replace(case, explains=True))
        if isinstance(report, Refusal):
            return None
        return Trial(TrialStatus.FAILED, report=report).symptoms.get(symptom)

    def _layer(self, point: Point) -> Layer | Refusal:
        numbers = tuple(map(point.at, self.space.options))
        return self._maker.layer(numbers, self.space.seed_at(point))

    def _first_forward(self, point: Point) -> Trial | None:
        """Run one forward, and give the case's result if that already settles it."""
        made = self._layer(point)
        if isinstance(made, Refusal):
            return Trial(TrialStatus.REFUSED, first_line(made.error), error=made.error)
        layer, case = self.subject(point)
        with borrowed(layer), recording(alone=True) as recorder:
            subject = Subject(layer, case)
            harness = attempt(subject.first_harness, case.devices[0], caught=Crash)
            if recorder.errors:
                return None  # for the check to report
            if isinstance(harness, Refusal):
                return _raised(harness.error)
            if not np.isfinite(harness.tops).all():
                return Trial(
                    TrialStatus.OUTSIDE,
                    "forward is not finite",
                    warning=_overflow(subject, harness),
                )
            reason = harness.traits.outside_domain(harness.bottom)
        return Trial(TrialStatus.OUTSIDE, reason) if reason else None

    def _run(self, point: Point) -> Trial:
        """Check a case, and set aside the failures that a right layer would have too."""
        if rejection := self._rejection(point):
            return rejection
        layer, case = self.subject(point)
        report = attempt(check_layer, layer, case)
        if isinstance(report, Refusal):
            trial = _raised(report.error)
            if trial.status is TrialStatus.FAILED and "crash" in case.options.allow:
                return replace(trial, status=TrialStatus.UNDECIDED)
            return trial
        if is_on_an_edge(layer, case, report):
            return Trial(
                TrialStatus.OUTSIDE, "an input lies on the edge, where the derivative is infinite"
            )
        if report.verdict != "fail" or self.space.elements(point) > _LARGE:
            report = without_evidence(report)
        if report.verdict == "inconclusive":
            reason = sentence(details_of(report).doubts[0]).removesuffix(".")
            return Trial(TrialStatus.UNDECIDED, reason, report)
        return Trial(
            TrialStatus.PASSED if report.verdict == "pass" else TrialStatus.FAILED, report=report
        )


def _overflow(subject: Subject, narrow: Function) -> Observation | None:
    """Find an output that is not finite in float32, though its float64 value would fit."""
    if subject.case.dtype != np.float32:
        return None
    wide = attempt(subject.harness, np.dtype(np.float64), subject.case.devices[0], caught=Crash)
    if isinstance(wide, Refusal) or wide.y.shape != narrow.y.shape:
        return None
    lost = ~np.isfinite(narrow.y) & (np.abs(wide.y) < np.finfo(np.float32).max)
    if not lost.any():
        return None
    k = int(lost.argmax())
    facts = {"element": narrow.outputs.element(k), "value": narrow.y[k], "wide": wide.y[k]}
    return Observation("overflows", narrow.outputs.locate(k)[0].name, **facts)


def _raised(error: Exception) -> Trial:
    """Give the result of a case that raised, or raise again if the case is not the cause.

    Setup and forward may refuse a case. Backward may not, unless it is not implemented.
    """
    stage = failed_pass(error)
    if isinstance(error, FATAL_ERRORS) or not (stage or isinstance(error, ValueError)):
        raise error
    if stage == "backward" and not isinstance(error, NotImplementedError):
        reason = f"backward raises {first_line(error)}, although forward accepts these inputs."
        return Trial(TrialStatus.FAILED, reason, error=error, is_misuse=True)
    is_misuse = stage not in ("setup", "forward")
    return Trial(TrialStatus.REFUSED, first_line(error), error=error, is_misuse=is_misuse)
