"""Naming the cause of a fault, in either mode. A guess counts only if undoing it mends it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...support.wording import counted, listed
from ...traits import Sentences
from ..flat import Array, FlatBlob, FlatLayout, largest
from ..judge.against_reference import Comparison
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
from ..report.report import Finding
from .patterns import factor_meaning, rearrangements, where_in_blob, where_in_jacobian
from .sentences import sentences_of

_DISTINCT_VALUES = 16  # sorting must bring the values this many times nearer the true ones
_SLIGHT = (
    " So slight an error may be a term that backward takes for a constant. If forward iterates, "
    "or backward approximates on purpose, give an rtol."
)


@dataclass(frozen=True)
class Cause:
    """Why one blob's gradient is wrong. Blobs with the same code and key share a finding."""

    code: str
    blob: FlatBlob
    key: str
    text: str  # goes on from "The gradient of bottom[0] "
    advice: str = ""  # said once, for all the blobs


def findings_of(
    faults: Sequence[Fault], inputs: FlatLayout, outputs: FlatLayout, own: Sentences
) -> list[Finding]:
    """Give one finding for one cause, however many blobs it spoils.

    The layer's `own` sentences may hold advice, under the finding's code.
    """
    groups: dict[tuple[str, str], list[Cause]] = {}
    for fault in faults:
        for cause in _diagnose(fault, faults, inputs, outputs, own):
            groups.setdefault((cause.code, cause.key), []).append(cause)
    findings = []
    for first, *others in groups.values():
        message = f"The gradient of {first.blob.name} {first.text}"
        if alike := [other.blob.name for other in others if other.text == first.text]:
            message += f" The same holds for {listed(alike)}."
        message += "".join(
            f" That of {c.blob.name} {c.text}" for c in others if c.text != first.text
        )
        message += "".join(dict.fromkeys(cause.advice for cause in (first, *others)))
        if advice := own.others.get(first.code):
            message += f" {advice}"
        findings.append(Finding(first.code, "error", first.blob.name, message))
    return findings


def comparison_findings(comparison: Comparison) -> list[Finding]:
    """Give one finding for the gradients that differ, and one for the tops."""
    texts: dict[str, dict[str, str]] = {"backward-mismatch": {}, "forward-mismatch": {}}
    for each in (each for each in comparison.compared.values() if each.wrong.any()):
        name, where = each.blob.name, where_in_blob(each.blob, each.wrong, np.ones_like(each.wrong))
        how = f"differs from the reference's {where}"
        how = f"is {each.factor:.6g} times the reference's" if each.factor else how
        if each.blob.role == "top":
            texts["forward-mismatch"][name] = f"{name} {how}"
        else:
            texts["backward-mismatch"][name] = f"the gradient of {name} {how}"
    misuse = " With a top diff of 1 they agree, so one of them misuses it; check says which."
    endings = "." + misuse * comparison.agree_at_one, "."
    return [
        Finding(code, "error", next(iter(parts)), "; ".join(parts.values()) + ending)
        for (code, parts), ending in zip(texts.items(), endings, strict=True)
        if parts
    ]


def _diagnose(
    fault: Fault, faults: Sequence[Fault], inputs: FlatLayout, outputs: FlatLayout, own: Sentences
) -> list[Cause]:
    if isinstance(fault, NonFinite):
        return [_non_finite(fault)]
    if isinstance(fault, BadTie):
        return [_bad_tie(fault, inputs, outputs)]
    if isinstance(fault, NotAdditive):
        (text,) = sentences_of([Observation("not-additive")], own)
        return [Cause("nonlinear-in-top-diff", fault.blob, "", text)]
    if isinstance(fault, WrongInSum):
        if fault.is_repeatable:
            return [_wrong_scale(fault.blob, fault.factor, outputs)]
        text = f"is off by {fault.factor.value - 1:.2g} in sum, though no one entry shows it."
        return [Cause("wrong-gradient", fault.blob, "", text)]
    return _scaled(fault) or _misplaced(fault, faults, own) or _missing(fault) or [_wrong(fault)]


def _non_finite(fault: NonFinite) -> Cause:
    text = (
        f"is NaN or infinite at {counted(len(fault.offsets), 'input')}, such as "
        f"{fault.blob.element(fault.offsets[0])}, although forward is finite. Look for a division "
        "by zero, a log of zero or an overflow, even in a branch that is thrown away."
    )
    return Cause("non-finite", fault.blob, "", text)


def _bad_tie(tie: BadTie, inputs: FlatLayout, outputs: FlatLayout) -> Cause:
    names = ", ".join(map(inputs.element, tie.columns[:3])) + ", ..." * (len(tie.columns) > 3)
    text = (
        f"is wrong at a tie. When {names} move together, {outputs.element(tie.row)} has slope "
        f"{tie.estimated:.6g}, but their gradients add up to {tie.computed:.6g}. Give the gradient "
        "to one of the tied inputs, or share it among them: not to each in full, nor to none."
    )
    return Cause("wrong-gradient" if tie.computed else "missing-gradient", tie.blob, "tie", text)


def _scaled(fault: WrongEntries) -> list[Cause]:
    factor = fault.factor()
    # One number is always off by some factor, so that says nothing unless it is a telling one.
    if factor and (factor.support > 1 or factor_meaning(factor, fault.blob, fault.outputs)):
        return [_wrong_scale(fault.blob, factor, fault.outputs)]
    return []


def _wrong_scale(blob: FlatBlob, factor: Factor, outputs: FlatLayout) -> Cause:
    meaning = factor_meaning(factor, blob, outputs)
    text = f"is {factor.value:.6g} times the true one{': ' + meaning if meaning else ''}."
    text += f" That holds for what comes from {factor.top}." if factor.top else ""
    return Cause("wrong-scale", blob, f"{factor.value:.4g}", text)


def _misplaced(fault: WrongEntries, faults: Sequence[Fault], own: Sentences) -> list[Cause]:
    entries, wrong = fault.entries, fault.wrong
    if entries.numerical.kink[wrong].all() and entries.computed[wrong].all():
        return []  # between the slopes of a kink, values from anywhere would fit
    for how in _moves_that_mend(fault, faults, own):
        text = f"has the right values in the wrong places{': ' + how if how else ''}."
        return [Cause("misplaced-gradient", fault.blob, how, text)]
    return []


def _moves_that_mend(fault: WrongEntries, faults: Sequence[Fault], own: Sentences) -> Iterator[str]:
    """The plainest comes first. The last, with no words, is any permutation at all."""
    gradients, entries, wrong = fault.gradients, fault.entries, fault.wrong
    for other in faults:
        if isinstance(other, WrongEntries) and other.blob.count == fault.blob.count:
            pairs = (fault, other), (other, fault)
            if other is not fault and all(a.fits(a.gradients_of(b)) for a, b in pairs):
                yield f"those of {listed(sorted((fault.blob.name, other.blob.name)))} are swapped"
    if fault.could_be_rearranged:
        for how, order in rearrangements(fault.blob.shape):
            if fault.fits(gradients[:, order]):
                yield how
        for top in fault.outputs:
            for how, order in rearrangements(top.shape):
                if fault.fits_top_diff(top, order):
                    yield from sentences_of(
                        [Observation("misread-top-diff", top.name, how=how)], own
                    )
        if len(gradients) == fault.blob.count > 1 and fault.fits(gradients.T):
            yield "it is that of the transposed map, as with W in place of W.T"
    computed, true = np.sort(entries.computed[wrong]), np.sort(entries.estimated[wrong])
    slack = largest(entries.numerical.radius[wrong & ~entries.numerical.kink])
    slack += entries.tolerance[wrong].max()
    error = largest((entries.computed - entries.estimated)[wrong])
    if (np.abs(computed - true) <= slack).all() and slack < error / _DISTINCT_VALUES:
        yield ""


def _missing(fault: WrongEntries) -> list[Cause]:
    zero, wrong = fault.zero, fault.wrong
    missing, also, others = wrong & zero, "", []
    if (missing != wrong).any():
        spurious = wrong & (fault.entries.numerical.distance(np.zeros(1)) == 0)
        if spurious.any() or not missing.any():
            return []
        # Inputs or outputs that are left out whole are a cause of their own.
        if (missing <= zero.all(axis=0) | zero.all(axis=1, keepdims=True)).all():
            if not (others := _scaled(fault.without(missing))):
                return []
        elif 2 * missing.sum() >= wrong.sum():
            also = " The entries that it does give lack a term too."
        else:
            return []
    where = _where(fault, missing)
    text = f"is zero, or never written, where the true one is not: {where}.{also}"
    return [Cause("missing-gradient", fault.blob, where, text), *others]


def _wrong(fault: WrongEntries) -> Cause:
    computed, true = fault.entries.computed, fault.entries.estimated
    where = _where(fault, fault.wrong)
    if fault.pattern(fault.wrong) is None:
        text = f"is wrong {where}: {computed[0, 0]:.6g} for {true[0, 0]:.6g}."
    elif size := largest(true):
        share = largest((computed - true)[fault.wrong]) / size
        text = f"is wrong, by up to {share:.2g} of its largest entry: {where}."
    else:
        text = f"is wrong, since it should be 0: {where}."
    return Cause("wrong-gradient", fault.blob, "", text, _SLIGHT * is_slight(fault))


def _where(fault: WrongEntries, marked: Array) -> str:
    if pattern := fault.pattern(marked):
        return where_in_jacobian(fault.blob, fault.outputs, *pattern)
    offset = int(fault.entries.columns[0]) - fault.blob.span.start
    return f"at {fault.blob.element(offset)}, and perhaps elsewhere"
