"""The stage that judges a gradient's values: it chooses the method, and the float64 reference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..support.attempt import Refusal, attempt
from .case import Mode
from .contract.baseline import Baseline
from .judge.entries import Judge, ReferenceGap
from .judge.outcome import Outcome
from .judge.values import Plan, check_values
from .measure.differences import Differences
from .measure.gradients import Gradients, is_reference
from .measure.jacobian import Jacobian
from .observation import Notes, Observation
from .precision import FLOAT64
from .run.harness import Harness
from .run.limits import require_small_jacobian
from .run.subject import Subject

_EXHAUSTIVE_WORK = 2**25  # calls times elements: about a second for a simple layer
_SKETCH_CALLS = 64  # for a layer, a visit to every entry that takes no more is quick enough


class Method(NamedTuple):
    """How the values are judged. With neither, the mode is projected."""

    sketches: bool  # first clear the blobs that a sketch can
    visits: bool  # visit every entry of the others

    @classmethod
    def choose(cls, harness: Harness, mode: Mode) -> "Method":
        if mode == "exhaustive":
            require_small_jacobian(harness)
        if mode != "auto":
            return cls(sketches=False, visits=mode == "exhaustive")
        sizes = harness.inputs.size, harness.outputs.size
        is_small = is_worth_visiting(*sizes)
        saves_time = _calls_to_visit(*sizes) > _SKETCH_CALLS or harness.traits.has_slow_calls
        return cls(sketches=is_small and saves_time, visits=is_small)


def is_worth_visiting(inputs: int, outputs: int) -> bool:
    """Decide whether the default mode may visit every entry. If not, it is projected mode."""
    return _calls_to_visit(inputs, outputs) * (inputs + outputs) <= _EXHAUSTIVE_WORK


def _calls_to_visit(inputs: int, outputs: int) -> int:
    return 2 * inputs + outputs  # a central difference for each column, a backward for each row


class Judgement(NamedTuple):
    outcome: Outcome
    judge: Judge  # whose view of the noise the outcome rests on
    jacobian: Jacobian
    notes: Notes


class _Reference(NamedTuple):
    harness: Harness
    gap: ReferenceGap


def judge_values(
    subject: Subject,
    baseline: Baseline,
    method: Method,
    spoilt: Sequence[str] = (),
    jacobian: Jacobian | None = None,
) -> Judgement:
    """Compare backward with finite differences of forward, in float64 if the layer allows it.

    spoilt: the blobs whose values are known to be wrong, since backward misuses the top diff.
    jacobian: the numerical one of another device, which is then not measured again.
    """
    options, own = subject.case.options, Differences(baseline.harness)
    reference, gap, remarks = None, None, []
    if baseline.harness.precision is not FLOAT64:
        found = _float64_reference(subject, baseline, own)
        if isinstance(found, Observation):
            remarks.append(found)
        else:
            reference, gap = found
    jacobian = jacobian or Jacobian(Differences(reference) if reference else own)
    judge = Judge(jacobian.differences, Gradients(own, reference, options.rtol), gap)
    plan = Plan(method.sketches, method.visits, options.loss_weight, spoilt)
    outcome, judge = check_values(judge, jacobian, plan)
    return Judgement(outcome, judge, jacobian, Notes(doubts=outcome.doubts, remarks=remarks))


def _float64_reference(
    subject: Subject, baseline: Baseline, own: Differences
) -> _Reference | Observation:
    """Set the same layer up in float64, or else give the reason that it cannot serve."""
    narrow = baseline.harness

    def set_up() -> _Reference | None:
        wide = subject.harness(np.dtype(np.float64), narrow.device)
        if wide.outputs.size != narrow.outputs.size:
            return None
        gap = (baseline.gradient - wide.backward(baseline.top_diff)).astype(narrow.dtype)
        if not is_reference(own, narrow.tops, wide):
            return None
        return _Reference(wide, ReferenceGap(baseline.top_diff, baseline.gradient, gap))

    if subject.habits.setups_differ:
        return Observation("reference-is-another-setup")
    found = attempt(set_up)
    if isinstance(found, Refusal):
        return Observation("reference-raises", error=type(found.error).__name__)
    return found or Observation("reference-differs")
