"""Examining one layer on one device: a row of stages.

Each stage takes what it needs, and returns what it found. The only thing that they share is the
layer, and the only thing that is learnt about it on the way is its `Habits`.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..running.layer_call import failed_pass
from ..support import emulation
from .asides import asides
from .contract.baseline import Baseline
from .contract.buffers import StaleDiffs, probe_stale_diffs, stale_diffs
from .contract.first_pass import first_backward, probe_first_pass
from .contract.flags import FlagProbe
from .contract.history import BLANK_TOPS, changed_tops, probe_history
from .contract.in_place import probe_in_place
from .contract.infinite_outputs import probe_infinite_outputs
from .contract.no_backward import absent_backward, declined_backward, probe_forward_alone
from .contract.shapes import ShapeProbe
from .contract.top_diff import probe_top_diff
from .contract.variants import VariantProbe
from .explain.causes import Explained, Explainer
from .flat import Array
from .judge.blob_factor import at_a_top_diff_of_one
from .judge.faults import WrongEntries
from .judge.outcome import Outcome
from .judgement import Method, judge_values
from .measure.jacobian import Jacobian
from .observation import Notes, Observation
from .run.harness import Harness
from .run.limits import require_something_to_check
from .run.subject import Subject


@dataclass(frozen=True)
class Examination:
    """What the stages found. One that ended early has no baseline, or no Jacobian."""

    harness: Harness
    method: Method | None  # None if it has no backward
    notes: Notes
    baseline: Baseline | None = None
    jacobian: Jacobian | None = None  # the numerical one, as far as it was measured
    outcome: Outcome = field(default_factory=Outcome)  # of judging the values
    is_cut_short: bool = False  # by an error, so that the values have no verdict
    explained: Explained = field(default_factory=Explained)  # the causes of the outcome's faults


def examine(subject: Subject, harness: Harness, jacobian: Jacobian | None = None) -> Examination:
    """Examine the layer, or its forward alone if it has no backward.

    `harness` has just run its first forward. `jacobian` is another device's, to hold this against.
    """
    doubt = absent_backward(subject, harness)
    if doubt is None:
        require_something_to_check(harness)
        try:
            return _examine_both_passes(subject, harness, jacobian)
        except NotImplementedError as error:
            # With a backward for the GPU, it is only this device's that it lacks.
            if failed_pass(error) != "backward" or _has_kernels(subject):
                raise
            doubt = declined_backward(subject.first_harness(harness.device))
            if doubt is None:
                raise
    harness, notes = probe_forward_alone(subject, harness.device)
    return Examination(harness, None, notes + Notes(doubts=[doubt]))


def _has_kernels(subject: Subject) -> bool:
    return (
        subject.traits.handles_blobs
        and not subject.traits.is_function
        and subject.traits.defines("backward_gpu")
    )


def _examine_both_passes(
    subject: Subject, harness: Harness, jacobian: Jacobian | None
) -> Examination:
    """Test Caffe's contract, and then the gradient's values."""
    method = Method.choose(harness, subject.case.options.mode)
    if not np.isfinite(harness.tops).all():
        return Examination(harness, method, Notes(doubts=[_not_finite(subject, harness)]))

    baseline, notes = probe_first_pass(subject, harness)
    harness = baseline.harness

    history = probe_history(subject, baseline)
    subject.adapt_to(history.habits)  # so that the other faults of a stateful layer show
    notes += Notes(history.seen)
    if not history.is_checkable:
        notes += Notes(remarks=[Observation("does-not-repeat")])
    if not history.is_checkable or any(seen.kind == BLANK_TOPS for seen in history.seen):
        return Examination(harness, method, notes, history.baseline, is_cut_short=True)

    baseline, misuses, warnings = probe_top_diff(subject, history.baseline)
    spoilt = [name for misuse in misuses for name in misuse.blobs]
    stale, of_buffers = _probe_buffers_and_shapes(subject, baseline)
    notes += Notes(warnings) + of_buffers

    judgement = judge_values(subject, baseline, method, spoilt, jacobian)
    outcome = judgement.outcome
    explainer = Explainer(judgement.judge, partial(_values, harness), subject.case.explains)
    for k, misuse in enumerate(misuses):
        at_one = at_a_top_diff_of_one(judgement.judge, misuse.blobs)
        misuses[k] = misuse.followed_by(explainer.at_a_top_diff_of_one(at_one))
    explained = explainer.explain(outcome.faults, subject.traits.vocabulary)
    notes = Notes(misuses) + notes + judgement.notes + _stale_where_zero(stale, outcome)
    variants = [] if spoilt or subject.habits.remembers else list(subject.traits.variants())
    judge_anew = partial(_judge_anew, subject, baseline, method)
    probe = VariantProbe(baseline, judgement.judge.gradients, outcome, partial(judge_anew, ()))
    notes += probe.run(each for each in variants if not each.is_of_backward)

    # State may take many calls to show, and then nothing else that was found means anything.
    changed = changed_tops(harness, harness.forward())
    is_void = bool(changed) and not subject.habits.remembers
    if is_void:
        notes = Notes([Observation("forward-remembers", *changed)], remarks=notes.remarks)
        outcome, explained = Outcome(), Explained()
    elif subject.traits.handles_blobs:
        wrong = [*spoilt, *(fault.blob.name for fault in outcome.faults)]
        anew = None if subject.habits.setups_differ else judge_anew
        notes += FlagProbe(baseline, stale.keeps_the_rules, wrong, anew).run()
    else:  # these share the forward that has just run
        notes += probe.run(each for each in variants if each.is_of_backward)
    notes += probe_infinite_outputs(subject, baseline)
    notes += asides(baseline, judgement.judge, outcome, method, spoilt)
    if harness.precision.is_half and not judgement.judge.gradients.reference:
        doubt = Observation("no-reference-for-half", format=harness.precision.name)
        notes = replace(notes, doubts=[doubt])  # it is behind any other
    jacobian = judgement.jacobian
    return Examination(harness, method, notes, baseline, jacobian, outcome, is_void, explained)


def _values(harness: Harness) -> dict[str, Array]:
    """Give all the real numbers that the layer is known to read, by name."""
    constants = {name: np.asarray(x) for name, x in harness.traits.constants().items()}
    real = {name: x.astype(float) for name, x in constants.items() if x.dtype.kind in "biuf"}
    return harness.values | {name: x for name, x in real.items() if name not in harness.values}


def _not_finite(subject: Subject, harness: Harness) -> Observation:
    """Name the first output that is not finite, and any inputs that the user did not choose."""
    position = int(np.argmin(np.isfinite(harness.y)))
    facts = {"element": harness.outputs.element(position), "value": harness.y[position]}
    if emulation.is_on() and np.isnan(harness.y[position]):
        return Observation("not-finite-on-the-emulator", **facts)
    if subject.case.drawn:
        names = [harness.slots["bottom"][i].name for i in subject.case.drawn]
        return Observation("not-finite-on-drawn-bottoms", *names, **facts)
    if subject.drawn_parameters:
        return Observation("not-finite-on-drawn-parameters", *subject.drawn_parameters, **facts)
    return Observation("not-finite", **facts)


def _probe_buffers_and_shapes(subject: Subject, baseline: Baseline) -> tuple[StaleDiffs, Notes]:
    """Run those of the probes of diffs, sizes and in-place use that suit the layer."""
    stale, notes = StaleDiffs([], []), Notes()
    if subject.traits.handles_blobs:
        stale = probe_stale_diffs(baseline, stale_diffs(baseline, baseline.harness.inputs))
        notes += Notes(stale.seen)
    if subject.habits.setups_differ:  # the rest compare one setup with another
        return stale, notes + Notes(remarks=[Observation("setups-differ")])
    if subject.traits.handles_blobs and not subject.habits.remembers:
        notes += ShapeProbe(subject, baseline, stale.keeps_the_rules).run()
    if subject.case.options.in_place:
        notes += Notes(probe_in_place(subject, baseline))
    return stale, notes


def _stale_where_zero(stale: StaleDiffs, outcome: Outcome) -> Notes:
    """Report unwritten elements whose gradient is zero, since they keep an old diff.

    Where the true gradient is not zero, the same elements are already a missing gradient.
    """
    faults = (fault for fault in outcome.faults if isinstance(fault, WrongEntries))
    missing = {fault.blob.name for fault in faults if (fault.wrong & fault.zero).any()}
    names = [name for name in stale.partly_written if name not in missing]
    if not names or any(seen.kind == "adds-to-diff" for seen in stale.seen):
        return Notes()
    return Notes([Observation("leaves-diff", *names)])


def _judge_anew(
    subject: Subject, baseline: Baseline, method: Method, frozen: Collection[str]
) -> Outcome:
    """Judge the values from a new setup, with no gradient asked of the `frozen` blobs."""
    with subject.handled(frozen=frozen):
        harness = subject.harness(baseline.harness.dtype, baseline.harness.device)
        return judge_values(subject, first_backward(harness)[0], method).outcome
