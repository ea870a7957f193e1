"""Naming the cause of wrong values.

Each hypothesis proposes a way to mend the gradient: divide it by a factor, move its values, or fill
in its zeros. It is accepted only if the mended gradient lies within the error bounds of the
numerical one. The hypotheses are tried in that order, and the first that holds is the cause.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ...support.wording import Vocabulary
from ..flat import Array, FlatBlob, FlatLayout, largest
from ..judge.against_reference import Compared
from ..judge.faults import (
    Factor,
    Fault,
    NonFinite,
    NotAdditive,
    WrongEntries,
    WrongInSum,
    is_slight,
)
from ..judge.ties import BadTie
from ..observation import Observation
from .factors import meaning_of
from .places import where_in_blob, where_in_jacobian
from .rearrangements import is_permutation, mending_rearrangement


@dataclass(frozen=True)
class Cause:
    """Why one blob's gradient is wrong. Blobs with the same code and key share a finding."""

    code: str
    blob: FlatBlob
    how: Observation  # goes on from "The gradient of bottom[0] "
    key: Hashable = None
    advice: tuple[Observation, ...] = ()  # said once, for all the blobs


def explain_faults(
    faults: Sequence[Fault], inputs: FlatLayout, outputs: FlatLayout, vocabulary: Vocabulary
) -> list[Observation]:
    """Give one finding for one cause, however many blobs it spoils.

    A phrase of the layer's `vocabulary` named "advice-on-" and the code ends the finding.
    """
    groups: dict[tuple[str, Hashable], list[Cause]] = {}
    for fault in faults:
        for cause in _diagnose(fault, faults, inputs, outputs):
            groups.setdefault((cause.code, cause.key), []).append(cause)
    return [_finding(causes, vocabulary) for causes in groups.values()]


def explain_differences(compared: Sequence[Compared], agree_at_one: bool) -> list[Observation]:
    """Give one finding for the gradients that differ from a reference's, and one for the tops."""
    differing = [each for each in compared if each.wrong.any()]
    gradients = [each for each in differing if each.blob.role != "top"]
    tops = [each for each in differing if each.blob.role == "top"]
    findings = []
    if gradients:
        clauses = [_difference("gradient-is", each) for each in gradients]
        finding = Observation("gradients-differ", gradients[0].blob.name, clauses=clauses)
        if agree_at_one:
            finding = finding.followed_by(Observation("agree-at-one"))
        findings.append(finding)
    if tops:
        clauses = [_difference("top-is", each) for each in tops]
        findings.append(Observation("tops-differ", tops[0].blob.name, clauses=clauses))
    return findings


def _difference(kind: str, compared: Compared) -> Observation:
    if compared.factor:
        how = Observation("times-the-reference", factor=compared.factor)
    else:
        where = where_in_blob(compared.blob, compared.wrong, np.ones_like(compared.wrong))
        how = Observation("unlike-the-reference", where=where)
    return Observation(kind, compared.blob.name, how=how)


def _finding(causes: list[Cause], vocabulary: Vocabulary) -> Observation:
    first, *others = causes
    additions = []
    if alike := [cause.blob.name for cause in others if cause.how == first.how]:
        additions.append(Observation("same-holds", *alike))
    for cause in others:
        if cause.how != first.how:
            additions.append(Observation("that-of", cause.blob.name, how=cause.how))
    additions += dict.fromkeys(advice for cause in causes for advice in cause.advice)
    if f"advice-on-{first.code}" in vocabulary.phrases:
        additions.append(Observation(f"advice-on-{first.code}"))
    names = (cause.blob.name for cause in causes)
    return Observation(first.code, *names, how=first.how).followed_by(*additions)


def _diagnose(
    fault: Fault, faults: Sequence[Fault], inputs: FlatLayout, outputs: FlatLayout
) -> list[Cause]:
    blob = fault.blob
    if isinstance(fault, NonFinite):
        element = blob.element(fault.offsets[0])
        how = Observation("not-a-number", inputs=len(fault.offsets), element=element)
        return [Cause("non-finite", blob, how)]
    if isinstance(fault, BadTie):
        return [_bad_tie(fault, inputs, outputs)]
    if isinstance(fault, NotAdditive):
        return [Cause("nonlinear-in-top-diff", blob, Observation("not-additive"))]
    if isinstance(fault, WrongInSum):
        if fault.is_repeatable:
            return [_wrong_scale(blob, fault.factor, outputs)]
        how = Observation("wrong-in-sum", error=fault.factor.value - 1)
        return [Cause("wrong-gradient", blob, how)]
    return _scaled(fault) or _misplaced(fault, faults) or _missing(fault) or [_unexplained(fault)]


def _bad_tie(tie: BadTie, inputs: FlatLayout, outputs: FlatLayout) -> Cause:
    how = Observation(
        "wrong-at-tie",
        tied=[inputs.element(column) for column in tie.columns],
        output=outputs.element(tie.row),
        estimated=tie.estimated,
        computed=tie.computed,
    )
    return Cause("wrong-gradient" if tie.computed else "missing-gradient", tie.blob, how, "tie")


def _scaled(fault: WrongEntries) -> list[Cause]:
    """Test whether the gradient is right but for one factor."""
    factor = fault.factor()
    # One number is always off by some factor, so that says nothing unless it is a telling one.
    if factor and (factor.support > 1 or meaning_of(factor, fault.blob, fault.outputs)):
        return [_wrong_scale(fault.blob, factor, fault.outputs)]
    return []


def _wrong_scale(blob: FlatBlob, factor: Factor, outputs: FlatLayout) -> Cause:
    how = Observation("scaled", factor=factor.value)
    if meaning := meaning_of(factor, blob, outputs):
        how = Observation("scaled-with-meaning", factor=factor.value, meaning=meaning)
    if factor.top:
        how = how.followed_by(Observation("for-one-top", factor.top))
    return Cause("wrong-scale", blob, how, Observation("scaled", factor=factor.value))


def _misplaced(fault: WrongEntries, faults: Sequence[Fault]) -> list[Cause]:
    """Test whether the gradient has the right values in the wrong places."""
    entries, wrong = fault.entries, fault.wrong
    if entries.numerical.kink[wrong].all() and entries.computed[wrong].all():
        return []  # between the slopes of a kink, values from anywhere would fit
    if rearrangement := mending_rearrangement(fault, faults):
        how = Observation("misplaced", how=rearrangement)
    elif is_permutation(fault):
        how = Observation("permuted")
    else:
        return []
    return [Cause("misplaced-gradient", fault.blob, how, key=how)]


def _missing(fault: WrongEntries) -> list[Cause]:
    """Test whether zeros account for the wrong entries, or for most of them."""
    zero, wrong = fault.zero, fault.wrong
    missing = wrong & zero
    if (missing == wrong).all():
        return [_zeros(fault, missing)]
    should_be_zero = wrong & (fault.entries.numerical.distance(np.zeros(1)) == 0)
    if should_be_zero.any() or not missing.any():
        return []
    in_zero_lines = zero.all(axis=0) | zero.all(axis=1, keepdims=True)
    if not (missing & ~in_zero_lines).any():
        # Whole inputs or outputs are left out. The other wrong entries need a cause of their own.
        scaled = _scaled(fault.without(missing))
        return [_zeros(fault, missing), *scaled] if scaled else []
    if 2 * missing.sum() >= wrong.sum():
        return [_zeros(fault, missing, Observation("lacks-a-term-too"))]
    return []


def _zeros(fault: WrongEntries, missing: Array, *additions: Observation) -> Cause:
    where = _where(fault, missing)
    how = Observation("missing", where=where).followed_by(*additions)
    return Cause("missing-gradient", fault.blob, how, key=where)


def _unexplained(fault: WrongEntries) -> Cause:
    """Say what is known when no hypothesis holds: the size of the error, and its place."""
    computed, true = fault.entries.computed, fault.entries.estimated
    where = _where(fault, fault.wrong)
    if fault.pattern(fault.wrong) is None:
        how = Observation("wrong-entry", where=where, computed=computed[0, 0], true=true[0, 0])
    elif largest(true):
        share = largest((computed - true)[fault.wrong]) / largest(true)
        how = Observation("wrong-entries", where=where, share=share)
    else:
        how = Observation("should-be-zero", where=where)
    advice = (Observation("slight"),) if is_slight(fault) else ()
    return Cause("wrong-gradient", fault.blob, how, advice=advice)


def _where(fault: WrongEntries, marked: Array) -> Observation:
    if pattern := fault.pattern(marked):
        return where_in_jacobian(fault.blob, fault.outputs, *pattern)
    offset = int(fault.entries.columns[0]) - fault.blob.span.start
    return Observation("at-least-at", element=fault.blob.element(offset))
